"""The commands that train, and those that prepare for it."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from . import flags
from .console import command, print_result
from .demo import DEMO_DATA, free_folder, show_predictions
from .flags import Flag, count, switch


@command(
    Flag("push_to_hub", str, "Upload the model to the Hub.", "REPO"),
    switch("private", "Push only to a private repository."),
    flags.HTML,
    flags.RESUME,
    *flags.TRAINING,
)
def train(
    data: Annotated[str | None, typer.Argument(metavar="DATA", help=flags.DATA_HELP)] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Train on a small packaged sample, then predict.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what the data holds, check the settings, and stop.")
    ] = False,
    **options: Any,
) -> None:
    """Train a classifier on labelled texts, and print its scores."""
    import graphpool

    if demo:
        if data is not None:
            raise graphpool.GraphpoolError("--demo brings its own data. Give either DATA or --demo.")
        data = DEMO_DATA
        output = output or free_folder()
    if data is None or (output is None and not dry_run):
        raise graphpool.GraphpoolError(
            "Give DATA and --output, as in `graphpool train reviews.csv --output model`, or --demo."
        )
    if output is not None:
        options["output"] = output

    if dry_run:
        print_result(graphpool.train(data, dry_run=True, **options))
        return
    predictor = graphpool.train(data, **options)
    if predictor is None:
        # Under a launcher, only the main process gets the model.
        return
    if demo:
        show_predictions(predictor)
    else:
        record = predictor.training
        print_result({"output": str(output), "best_epoch": record["best_epoch"], **record["scores"]})


@command(
    count("seeds", "Runs of each model; by default 3."),
    count("trials", "Learning rates (for the SVM, values of C) to try; by default 3."),
    switch("fine_tuned", "Add the encoder, fine-tuned and truncating. Slow on a CPU."),
    switch("best", "Add the recipe best, which tunes the encoder."),
    flags.RESUME,
    *flags.TRAINING,
)
def compare(data: flags.Data, output: flags.OutputFolder, **options: Any) -> None:
    """Find out whether the model beats TF-IDF and truncation on your data, and what its graph adds."""
    import graphpool

    print(graphpool.compare(data, output=output, **options), end="")


@command(count("trials", "Trials in all, with those of a resumed run; by default 20."), flags.RESUME, *flags.TRAINING)
def tune(data: flags.Data, output: flags.OutputFolder, **options: Any) -> None:
    """Search for good settings on the validation data, and write them as a recipe."""
    import graphpool

    print_result(graphpool.tune(data, output=output, **options))


@command(flags.FORMAT, *flags.TRAINING, flags.ID_COLUMN)
def audit(data: flags.Data, output: flags.OutputFile = None, **options: Any) -> None:
    """Rank the rows by how likely their label is wrong."""
    import graphpool

    graphpool.audit(data, output=output or sys.stdout, **options)


@command(count("count", "How many rows to pick; by default 20."), flags.FORMAT, *flags.TRAINING, flags.ID_COLUMN)
def suggest(data: flags.Data, output: flags.OutputFile = None, **options: Any) -> None:
    """Write the table again with the rows that are most worth labelling first."""
    import graphpool

    graphpool.suggest(data, output=output or sys.stdout, **options)


@command(
    Flag("model", Literal["hipool", "vispool"], "The graph to put on it."),
    flags.RECIPE,
    flags.PREFIX,
    flags.SET,
    flags.OVERWRITE,
    flags.REVISION,
    flags.TRUST_REMOTE_CODE,
)
def init(
    output: flags.OutputFolder,
    encoder: Annotated[
        str | None, typer.Argument(metavar="ENCODER", help="A Hub id or a folder; by default, the recipe's.")
    ] = None,
    **options: Any,
) -> None:
    """Save an untrained checkpoint for stock fine-tuning scripts."""
    import graphpool

    graphpool.init(encoder, output=output, **options)


@command()
def recipes(name: Annotated[str | None, typer.Argument(metavar="NAME", help="Print this recipe.")] = None) -> None:
    """List the packaged recipes, or print one."""
    from graphpool.settings.recipe_files import format_recipe, load_recipe, packaged_recipes

    if name is None:
        print("\n".join(packaged_recipes()))
    else:
        print(format_recipe(load_recipe(name)).rstrip())
