"""The files that show an evaluation: a page, and a table of the mistakes."""

import logging
import os
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from ..evaluation.mistakes import mistakes
from ..evaluation.scoring import Evaluation
from ..pages.report_page import render_report
from ..readers.formats import JSON_EXTENSIONS, extension
from ..runtime.messages import option
from ..runtime.processes import is_main_process
from ..runtime.storage import check_output_file, write_text
from ..writers.records import choose_format, write_records

logger = logging.getLogger(__name__)

PathName = str | os.PathLike[str]
_WORKBOOK_CHARACTERS = 2000


class Reports:
    """The files are checked before any work."""

    def __init__(self, html: PathName | None, errors: PathName | None, overwrite: bool) -> None:
        self._html, self._errors = (Path(name) if name else None for name in (html, errors))
        if self._html:
            check_output_file(self._html, overwrite)
        if self._errors:
            if self._html and self._html.resolve() == self._errors.resolve():
                raise GraphpoolError(f"{option('html')} and {option('errors')} name the same file. Give each its own.")
            self._format = choose_format(self._errors, None, overwrite)
            if self._format == "jsonl" and extension(self._errors) not in JSON_EXTENSIONS:
                self._format = "csv"

    def write(self, evaluation: Evaluation, training: dict[str, Any], subject: str = "texts") -> None:
        if self._errors and is_main_process():
            rows = mistakes(evaluation)
            if self._format == "xlsx":
                rows = [dict(map(_fit_for_a_cell, row.items())) for row in rows]
            like = None if rows else dict.fromkeys(("row", "label", "predicted", "score", "text"))
            write_records(rows, self._errors, self._format, like)
            logger.info(f"Wrote {len(rows):,} mistake(s) to {self._errors}.")
        if self._html and is_main_process():
            write_text(self._html, render_report(evaluation, training, subject))
            logger.info(f"Wrote the report to {self._html}.")


def _fit_for_a_cell(item: tuple[str, Any]) -> tuple[str, Any]:
    key, value = item
    return (f"start of {key}", value[:_WORKBOOK_CHARACTERS]) if key in ("text", "text_pair") else item
