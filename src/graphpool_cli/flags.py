"""The arguments and flags that several commands share.

Each flag is the library's keyword of the same name. A flag has no default of its own: one that the user leaves out is
not passed on, so the library's default applies.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer


@dataclass(frozen=True)
class Flag:
    """An optional flag of a command.

    Attributes:
        keyword: The library's name for it. By default, the flag is that name with hyphens.
        value_type: What typer turns its value into. A list makes it repeatable, and a Literal lists the choices.
        help: What --help says of it.
        metavar: What --help calls its value.
        spelling: Its name on the command line, in place of the default. For a bool, that drops the --no- form.
        panel: The heading under which --help lists it.
        convert: Turns what the user typed into the value that the library takes, where the two differ.
    """

    keyword: str
    value_type: Any
    help: str
    metavar: str | None = None
    spelling: str | None = None
    panel: str | None = None
    minimum: int | None = None
    maximum: int | None = None
    convert: Callable[[Any], object] | None = None

    def as_parameter(self) -> inspect.Parameter:
        """Returns the parameter from which typer makes this flag."""
        spellings = [self.spelling] if self.spelling else []
        option = typer.Option(
            *spellings,
            help=self.help,
            metavar=self.metavar,
            rich_help_panel=self.panel,
            min=self.minimum,
            max=self.maximum,
        )
        annotation = Annotated[self.value_type | None, option]  # type: ignore[name-defined]
        return inspect.Parameter(self.keyword, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def switch(keyword: str, help_text: str, panel: str | None = None) -> Flag:
    """Returns a flag that takes no value, and has no --no- form."""
    return Flag(keyword, bool, help_text, spelling=f"--{keyword.replace('_', '-')}", panel=panel)


def count(keyword: str, help_text: str) -> Flag:
    """Returns a flag that takes a whole number of at least 1."""
    return Flag(keyword, int, help_text, "N", minimum=1)


def take(options: dict[str, Any], chosen: Iterable[Flag]) -> dict[str, Any]:
    """Removes the values of some flags from a command's options, and returns those that were given."""
    return {flag.keyword: options.pop(flag.keyword) for flag in chosen if flag.keyword in options}


def _recalls_by_label(assignments: list[str]) -> dict[str, float]:
    # Importing the library takes seconds, which --help should not wait for.
    from graphpool.jobs.recall_assignments import recalls_by_label

    return recalls_by_label(assignments)


# Arguments, and the outputs that commands handle themselves

