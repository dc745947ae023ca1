"""Arguments and flags that several commands share. Each flag is the library's keyword of the same name."""

import inspect
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

DATA_HELP = "A file, a folder, a glob, an archive, a Hub dataset id, or - for standard input."
Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
ManyData = Annotated[list[str], typer.Argument(metavar="DATA...", help=f"{DATA_HELP} Several files are read as one.")]
Checkpoint = Annotated[str, typer.Argument(metavar="MODEL", help="A trained model's folder or Hub id.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
OutputFile = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")]
Format = Annotated[
    Literal["jsonl", "csv", "xlsx", "parquet"] | None,
    typer.Option(help="By default, the output's extension, or else jsonl."),
]


def _flag(kind: Any, metavar: str | None, help_text: str, *names: str, panel: str | None = None) -> Any:
    return Annotated[kind | None, typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel=panel)]


def _reading(help_text: str, kind: Any = str, metavar: str | None = "NAME", *names: str) -> Any:
    return _flag(kind, metavar, help_text, *names, panel="Reading the data")


_FLAGS = {
    "model": _flag(Literal["hipool", "vispool", "plain"], None, "By default, chosen by the texts' length."),
    "encoder": _flag(str, "NAME", "A pretrained encoder, or a trained model: its Hub id or folder."),
    "epochs": _flag(float, "N", "Train with Trainer for so many passes, in place of the blend."),
    "freeze_encoder": _flag(
        bool, None, "Leave the encoder as it is, or fine-tune it.", "--freeze-encoder/--no-freeze-encoder"
    ),
    "lora": _flag(bool, None, "Fine-tune low-rank adapters, and save them merged.", "--lora"),
    "recipe": _flag(str, "NAME|FILE", "Settings from `graphpool recipes` or a file."),
    "assignments": _flag(list[str], "KEY=VALUE", "A field of the config or of TrainingArguments. Repeatable.", "--set"),
    "resume": _flag(bool, None, "Continue the stopped run that has this output.", "--resume"),
    "overwrite": _flag(bool, None, "Replace an existing output.", "--overwrite"),
    "cache": _flag(Path, "DIR", "Where to keep encoded texts; by default GRAPHPOOL_CACHE, or your cache folder."),
    "backend": _flag(Literal["torch", "int8", "bf16"], None, "What runs a frozen encoder; torch is plain float32."),
    "fast": _flag(bool, None, "Run a blend's encoder only where its cheap terms are unsure.", "--fast"),
    "html": _flag(Path, "FILE", "Also write a page that shows it all."),
    "prefix": _flag(str, "TEXT", "Words that the encoder expects before every text, such as 'query: '."),
    "device": _flag(str, "NAME", "Such as cpu or cuda:1; by default, the accelerator if there is one."),
    "text_column": _reading("The column of texts, or several to join, with commas between.", list[str]),
    "pair_column": _reading("The column of second texts, for pairs."),
    "label_column": _reading("The column of labels, or several with commas between."),
    "id_column": _reading("The column to carry into the results."),
    "problem_type": _reading("single-label, multi-label or regression.", metavar="TYPE"),
    "encoding": _reading("The files' encoding, when it is not UTF-8, UTF-16 or Windows-1252."),
    "subset": _reading("A Hub dataset's subset, or a workbook's sheet."),
    "header": _reading("Whether the first row names the columns. Without it, they are 1, 2, ...", bool, None),
    "quotes": _reading("How a CSV file quotes its cells.", Literal["double", "single", "backslash", "none"], None),
    "files_folder": _reading("Where the files are that the cells name; by default, beside the table.", Path, "DIR"),
    "skip_unreadable": _reading("Leave out documents that cannot be read.", bool, None, "--skip-unreadable"),
    "keep_columns": _reading("Input columns to copy to the results, with commas between.", list[str]),
    "split": _reading("The split to read; by default test, else validation."),
    "plain_text": _reading(
        "Read the input as one document, or as one text a line.", Literal["document", "lines"], None
    ),
}
_READING = ("text_column", "pair_column", "encoding", "subset", "header", "quotes", "files_folder", "skip_unreadable")
LABELLED = (*_READING, "label_column", "problem_type")
TEXTS = ("overwrite", "device", "backend", *_READING, "id_column", "keep_columns", "split", "plain_text")
TRAINING = (
    "model",
    "encoder",
    "epochs",
    "freeze_encoder",
    "lora",
    "recipe",
    "backend",
    "prefix",
    "assignments",
    "overwrite",
    "cache",
    *LABELLED,
)
# These flags are settings too, which --set may give.
_SETTINGS = ("model", "encoder", "freeze_encoder", "lora", "backend", "prefix")


def add_flags(function: Callable[..., None], names: tuple[str, ...]) -> inspect.Signature:
    """The signature of `function`, with the named flags in place of its **options."""
    own = [one for one in inspect.signature(function).parameters.values() if one.kind != one.VAR_KEYWORD]
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Signature(
        [*own, *(inspect.Parameter(name, keyword, default=None, annotation=_FLAGS[name]) for name in names)]
    )


def keywords(parameters: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, with each --set as a keyword of its own."""
    from graphpool import GraphpoolError

    values: dict[str, str] = {}
    for assignment in parameters.pop("assignments", None) or []:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise GraphpoolError(f"--set takes KEY=VALUE, such as --set seed=1, not {assignment!r}.")
        if values.setdefault(key, value) != value:
            raise GraphpoolError(f"--set gives {key} twice, as {values[key]} and as {value}. Keep one.")
        if key in _SETTINGS and parameters.get(key) is not None:
            raise GraphpoolError(f"{as_flag(key, None)} and --set {key} are the same setting. Keep one.")
        if key in parameters and key not in _SETTINGS:
            raise GraphpoolError(f"{key} cannot be set: use {as_flag(key, None)}.")
    return {name: value for name, value in parameters.items() if value is not None} | values


def as_flag(name: str, value: object) -> str:
    """How the library's messages name an option here."""
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    return f"--{flag} {shlex.quote(str(value))}"
