"""Reads the texts of a job as the model expects them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from transformers import PreTrainedConfig

from ..data.texts import Texts, stream_examples
from ..keywords import Column, ReadingKeywords
from ..readers.sources import as_source
from ..readers.table import ReadOptions
from ..runtime.processes import is_launched
from ..task import Task, trained_columns
from .call_checks import warn_unused

if TYPE_CHECKING:
    from ..data.labelled_data import LabelledData


class TextKeywords(ReadingKeywords, total=False):
    """The keywords of every method that reads texts without their labels."""

    pairs: str | Iterable[str] | None
    split: str | None
    keep_columns: Column | Sequence[Column] | None


def reads_pairs(config: PreTrainedConfig) -> bool | None:
    """Returns whether a model reads pairs of texts, or None for one that a script trained, which does not say."""
    if not trained_columns(config):
        return None
    return Task.of(config).pairs


def read_texts(
    config: PreTrainedConfig,
    texts: Any,
    keywords: TextKeywords,
    *,
    any_pairing: bool = False,
    keeps_errors: bool = False,
    gives_records: bool = True,
) -> Texts:
    """Checks all the texts of a call, and returns them ready to be read one after another.

    Args:
        config: The model's config, which says what columns it was trained on.
        texts: What the caller gave as texts.
        keywords: How the caller wants them read.
        any_pairing: Accept single texts and pairs alike, whichever the model was trained on.
        keeps_errors: A document that cannot be read becomes an example with an error, and does not stop the call.
        gives_records: The call gives a record for each text, into which `keep_columns` can be copied.
    """
    source = as_source(texts, keywords.get("pairs"))
    options = _read_options(config, keywords)
    pairs = None if any_pairing else reads_pairs(config)
    keep_columns = keywords.get("keep_columns")
    checked = stream_examples(source, options, keywords.get("split"), pairs, keep_columns, keeps_errors)
    if checked.kept and not gives_records:
        warn_unused("this call gives no records to copy them into", keep_columns=keep_columns)
    return checked


def read_labelled(config: PreTrainedConfig, data: Any, split: str | None, keywords: ReadingKeywords) -> "LabelledData":
    """Returns one split of labelled data, named "test", with its labels numbered as the model has them."""
    # This imports all that checks labels and finds near-copies, which predicting should not wait for.
    from ..data.loading import read_evaluation_data

    # Programs pass one dict of keywords to every method, so it may hold those that only `read_texts` uses.
    given: dict[str, Any] = dict(keywords)
    warn_unused("labelled data has its second texts in a column", pairs=given.get("pairs"))
    options = _read_options(config, keywords)
    return read_evaluation_data(data, options, Task.of(config), split, reads_pairs(config), given.get("keep_columns"))


def _read_options(config: PreTrainedConfig, keywords: ReadingKeywords) -> ReadOptions:
    options, _ = ReadOptions.split(dict(keywords))
    return replace(options, trained_on=trained_columns(config), is_shared=is_launched())
