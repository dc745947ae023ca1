"""Writes the files that show an evaluation: a report page, and a table of the mistakes."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from ..evaluation.mistakes import mistakes
from ..evaluation.model_pair import ModelPair
from ..evaluation.scoring import Evaluation
from ..keywords import PathName
from ..pages.report_page import ReportSubject, render_report
from ..readers.formats import JSON_EXTENSIONS, extension
from ..runtime.messages import option, warnings_so_far
from ..runtime.processes import is_main_process
from ..runtime.storage import check_output_file, write_text
from ..writers.records import choose_format, write_records
from .output_folder import refuse_unwritable

logger = logging.getLogger(__name__)

# A table without any mistake still has these columns.
_MISTAKE_COLUMNS = ("row", "label", "predicted", "score", "text")
# A workbook's cell cannot hold a long document, so it gets this many characters from the start of each text.
_WORKBOOK_CHARACTERS = 2000


class Reports:
    """The files that a call was asked to write. Creating this refuses a bad name, so do that before any work.

    Args:
        html: The file for the report page, or None for no page.
        errors: The file for the table of mistakes, or None for no table.
        overwrite: Replace a file that exists.
    """

    def __init__(self, html: PathName | None, errors: PathName | None, overwrite: bool) -> None:
        self._html = Path(html) if html else None
        self._errors = Path(errors) if errors else None
        if self._html:
            _check_file(self._html, overwrite)
        if self._html and self._errors and self._html.resolve() == self._errors.resolve():
            raise GraphpoolError(f"{option('html')} and {option('errors')} name the same file. Give each its own.")
        if self._errors:
            _check_file(self._errors, overwrite)
            self._table_format = _table_format(self._errors, overwrite)

    def write(
        self,
        evaluation: Evaluation,
        training: dict[str, Any],
        subject: str = "texts",
        pair: ModelPair | None = None,
        model: str | None = None,
        old_model: str | None = None,
    ) -> None:
        """Writes the files from the main process.

        Args:
            evaluation: The answers to report on.
            training: The record of the model's training run, which may be empty.
            subject: What the page calls the texts, such as "test texts".
            pair: The same answers beside those of an older model, which the page then compares them with.
            model: The name of the model's folder, or its Hub id.
            old_model: The same for the older model.
        """
        if not is_main_process():
            return
        if self._errors:
            self._write_mistakes(evaluation, self._errors)
        if self._html:
            page = render_report(
                evaluation, training, ReportSubject(subject, model, old_model), warnings_so_far(), pair
            )
            write_text(self._html, page)
            logger.info(f"Wrote the report to {self._html}.")

    def skip(self, reason: str) -> None:
        """Warns that the report page, if one was asked for, is not written."""
        if self._html:
            logger.warning(f"No report is written, as {reason}. `evaluate` takes {option('html')} too.")

    def _write_mistakes(self, evaluation: Evaluation, path: Path) -> None:
        rows = mistakes(evaluation)
        if self._table_format == "xlsx":
            rows = [_with_shortened_texts(row) for row in rows]
        like = None if rows else dict.fromkeys(_MISTAKE_COLUMNS)
        write_records(rows, path, self._table_format, like)
        logger.info(f"Wrote {len(rows):,} mistake(s) to {path}.")


def _check_file(path: Path, overwrite: bool) -> None:
    check_output_file(path, overwrite)
    # A pipe or a device is written to directly. A file is made beside its place, so its folder must allow that.
    if path.is_file() or not path.exists():
        refuse_unwritable(path.resolve().parent)


def _table_format(path: Path, overwrite: bool) -> str:
    """Returns the format that the file's extension names. Without one it is CSV, as people read this table."""
    file_format = choose_format(path, None, overwrite)
    if file_format == "jsonl" and extension(path) not in JSON_EXTENSIONS:
        return "csv"
    return file_format


def _with_shortened_texts(row: Mapping[str, Any]) -> dict[str, Any]:
    shortened = {}
    for column, value in row.items():
        if column in ("text", "text_pair"):
            shortened[f"start of {column}"] = value[:_WORKBOOK_CHARACTERS]
        else:
            shortened[column] = value
    return shortened
