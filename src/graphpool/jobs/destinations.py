"""Where a job's results go: to the caller, to a stream, or through a journal to a file."""

import hashlib
import os
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.texts import Texts
from ..encoding.fingerprint import fingerprint
from ..runtime.messages import option
from ..writers.records import Output, choose_format, write_records
from .blocks import Work, all_blocks
from .journal import Journal, journal_folder


class Destination:
    """It is checked before any work."""

    def __init__(self, output: Output | None, file_format: str | None, overwrite: bool, resume: bool) -> None:
        path = Path(output) if isinstance(output, str | os.PathLike) else None
        # A pipe or a device takes the results as they come.
        self._file = path if path and (path.is_file() or not path.exists()) else None
        self._output, self._resume = output, resume
        if resume and not self._file:
            raise GraphpoolError(f"{option('resume', True)} needs the {option('output')} file of the stopped job.")
        is_stopped = bool(resume and self._file and journal_folder(self._file).is_dir())
        if resume and self._file and self._file.exists() and not (is_stopped or overwrite):
            raise GraphpoolError(
                f"{path} exists and has no stopped job, so its job has finished. "
                f"Pass {option('overwrite', True)} to replace it."
            )
        self._format = choose_format(output, file_format, overwrite or is_stopped)

    def deliver(
        self, work: Work, texts: Texts, describe: Callable[[], dict[str, Any]], **table: Any
    ) -> list[dict[str, Any]]:
        """The records, unless they are written. `describe` gives all but the input that they depend on."""
        write: Any = partial(write_records, file_format=self._format, **table)
        if self._file:
            Journal(self._file).run(work, texts, {"input": texts.digest} | describe(), self._resume, write)
            return []
        records = chain.from_iterable(all_blocks(work, texts.examples, texts.total))
        if self._output is not None:
            write(records, self._output)
        return list(records)


def model_digest(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str:
    sample = tokenizer("Aa é 中, 1", verbose=False).input_ids
    reading = sorted(tokenizer.get_vocab().items()), tokenizer.model_max_length, sample
    described = fingerprint(model, with_buffers=True), model.config.id2label, reading
    return hashlib.sha256(repr(described).encode()).hexdigest()
