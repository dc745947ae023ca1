"""The commands that run a trained model."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from . import options as o
from .console import command, print_result


class _Source(str):
    """DATA names a source, where the library would take a plain string for a text."""

    def __fspath__(self) -> str:
        return str(self)


def _load(model: str, options: dict[str, Any]) -> Any:
    from graphpool import Predictor

    return Predictor.from_pretrained(model, device=options.pop("device", None), backend=options.pop("backend", None))


@command("fast", *o.TEXTS)
def predict(
    model: o.Checkpoint,
    data: o.Data,
    output: o.OutputFile = None,
    format: o.Format = None,
    **options: Any,
) -> None:
    """Write one prediction for each text, in input order. The exit status is 3 if some document cannot be read."""
    if _load(model, options).predict(_Source(data), output=output or sys.stdout, format=format, **options).unreadable:
        sys.stdout.flush()
        raise typer.Exit(3)


@command("fast", "device", "backend", *o.LABELLED, "split")
def evaluate(model: o.Checkpoint, data: o.Data, **options: Any) -> None:
    """Score a model on labelled texts."""
    from graphpool.runtime.processes import is_main_process

    from .score_tables import show_score_tables

    scores = _load(model, options).evaluate(data, **options)
    if is_main_process():
        show_score_tables(scores.evaluation)
    print_result(scores)


@command(*o.TEXTS)
def explain(
    model: o.Checkpoint,
    data: o.Data,
    label: Annotated[str | None, typer.Option(metavar="NAME", help="By default, each text's most likely.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page that shows it all.")] = None,
    output: o.OutputFile = None,
    **options: Any,
) -> None:
    """Score the passages or words that decided each prediction."""
    _load(model, options).explain(_Source(data), label=label, html=html, output=output or sys.stdout, **options)


@command(*o.TEXTS)
def embed(
    model: o.Checkpoint, data: o.Data, output: o.OutputFile = None, format: o.Format = None, **options: Any
) -> None:
    """Write one vector for each text, for search and clustering."""
    _load(model, options).embed(_Source(data), output=output or sys.stdout, format=format, **options)


@command("overwrite")
def export(
    model: o.Checkpoint,
    output: o.OutputFolder,
    backend: Annotated[
        Literal["torch", "int8"], typer.Option(help="The back end to match: torch is float32.")
    ] = "torch",
    pairs: Annotated[bool, typer.Option("--pairs", help="A script trained this model on pairs of texts.")] = False,
    **options: Any,
) -> None:
    """Write the whole model as ONNX, to run without torch."""
    _load(model, {"device": "cpu"}).export(output, backend=backend, pairs=pairs, **options)
