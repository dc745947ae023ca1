"""Tokenizing a huge text in pieces, up to a limit. Whole, it would take the tokenizer a hundred times its size."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

PIECE_CHARACTERS = 200_000
# What is read on either side of a piece, so that its tokens are those of the whole text.
_CONTEXT = 500
_ID, _START, _END, _WORD, _TYPE, _SOURCE = range(6)


class LongEncoding:
    """Has what the rest of graphpool reads of a tokenizers.Encoding."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, texts: list[str], limit: int, truncate: bool) -> None:
        """Reads just over `limit` tokens of a text or a pair, and with `truncate` cuts them as the tokenizer would."""
        self._tokenizer, from_end = tokenizer, truncate and tokenizer.truncation_side == "left"
        pattern: Any = tokenizer(*["a"] * len(texts)).encodings[0]
        parts = [_tokenize(tokenizer, text, limit + 1, from_end) for text in texts]
        room = limit - pattern.sequence_ids.count(None)
        self.is_cut = sum(map(len, parts)) > room
        if truncate and self.is_cut:
            shorter, *longer = sorted(range(len(parts)), key=lambda source: len(parts[source]))
            sizes = {shorter: min(len(parts[shorter]), room // len(parts))}
            sizes |= dict.fromkeys(longer, room - sizes[shorter])
            parts = [one[len(one) - sizes[n] :] if from_end else one[: sizes[n]] for n, one in enumerate(parts)]
        rows = []
        for source, run in groupby(range(len(pattern)), key=pattern.sequence_ids.__getitem__):
            tokens = list(run)
            if source is None:
                rows.append(np.array([[pattern.ids[one], 0, 0, -1, pattern.type_ids[one], -1] for one in tokens]))
            else:
                parts[source][:, _TYPE:] = pattern.type_ids[tokens[0]], source
                rows.append(parts[source])
        self._rows = np.concatenate(rows, dtype=np.int32)
        self.ids, self.type_ids = self._rows[:, _ID], self._rows[:, _TYPE]

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def offsets(self) -> list[list[int]]:
        return self._rows[:, _START : _END + 1].tolist()

    @property
    def sequence_ids(self) -> list[int | None]:
        return [None if source < 0 else source for source in self._rows[:, _SOURCE].tolist()]

    @property
    def word_ids(self) -> list[int]:
        return self._rows[:, _WORD].tolist()

    @property
    def tokens(self) -> list[str]:
        return self._tokenizer.convert_ids_to_tokens(self.ids.tolist())


def _tokenize(tokenizer: PreTrainedTokenizerBase, text: str, most: int, from_end: bool) -> NDArray[np.int32]:
    """At least `most` tokens [tokens, fields], if the text has so many."""
    pieces, step = [np.zeros((0, 6), np.int32)], -1 if from_end else 1
    for piece in _pieces(tokenizer, text, step):
        pieces.append(piece)
        if (most := most - len(piece)) <= 0:
            break
    return np.concatenate(pieces[::step])


def _pieces(tokenizer: PreTrainedTokenizerBase, text: str, step: int) -> Iterator[NDArray[np.int32]]:
    for start in range(0, len(text), PIECE_CHARACTERS)[::step]:
        first, end = max(start - _CONTEXT, 0), start + PIECE_CHARACTERS
        encoding = tokenizer(text[first : end + _CONTEXT], add_special_tokens=False, verbose=False).encodings[0]
        rows = np.zeros((len(encoding), 6), np.int32)
        rows[:, _ID], rows[:, _WORD] = encoding.ids, np.array(encoding.word_ids) + 2 * start
        rows[:, _START : _END + 1] = np.array(encoding.offsets).reshape(-1, 2) + first
        yield rows[(start <= rows[:, _START]) & (rows[:, _START] < end)]
