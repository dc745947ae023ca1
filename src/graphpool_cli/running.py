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


def _source(data: list[str]) -> Any:
    return _Source(data[0]) if len(data) == 1 else list(map(Path, data))


@command("fast", "resume", *o.TEXTS)
def predict(
    model: o.Checkpoint,
    data: o.ManyData,
    output: o.OutputFile = None,
    format: o.Format = None,
    top_k: Annotated[int | None, typer.Option(min=1, metavar="N", help="Keep only the best scores.")] = None,
    evidence: Annotated[int | None, typer.Option(min=1, metavar="N", help="Add the best quotations.")] = None,
    min_accuracy: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Mark the rows to review, so that the others reach this.")
    ] = None,
    **options: Any,
) -> None:
    """Write one prediction for each text, in input order. The exit status is 3 if some document cannot be read."""
    options |= {"top_k": top_k, "evidence": evidence, "min_accuracy": min_accuracy, "format": format}
    if _load(model, options).predict(_source(data), output=output or sys.stdout, **options).unreadable:
        sys.stdout.flush()
        raise typer.Exit(3)


@command("html", "overwrite", "fast", "device", "backend", *o.LABELLED, "id_column", "split")
def evaluate(
    model: o.Checkpoint,
    data: o.Data,
    errors: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the mistakes as a table.")] = None,
    **options: Any,
) -> None:
    """Score a model on labelled texts."""
    from graphpool.runtime.processes import is_main_process

    from .score_tables import show_score_tables

    scores = _load(model, options).evaluate(data, errors=errors, **options)
    if is_main_process():
        show_score_tables(scores.evaluation)
    print_result(scores)


@command("html", "resume", *o.TEXTS)
def explain(
    model: o.Checkpoint,
    data: o.Data,
    label: Annotated[str | None, typer.Option(metavar="NAME", help="By default, each text's most likely.")] = None,
    spans: Annotated[
        Literal["sentences", "chunks", "words"] | None, typer.Option(help="HiPool has the first two.")
    ] = None,
    output: o.OutputFile = None,
    **options: Any,
) -> None:
    """Score the sentences or words that decided each prediction."""
    _load(model, options).explain(_Source(data), label=label, spans=spans, output=output or sys.stdout, **options)


@command("resume", *o.TEXTS)
def embed(
    model: o.Checkpoint, data: o.ManyData, output: o.OutputFile = None, format: o.Format = None, **options: Any
) -> None:
    """Write one vector for each text, for search and clustering."""
    _load(model, options).embed(_source(data), output=output or sys.stdout, format=format, **options)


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


@command("fast", "device", "backend")
def serve(
    model: o.Checkpoint,
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    max_body_bytes: Annotated[int, typer.Option(min=1, metavar="N", help="A larger request gets 413.")] = 10_000_000,
    max_queue: Annotated[int, typer.Option(min=1, metavar="N", help="With more waiting, a request gets 429.")] = 256,
    **options: Any,
) -> None:
    """Answer over HTTP. With GRAPHPOOL_API_KEY set, requests need it as a bearer token."""
    import graphpool

    options |= {"host": host, "port": port, "max_body_bytes": max_body_bytes, "max_queue": max_queue}
    graphpool.serve(_load(model, options), **options)