DATA_HELP = "A file, a folder, a glob, an archive, a Hub dataset id, or - for standard input."
Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]
ManyData = Annotated[list[str], typer.Argument(metavar="DATA...", help=f"{DATA_HELP} Several files are read as one.")]
Checkpoint = Annotated[str, typer.Argument(metavar="MODEL", help="A trained model's folder or Hub id.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
OutputFile = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")]

# Writing results

FORMAT = Flag(
    "format", Literal["jsonl", "csv", "xlsx", "parquet"], "By default, the output's extension, or else jsonl."
)
HTML = Flag("html", Path, "Also write a page that shows it all.", "FILE")
OVERWRITE = switch("overwrite", "Replace an existing output.")
RESUME = switch("resume", "Continue the stopped run that has this output.")

# Loading a model

_HUB_PANEL = "Loading from the Hub"
REVISION = Flag("revision", str, "The branch, tag or commit of the model or the encoder.", "NAME", panel=_HUB_PANEL)
TRUST_REMOTE_CODE = switch("trust_remote_code", "Run the code that the encoder brings.", panel=_HUB_PANEL)
# These apply to every model that a command loads.
HUB_ACCESS = (
    Flag("token", str, "A Hub token. Others may see a command line, so prefer HF_TOKEN.", "TOKEN", panel=_HUB_PANEL),
    Flag("cache_dir", Path, "Where downloaded files are kept.", "DIR", panel=_HUB_PANEL),
    switch("local_files_only", "Use only files that were downloaded before.", panel=_HUB_PANEL),
)
FINDING_MODEL = (
    REVISION,
    Flag("subfolder", str, "Where the model is inside its folder or repository.", "DIR", panel=_HUB_PANEL),
    *HUB_ACCESS,
    TRUST_REMOTE_CODE,
)

# Running a model

BACKEND = Flag("backend", Literal["torch", "int8", "bf16"], "What runs a frozen encoder; torch is plain float32.")
DEVICE = Flag("device", str, "Such as cpu or cuda:1; by default, the accelerator if there is one.", "NAME")
LOADING = (DEVICE, BACKEND, *FINDING_MODEL)
FAST = switch("fast", "Run a blend's encoder only where its cheap terms are unsure.")
REVIEW = (
    Flag("min_accuracy", float, "Mark the rows to review, so that the others reach this.", "SHARE"),
    Flag(
        "min_recall",
        list[str],
        "Mark the rows to review, so that this share of a label's texts get it or are marked. Repeatable.",
        "LABEL=SHARE",
        convert=_recalls_by_label,
    ),
    Flag("max_novelty", float, "Mark the rows that are more novel than this. 5% of usual texts pass 0.95.", "SHARE"),
)

# Reading the data

_PANEL = "Reading the data"
ID_COLUMN = Flag("id_column", str, "The column to carry into the results.", "NAME", panel=_PANEL)
SPLIT = Flag("split", str, "The split to read; by default test, else validation.", "NAME", panel=_PANEL)
_PLAIN_TEXT = Flag(
    "plain_text", Literal["document", "lines"], "Read a text file as one document, or as one text a line.", panel=_PANEL
)
_READING = (
    Flag(
        "text_column", list[str], "The column of texts, or several to join, with commas between.", "NAME", panel=_PANEL
    ),
    Flag("pair_column", str, "The column of second texts, for pairs.", "NAME", panel=_PANEL),
    Flag("encoding", str, "The files' encoding, where the one that is detected is wrong.", "NAME", panel=_PANEL),
    Flag("subset", str, "A Hub dataset's subset, or a workbook's sheet.", "NAME", panel=_PANEL),
    Flag("header", bool, "Whether the first row names the columns. Without it, they are 1, 2, ...", panel=_PANEL),
    Flag("quotes", Literal["double", "single", "backslash", "none"], "How a CSV file quotes its cells.", panel=_PANEL),
    Flag(
        "files_folder",
        Path,
        "Where the files are that the cells name; by default, beside the table.",
        "DIR",
        panel=_PANEL,
    ),
    _PLAIN_TEXT,
    switch("skip_unreadable", "Leave out documents that cannot be read.", panel=_PANEL),
)
READING_LABELLED_DATA = (
    *_READING,
    Flag("label_column", str, "The column of labels, or several with commas between.", "NAME", panel=_PANEL),
    Flag("group_column", str, "The column of customers, authors or threads to keep together.", "NAME", panel=_PANEL),
    Flag("time_column", str, "The column of dates. The latest rows are held out.", "NAME", panel=_PANEL),
    Flag("weight_column", str, "The column of how much each training row counts.", "NAME", panel=_PANEL),
    Flag("problem_type", str, "single-label, multi-label or regression.", "TYPE", panel=_PANEL),
)
READING_TEXTS = (
    *_READING,
    ID_COLUMN,
    Flag("keep_columns", list[str], "Input columns to copy to the results, with commas between.", "NAME", panel=_PANEL),
    SPLIT,
)

# Training

PREFIX = Flag("prefix", str, "Words before every text, such as 'query: '; by default, the encoder's prompt.", "TEXT")
RECIPE = Flag("recipe", str, "Settings from `graphpool recipes` or a file.", "NAME|FILE")
SET = Flag(
    "assignments",
    list[str],
    "A field of the config or of TrainingArguments. Repeatable.",
    "KEY=VALUE",
    spelling="--set",
)
TRAINING = (
    Flag("model", Literal["hipool", "vispool", "plain"], "By default, chosen by the texts' length."),
    Flag("encoder", str, "A pretrained encoder, or a trained model: its Hub id or folder.", "NAME"),
    Flag("epochs", float, "Train with Trainer for so many passes, in place of the blend.", "N"),
    Flag("freeze_encoder", bool, "Leave the encoder as it is, or fine-tune it."),
    switch("lora", "Fine-tune low-rank adapters, and save them merged."),
    RECIPE,
    BACKEND,
    Flag("labels", str, "The labels, with commas between, or a table of labels and descriptions.", "NAMES|FILE"),
    Flag("unlabelled", str, "Further texts without labels to learn from.", "DATA"),
    Flag("label_names", bool, "Whether a label's name counts as an example of it, which is the default."),
    switch("full_depth", "Keep all the encoder's layers, even those that add nothing to the labels."),
    switch("encode_all", "Encode every text of a large set, even once more have stopped helping."),
    Flag("teacher", bool, "Whether the whole encoder labels unlabelled texts for --recipe fast, which is the default."),
    PREFIX,
    SET,
    OVERWRITE,
    Flag("cache", Path, "Where to keep encoded texts; by default GRAPHPOOL_CACHE, or your cache folder.", "DIR"),
    REVISION,
    TRUST_REMOTE_CODE,
    *READING_LABELLED_DATA,
)
