"""The commands that write a model: train and init."""

from pathlib import Path
from typing import Annotated

import typer

from . import options as o
from .console import command, print_result


@command
def train(
    data: Annotated[str | None, typer.Argument(metavar="DATA", help=o.DATA_HELP)] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")] = None,
    model: o.Model = None,
    encoder: o.Encoder = None,
    epochs: o.Epochs = None,
    freeze_encoder: o.Freeze = None,
    recipe: o.Recipe = None,
    assignments: o.Assignments = None,
    push_to_hub: Annotated[str | None, typer.Option(metavar="REPO", help="Upload the model to the Hub.")] = None,
    private: Annotated[bool, typer.Option("--private", help="Make a new Hub repository private.")] = False,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    demo: Annotated[bool, typer.Option("--demo", help="Train on a small packaged sample, then predict.")] = False,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    problem_type: o.ProblemType = None,
    encoding: o.Encoding = None,
    subset: o.Subset = None,
) -> None:
    """Train a classifier on labelled texts, and print its scores."""
    parameters = dict(locals())
    from graphpool import GraphpoolError
    from graphpool.training import run

    from . import demo as sample

    if demo:
        if data is not None:
            raise GraphpoolError("--demo brings its own data. Give either DATA or --demo.")
        data, output = sample.TRAINING_FILE, output or sample.free_folder()
        parameters |= {"recipe": recipe or "demo", "output": output}
    if data is None or output is None:
        raise GraphpoolError("Give DATA and --output, as in `graphpool train reviews.csv --output model`, or --demo.")
    if private and not push_to_hub:
        raise GraphpoolError("--private is about the Hub repository. Add --push-to-hub REPO.")
    hub = run.Destination(push_to_hub, private) if push_to_hub else None
    record = run.train(data, o.read_options(parameters), o.request(parameters), o.output_folder(parameters), hub)
    if record and demo:
        sample.show_predictions(output)
    elif record:
        print_result({"output": str(output), "best_epoch": record["best_epoch"], **record["scores"]})


@command
def init(
    encoder: Annotated[str, typer.Argument(metavar="ENCODER", help="The pretrained encoder's Hub id or folder.")],
    model: Annotated[o.GraphKind, typer.Option(help="The graph to put on it.")],
    output: o.OutputFolder,
    assignments: o.Assignments = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Save an untrained checkpoint for stock fine-tuning scripts."""
    parameters = dict(locals())
    from graphpool.training.run import initialize
    from graphpool.training.settings import settings_from

    initialize(settings_from(o.request(parameters).values), o.output_folder(parameters))


@command
def recipes(name: Annotated[str | None, typer.Argument(metavar="NAME", help="Print this recipe.")] = None) -> None:
    """List the packaged recipes, or print one."""
    from graphpool.training.recipe_files import format_recipe, load_recipe, packaged_recipes

    print("\n".join(packaged_recipes()) if name is None else format_recipe(load_recipe(name)).rstrip())
