"""The tokens of a whole split, on disk."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.labelled_data import LabelledData
from ..data.texts import Example
from ..runtime.progress import progress_bar
from ..runtime.spool import Spool
from .features import Features, Featurizer, length_of

_SLICE_TEXTS, _SLICE_TOKENS = 8192, 1 << 21


class LazySequence(Sequence[Any]):
    """A sequence whose items are made when they are asked for."""

    def __init__(self, length: int, item: Callable[[int], Any]) -> None:
        self._rows, self._item = range(length), item

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: Any) -> Any:
        return self._item(self._rows[row])

    def __reduce__(self) -> tuple[Any, ...]:
        # For a data loader's workers, where they are not forked.
        return list, (list(self),)


class StoredTokens(Sequence[Features]):
    def __init__(self, featurizer: Featurizer, examples: Iterable[Example], total: int | None = None) -> None:
        ids, types, lengths = Spool(np.int32), Spool(np.uint8), [np.zeros(0, np.int64)]
        with progress_bar("Tokenizing", total, "texts") as bar:
            for some in featurizer.encodings(examples):
                lengths.append(np.array([len(one) for one in some]))
                ids.append(np.fromiter(chain.from_iterable(one.ids for one in some), np.int32))
                if featurizer.has_types:
                    types.append(np.fromiter(chain.from_iterable(one.type_ids for one in some), np.uint8))
                bar.update(len(some))
        self.lengths = np.concatenate(lengths)
        self._starts = self.lengths.cumsum() - self.lengths
        self._arrays = {"input_ids": ids.read()} | ({"token_type_ids": types.read()} if featurizer.has_types else {})

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: Any) -> Features:  # type: ignore[override]
        part = slice(self._starts[row], self._starts[row] + self.lengths[row])
        return {name: torch.from_numpy(array[part]) for name, array in self._arrays.items()}


def in_slices(
    features: Sequence[Features], rows: Iterable[int] | None = None
) -> Iterator[tuple[list[int], list[Features]]]:
    """All or some rows, with their features, so many at a time as are cheap to hold."""
    numbers, some, tokens = [], [], 0
    for row in range(len(features)) if rows is None else rows:
        numbers.append(row)
        some.append(features[row])
        tokens += length_of(some[-1])
        if len(some) == _SLICE_TEXTS or tokens >= _SLICE_TOKENS:
            yield numbers, some
            numbers, some, tokens = [], [], 0
    if some:
        yield numbers, some


def tokenize_splits(
    data: LabelledData, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase
) -> tuple[dict[str, StoredTokens], dict[str, float]]:
    """Each split's features and seconds. A text over the limit is so refused before any long work."""
    features, seconds = {}, {}
    for split, rows in data.splits.items():
        started, featurizer = time.perf_counter(), Featurizer(tokenizer, model.config)
        features[split] = StoredTokens(featurizer, data.examples(split), len(rows))
        seconds[split] = time.perf_counter() - started
        featurizer.report_truncation(f"{split} texts")
    return features, seconds
