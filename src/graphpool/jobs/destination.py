"""Delivers a job's records: to the caller, to a stream, or through a journal to a file."""

import hashlib
import os
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.texts import Texts
from ..encoding.fingerprint import fingerprint
from ..runtime.messages import option
from ..runtime.processes import on_main
from ..writers.output_format import FormatLimitError
from ..writers.records import Output, choose_format
from .blocks import compute_own_blocks, gather_in_order
from .call_checks import warn_unused
from .job import RecordJob
from .journal import Journal, journal_folder
from .source_fields import SourceFields


class Destination:
    """The place that a job's records go to. Making one refuses an output that may not be written, so do that first.

    Args:
        output: A file or an open stream, or None to give the records to the caller.
        file_format: The format that was asked for, or None for the one that the file's extension implies.
        overwrite: An existing file may be replaced.
        resume: Continue the stopped job that was writing the file, and refuse to start another in its place.

    Attributes:
        output: As given.
        file_format: The format that will be written.
        may_replace_files: Whether the job may replace its files, as a stopped job had been allowed to write them.
    """

    def __init__(self, output: Output | None, file_format: str | None, overwrite: bool, resume: bool) -> None:
        self.output = output
        self.may_replace_files = overwrite
        self._resume = resume
        self._file = _ordinary_file(output)
        if resume:
            if self._file is None:
                raise GraphpoolError(f"{option('resume', True)} needs the {option('output')} file of the stopped job.")
            self.may_replace_files = overwrite or journal_folder(self._file).is_dir()
            if self._file.exists() and not self.may_replace_files:
                raise GraphpoolError(
                    f"{self._file} exists and has no stopped job, so its job has finished. "
                    f"Pass {option('overwrite', True)} to replace it."
                )
        self.file_format = choose_format(output, file_format, self.may_replace_files)
        if output is None:
            warn_unused(f"there is no {option('output')}", format=file_format)

    def deliver(
        self, job: RecordJob[Any], texts: Texts, model_identity: Callable[[], dict[str, str]]
    ) -> list[dict[str, Any]]:
        """Runs the job, and returns its records. If they are written to an output, it returns none.

        `model_identity` says which model runs the job. It reads all the weights, so it is called only for a file.
        """
        source = SourceFields(texts, job.schema())
        if self.output is None:
            return list(_all_entries(job, texts, source))
        if self._file is None:
            job.write(_all_entries(job, texts, source), self.output, self.file_format, source)
        else:
            identity = {**on_main(model_identity), "set of options": repr(job.identity())}
            self._write_through_journal(self._file, job, texts, source, identity)
        return []

    def _write_through_journal(
        self, file: Path, job: RecordJob[Any], texts: Texts, source: SourceFields, identity: dict[str, str]
    ) -> None:
        journal = Journal(file, _stopped_journal(file) if self._resume else None)
        identity = {"input": texts.digest_like(journal.stopped_identity().get("input")), **identity}
        with journal.opened(identity, job.block_characters, self._resume) as start:
            # A stopped job keeps the blocks that it began with, also on a machine that would choose others.
            job.block_characters = start.block_characters
            for number, block, result in compute_own_blocks(job, texts.examples, texts.total, start.finished):
                journal.append(number, job.entries(block, result, source))
            try:
                journal.publish(texts.total, lambda path: job.write(job.watch(journal), path, self.file_format, source))
            except FormatLimitError as error:
                # A workbook under any other name was asked for by its format, so the name can stay.
                change = option("format", "csv")
                if file.suffix == ".xlsx":
                    change = option("output", str(file.with_suffix(".csv")))
                raise GraphpoolError(
                    f"{error} The results are kept: run it again with {change} and {option('resume', True)}, "
                    "and nothing is computed twice."
                ) from error


def _stopped_journal(file: Path) -> Path | None:
    """Returns the journal of the job that was writing the file, or else a workbook that has the file's name."""
    folders = (journal_folder(file), journal_folder(file.with_suffix(".xlsx")))
    return next((folder for folder in folders if folder.is_dir()), None)


def _ordinary_file(output: Output | None) -> Path | None:
    """Returns the output's path if it is a file or will be one. A pipe or a device takes records as they come."""
    if not isinstance(output, str | os.PathLike):
        return None
    path = Path(output)
    if path.exists() and not path.is_file():
        return None
    return path


def _all_entries(job: RecordJob[Any], texts: Texts, source: SourceFields) -> Iterable[dict[str, Any]]:
    """Returns the entry of every text, in order, in every process."""
    own_blocks = compute_own_blocks(job, texts.examples, texts.total)
    own_entries = (job.entries(block, result, source) for _, block, result in own_blocks)
    return job.watch(chain.from_iterable(gather_in_order(own_entries)))


def model_digest(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str:
    """Returns a digest that changes with the model's weights and labels, and with how its tokenizer reads a text."""
    # The sample shows what the vocabulary does not, such as lower-casing and the stripping of accents.
    sample = tokenizer("Aa é 中, 1", verbose=False).input_ids
    tokenizing = (sorted(tokenizer.get_vocab().items()), tokenizer.model_max_length, sample)
    description = (fingerprint(model, with_buffers=True), model.config.id2label, tokenizing)
    return hashlib.sha256(repr(description).encode()).hexdigest()
