"""The commands that run a trained model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import typer

from . import flags
from .console import command, print_result
from .flags import Flag, count, switch

if TYPE_CHECKING:
    from graphpool import Predictor

_UNREADABLE_DOCUMENTS_STATUS = 3


class _SourceName(str):
    """A string that the library takes for the name of a source, and not for a text. A Path would alter a Hub id."""

    def __fspath__(self) -> str:
        return str(self)


def _source(data: list[str]) -> _SourceName | list[Path]:
    if len(data) == 1:
        return _SourceName(data[0])
    return [Path(name) for name in data]


def _load(model: str, options: dict[str, Any]) -> "Predictor":
    """Returns the model, and takes the options that say how to load it out of `options`."""
    from graphpool import Predictor

    return Predictor.from_pretrained(model, **flags.take(options, flags.LOADING))


@command(
    flags.FORMAT,
    count("top_k", "Keep only the best scores."),
    count("evidence", "Add the best quotations."),
    *flags.REVIEW,
    flags.FAST,
    flags.RESUME,
    flags.OVERWRITE,
    *flags.LOADING,
    *flags.READING_TEXTS,
)
def predict(model: flags.Checkpoint, data: flags.ManyData, output: flags.OutputFile = None, **options: Any) -> None:
    """Write one prediction for each text, in input order. The exit status is 3 if some document cannot be read."""
    predictor = _load(model, options)
    records = predictor.predict(_source(data), output=output or sys.stdout, **options)
    if records.unreadable:
        sys.stdout.flush()
        raise typer.Exit(_UNREADABLE_DOCUMENTS_STATUS)


@command(
    Flag("against", str, "An older model to compare with, on the same rows: a folder or a Hub id.", "OLD"),
    Flag("errors", Path, "Also write the mistakes as a table.", "FILE"),
    flags.HTML,
    flags.OVERWRITE,
    flags.FAST,
    *flags.LOADING,
    *flags.READING_LABELLED_DATA,
    flags.ID_COLUMN,
    flags.SPLIT,
)
def evaluate(model: flags.Checkpoint, data: flags.Data, **options: Any) -> None:
    """Score a model on labelled texts."""
    from graphpool.runtime.processes import is_main_process

    from .score_tables import show_change, show_score_tables

    access = flags.take(options, flags.HUB_ACCESS)
    loading = flags.take(options, flags.LOADING)
    predictor = _load(model, loading | access)
    if access and "against" in options:
        options["against"] = _load(options["against"], {"device": predictor.model.device, **access})
    scores = predictor.evaluate(data, **options)
    if is_main_process():
        show_score_tables(scores.evaluation)
        if "against" in scores:
            show_change(scores["against"])
    print_result(scores)


@command(
    Flag("label", str, "The label to explain; by default, each text's most likely.", "NAME"),
    Flag("spans", Literal["sentences", "chunks", "words"], "What to score. HiPool has the first two."),
    flags.HTML,
    flags.RESUME,
    flags.OVERWRITE,
    *flags.LOADING,
    *flags.READING_TEXTS,
)
def explain(model: flags.Checkpoint, data: flags.Data, output: flags.OutputFile = None, **options: Any) -> None:
    """Score the sentences or words that decided each prediction."""
    predictor = _load(model, options)
    predictor.explain(_source([data]), output=output or sys.stdout, **options)


@command(flags.FORMAT, flags.RESUME, flags.OVERWRITE, *flags.LOADING, *flags.READING_TEXTS)
def embed(model: flags.Checkpoint, data: flags.ManyData, output: flags.OutputFile = None, **options: Any) -> None:
    """Write one vector for each text, for search and clustering."""
    predictor = _load(model, options)
    predictor.embed(_source(data), output=output or sys.stdout, **options)


@command(
    Flag("backend", Literal["torch", "int8"], "The back end to match; by default torch, which is float32."),
    switch("pairs", "A script trained this model on pairs of texts."),
    flags.OVERWRITE,
    *flags.FINDING_MODEL,
)
def export(model: flags.Checkpoint, output: flags.OutputFolder, **options: Any) -> None:
    """Write the whole model as ONNX, to run without torch."""
    from graphpool import Predictor

    # An export is made on the CPU, so the model need not go to an accelerator first.
    predictor = Predictor.from_pretrained(model, device="cpu", **flags.take(options, flags.FINDING_MODEL))
    predictor.export(output, **options)


@command(
    Flag("port", int, "The port to listen on; by default 8000. 0 takes a free one.", "N", minimum=0, maximum=65535),
    Flag("host", str, "The address to listen on; by default 127.0.0.1. 0.0.0.0 lets other machines in.", "ADDRESS"),
    count("max_body_bytes", "A larger request gets 413; by default 10000000."),
    count("max_queue", "With so many waiting, the next request gets 429; by default 256."),
    count("body_timeout", "A body that stalls for so many seconds gets 408; by default 20."),
    count("shutdown_timeout", "Seconds to finish requests after SIGTERM or Ctrl-C; by default 25."),
    *flags.REVIEW,
    flags.FAST,
    *flags.LOADING,
)
def serve(model: flags.Checkpoint, **options: Any) -> None:
    """Answer over HTTP. With GRAPHPOOL_API_KEY set, requests need it as a bearer token."""
    import graphpool

    predictor = _load(model, options)
    graphpool.serve(predictor, name=model, **options)
