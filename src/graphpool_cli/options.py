"""Arguments and flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class ModelKind(StrEnum):
    hipool = "hipool"
    vispool = "vispool"
    plain = "plain"


class GraphKind(StrEnum):
    hipool = "hipool"
    vispool = "vispool"


class TextUnit(StrEnum):
    document = "document"
    lines = "lines"


class FileFormat(StrEnum):
    jsonl = "jsonl"
    csv = "csv"


def _reading(help_text: str, metavar: str | None = "NAME") -> Any:
    return typer.Option(help=help_text, metavar=metavar, rich_help_panel="Reading the data")


DATA_HELP = "A file, a folder, a Hub dataset id, or - for standard input."
Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
Checkpoint = Annotated[str, typer.Argument(metavar="MODEL", help="A trained model's folder or Hub id.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
OutputFile = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Resume = Annotated[bool, typer.Option("--resume", help="Continue the stopped run in the output folder.")]
Cache = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Keep a frozen HiPool's chunk vectors here, for other runs to share.")
]

Model = Annotated[
    ModelKind | None, typer.Option(metavar="KIND", help="hipool, vispool or plain; by default, chosen by text length.")
]
Encoder = Annotated[str | None, typer.Option(metavar="NAME", help="The pretrained encoder's Hub id or folder.")]
Epochs = Annotated[float | None, typer.Option(metavar="N", help="Passes over the training data.")]
Freeze = Annotated[
    bool | None, typer.Option("--freeze-encoder/--no-freeze-encoder", help="Train only the head.", show_default=False)
]
Recipe = Annotated[str | None, typer.Option(metavar="NAME|FILE", help="Settings from `graphpool recipes` or a file.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A field of the config or of TrainingArguments. Repeatable."),
]

TextColumn = Annotated[str | None, _reading("The column of texts.")]
PairColumn = Annotated[str | None, _reading("The column of second texts, for pairs.")]
LabelColumn = Annotated[str | None, _reading("The column of labels, or several 0/1 columns with commas between.")]
IdColumn = Annotated[str | None, _reading("The column to carry into the results.")]
ProblemType = Annotated[str | None, _reading("single-label, multi-label or regression.", "TYPE")]
Encoding = Annotated[str | None, _reading("The files' encoding, when it is not UTF-8, UTF-16 or Windows-1252.")]
Subset = Annotated[str | None, _reading("A Hub dataset's subset, or a workbook's sheet.")]
Split = Annotated[str | None, _reading("The split to read; by default test, else validation.")]
PlainText = Annotated[TextUnit | None, _reading("Read the input as one document, or as one text a line.", None)]


def read_options(parameters: dict[str, Any]) -> Any:
    """The library's ReadOptions, from a command's parameters."""
    from graphpool.data.table import ReadOptions

    return ReadOptions(**{key: parameters[key] for key in ReadOptions.__dataclass_fields__ if key in parameters})


def output_folder(parameters: dict[str, Any]) -> Any:
    """The library's OutputFolder, from a command's parameters."""
    from graphpool.training.output_folder import OutputFolder

    return OutputFolder(
        parameters["output"], **{key: parameters[key] for key in ("resume", "overwrite", "cache") if key in parameters}
    )


def request(parameters: dict[str, Any]) -> Any:
    """The library's Request, from a command's parameters."""
    from graphpool import GraphpoolError
    from graphpool.training.setting_values import parse_assignments
    from graphpool.training.settings import Request

    values: dict[str, Any] = parse_assignments(parameters["assignments"] or [])
    flags = {"model": "model", "encoder": "encoder", "epochs": "num_train_epochs", "freeze_encoder": "freeze_encoder"}
    for flag, key in flags.items():
        value = parameters.get(flag)
        if value is not None:
            if key in values:
                raise GraphpoolError(f"--{flag.replace('_', '-')} and --set {key} are the same setting. Keep one.")
            values[key] = str(value) if isinstance(value, StrEnum) else value
    return Request(parameters.get("recipe"), values)
