"""The commands that train, and those that prepare for it."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from . import demo as sample
from . import options as o
from .console import command, print_result


@command("html", "resume", *o.TRAINING)
def train(
    data: Annotated[str | None, typer.Argument(metavar="DATA", help=o.DATA_HELP)] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")] = None,
    push_to_hub: Annotated[str | None, typer.Option(metavar="REPO", help="Upload the model to the Hub.")] = None,
    private: Annotated[bool, typer.Option("--private", help="Push only to a private repository.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Train on a small packaged sample, then predict.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what the data holds, and stop.")] = False,
    **options: Any,
) -> None:
    """Train a classifier on labelled texts, and print its scores."""
    import graphpool

    if demo:
        if data is not None:
            raise graphpool.GraphpoolError("--demo brings its own data. Give either DATA or --demo.")
        data, output = sample.TRAINING_FILE, output or sample.free_folder()
    if dry_run and data is not None:
        print_result(graphpool.train(data, dry_run=True, **options))
        return
    if data is None or output is None:
        raise graphpool.GraphpoolError(
            "Give DATA and --output, as in `graphpool train reviews.csv --output model`, or --demo."
        )
    predictor = graphpool.train(data, output=output, push_to_hub=push_to_hub, private=private, **options)
    if predictor and demo:
        sample.show_predictions(predictor)
    elif predictor:
        record = predictor.training
        print_result({"output": str(output), "best_epoch": record["best_epoch"], **record["scores"]})


@command("resume", *o.TRAINING)
def compare(
    data: o.Data,
    output: o.OutputFolder,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Runs of each model.")] = 3,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="Learning rates (for the SVM, C) to try.")] = 3,
    fine_tuned: Annotated[
        bool, typer.Option("--fine-tuned", help="Add the encoder, fine-tuned and truncating. Slow on a CPU.")
    ] = False,
    **options: Any,
) -> None:
    """Find out whether the model beats TF-IDF and truncation on your data, and what its graph adds."""
    import graphpool

    print(graphpool.compare(data, output=output, seeds=seeds, trials=trials, fine_tuned=fine_tuned, **options), end="")


@command("resume", *o.TRAINING)
def tune(
    data: o.Data,
    output: o.OutputFolder,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="Trials in all, with those of a resumed run.")] = 20,
    **options: Any,
) -> None:
    """Search for good settings on the validation data, and write them as a recipe."""
    import graphpool

    print_result(graphpool.tune(data, output=output, trials=trials, **options))


@command("id_column", *o.TRAINING)
def audit(data: o.Data, output: o.OutputFile = None, format: o.Format = None, **options: Any) -> None:
    """Rank the rows by how likely their label is wrong."""
    import graphpool

    graphpool.audit(data, output=output or sys.stdout, format=format, **options)


@command("recipe", "prefix", "assignments", "overwrite")
def init(
    output: o.OutputFolder,
    encoder: Annotated[
        str | None, typer.Argument(metavar="ENCODER", help="A Hub id or a folder; by default, the recipe's.")
    ] = None,
    model: Annotated[Literal["hipool", "vispool"] | None, typer.Option(help="The graph to put on it.")] = None,
    **options: Any,
) -> None:
    """Save an untrained checkpoint for stock fine-tuning scripts."""
    import graphpool

    graphpool.init(encoder, output=output, model=model, **options)


@command()
def recipes(name: Annotated[str | None, typer.Argument(metavar="NAME", help="Print this recipe.")] = None) -> None:
    """List the packaged recipes, or print one."""
    from graphpool.settings.recipe_files import format_recipe, load_recipe, packaged_recipes

    print("\n".join(packaged_recipes()) if name is None else format_recipe(load_recipe(name)).rstrip())
