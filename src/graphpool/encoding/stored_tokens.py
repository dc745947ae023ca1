"""The tokens of a whole split, on disk."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.texts import Example
from ..runtime.progress import progress_bar
from ..runtime.spool import Spool
from .features import Features, Featurizer, length_of

if TYPE_CHECKING:
    from ..data.labelled_data import LabelledData

# A slice ends at whichever of these it reaches first.
_SLICE_TEXTS = 8192
_SLICE_TOKENS = 1 << 21


class LazySequence(Sequence[Any]):
    """A sequence whose items are made when they are asked for."""

    def __init__(self, length: int, item: Callable[[int], Any]) -> None:
        self._rows = range(length)
        self._item = item

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: Any) -> Any:
        return self._item(self._rows[row])

    def __reduce__(self) -> tuple[Any, ...]:
        # A data loader's workers get a plain list, where they are not forked.
        return list, (list(self),)


class StoredTokens(Sequence[Features]):
    """The features of many texts, which are tokenized once and read from a temporary file."""

    def __init__(self, featurizer: Featurizer, examples: Iterable[Example], total: int | None = None) -> None:
        ids = Spool(np.int32)
        types = Spool(np.uint8)
        lengths = [np.zeros(0, np.int64)]
        with progress_bar("Tokenizing", total, "texts") as bar:
            for window in featurizer.encodings(examples):
                lengths.append(np.array([len(text) for text in window]))
                ids.append(np.concatenate([np.asarray(text.ids, np.int32) for text in window]))
                if featurizer.has_types:
                    types.append(np.concatenate([np.asarray(text.type_ids, np.uint8) for text in window]))
                bar.update(len(window))
        self.lengths = np.concatenate(lengths)
        self._starts = self.lengths.cumsum() - self.lengths
        self._arrays = {"input_ids": ids.read()}
        if featurizer.has_types:
            self._arrays["token_type_ids"] = types.read()

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: Any) -> Features:  # type: ignore[override]
        part = slice(self._starts[row], self._starts[row] + self.lengths[row])
        return {name: torch.from_numpy(array[part]) for name, array in self._arrays.items()}

    def take(self, rows: NDArray[np.int64]) -> Self:
        """Returns the features of some rows, which are read from the same file."""
        taken = copy.copy(self)
        taken.lengths = self.lengths[rows]
        taken._starts = self._starts[rows]
        return taken


def in_slices(
    features: Sequence[Features], rows: Iterable[int] | None = None
) -> Iterator[tuple[list[int], list[Features]]]:
    """Yields the numbers and the features of all or some rows, as many at a time as are cheap to hold."""
    if rows is None:
        rows = range(len(features))
    slice_rows: list[int] = []
    slice_features: list[Features] = []
    tokens = 0
    for row in rows:
        slice_rows.append(row)
        slice_features.append(features[row])
        tokens += length_of(slice_features[-1])
        if len(slice_rows) == _SLICE_TEXTS or tokens >= _SLICE_TOKENS:
            yield slice_rows, slice_features
            slice_rows, slice_features = [], []
            tokens = 0
    if slice_rows:
        yield slice_rows, slice_features


def tokenize_splits(
    data: "LabelledData", model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase
) -> tuple[dict[str, StoredTokens], dict[str, float]]:
    """Returns each split's features, and the seconds that they took. A huge text is refused here, before long work."""
    features, seconds = {}, {}
    for split, rows in data.splits.items():
        started = time.perf_counter()
        featurizer = Featurizer(tokenizer, model.config)
        features[split] = StoredTokens(featurizer, data.examples(split), len(rows))
        seconds[split] = time.perf_counter() - started
        featurizer.report_truncation(f"{split} texts")
    return features, seconds
