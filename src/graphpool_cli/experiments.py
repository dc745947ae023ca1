"""The commands that train many models: compare and tune."""

from typing import Annotated

import typer

from . import options as o
from .console import command, print_result


@command
def compare(
    data: o.Data,
    output: o.OutputFolder,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Runs of each model.")] = 3,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="Learning rates (for the SVM, C) to try.")] = 3,
    model: o.Model = None,
    encoder: o.Encoder = None,
    epochs: o.Epochs = None,
    freeze_encoder: o.Freeze = None,
    recipe: o.Recipe = None,
    assignments: o.Assignments = None,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    problem_type: o.ProblemType = None,
    encoding: o.Encoding = None,
    subset: o.Subset = None,
) -> None:
    """Find out whether the graph beats TF-IDF, truncation and the mean of chunks on your data."""
    parameters = dict(locals())
    from graphpool.training import comparison, comparison_table

    arguments = o.read_options(parameters), o.request(parameters), o.output_folder(parameters)
    print(comparison_table.format_comparison(comparison.compare(data, *arguments, seeds, trials)), end="")


@command
def tune(
    data: o.Data,
    output: o.OutputFolder,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="Trials in all, with those of a resumed run.")] = 20,
    model: o.Model = None,
    encoder: o.Encoder = None,
    epochs: o.Epochs = None,
    freeze_encoder: o.Freeze = None,
    recipe: o.Recipe = None,
    assignments: o.Assignments = None,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
    cache: o.Cache = None,
    text_column: o.TextColumn = None,
    pair_column: o.PairColumn = None,
    label_column: o.LabelColumn = None,
    problem_type: o.ProblemType = None,
    encoding: o.Encoding = None,
    subset: o.Subset = None,
) -> None:
    """Search for good settings on the validation data, and write them as a recipe."""
    parameters = dict(locals())
    from graphpool.training import tuning

    arguments = o.read_options(parameters), o.request(parameters), o.output_folder(parameters)
    print_result(tuning.tune(data, *arguments, trials))
