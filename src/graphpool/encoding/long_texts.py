"""Tokenizing a huge text in pieces, up to a limit. Whole, it would take the tokenizer a hundred times its size."""

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

PIECE_CHARACTERS = 200_000
# So many characters are also read on either side of a piece, so that its tokens are those of the whole text.
_CONTEXT = 500
# A token is a row of these columns.
_ID = 0
_START = 1
_END = 2
_WORD = 3
_TYPE = 4
_SOURCE = 5  # 0 in the text, 1 in its pair, and -1 for a special token
_COLUMNS = 6


class LongEncoding:
    """Stands in for a tokenizers.Encoding, with the parts of it that graphpool reads."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, texts: list[str], limit: int, truncate: bool) -> None:
        """Reads just over `limit` tokens of a text or a pair, and with `truncate` cuts them as the tokenizer would."""
        self._tokenizer = tokenizer
        from_end = truncate and tokenizer.truncation_side == "left"
        parts = [_tokenize(tokenizer, text, limit + 1, from_end) for text in texts]
        # Texts of one token show where the tokenizer puts its special tokens.
        template: Any = tokenizer(*["a"] * len(texts)).encodings[0]
        room = limit - template.sequence_ids.count(None)
        self.is_cut = sum(len(part) for part in parts) > room
        if truncate and self.is_cut:
            parts = _cut_longest_first(parts, room, from_end)
        self._rows = _fill_template(template, parts)
        self.ids = self._rows[:, _ID]
        self.type_ids = self._rows[:, _TYPE]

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


def _cut_longest_first(parts: list[NDArray[np.int32]], room: int, from_end: bool) -> list[NDArray[np.int32]]:
    """Cuts the tokens of a text or a pair to `room` in all. The shorter text of a pair keeps up to half of it."""
    shorter, *longer = sorted(range(len(parts)), key=lambda source: len(parts[source]))
    sizes = {shorter: min(len(parts[shorter]), room // len(parts))}
    for source in longer:
        sizes[source] = room - sizes[shorter]
    if from_end:
        return [part[len(part) - sizes[source] :] for source, part in enumerate(parts)]
    return [part[: sizes[source]] for source, part in enumerate(parts)]


def _fill_template(template: Any, parts: list[NDArray[np.int32]]) -> NDArray[np.int32]:
    """Returns the template's special tokens with each text's tokens in their place, as rows [tokens, columns]."""
    rows = []
    for source, run in groupby(range(len(template)), key=template.sequence_ids.__getitem__):
        positions = list(run)
        if source is None:
            rows.append(np.array([[template.ids[at], 0, 0, -1, template.type_ids[at], -1] for at in positions]))
        else:
            parts[source][:, _TYPE] = template.type_ids[positions[0]]
            parts[source][:, _SOURCE] = source
            rows.append(parts[source])
    return np.concatenate(rows, dtype=np.int32)


def _tokenize(tokenizer: PreTrainedTokenizerBase, text: str, wanted: int, from_end: bool) -> NDArray[np.int32]:
    """Returns rows [tokens, columns] from one end of the text: at least as many as are wanted, or all."""
    starts = range(0, len(text), PIECE_CHARACTERS)
    pieces = [np.zeros((0, _COLUMNS), np.int32)]
    for start in reversed(starts) if from_end else starts:
        pieces.append(_tokenize_piece(tokenizer, text, start))
        wanted -= len(pieces[-1])
        if wanted <= 0:
            break
    if from_end:
        pieces.reverse()
    return np.concatenate(pieces)


def _tokenize_piece(tokenizer: PreTrainedTokenizerBase, text: str, start: int) -> NDArray[np.int32]:
    """Returns the rows [tokens, columns] of the tokens that begin in the piece at `start`."""
    context_start = max(start - _CONTEXT, 0)
    end = start + PIECE_CHARACTERS
    encoding = tokenizer(text[context_start : end + _CONTEXT], add_special_tokens=False, verbose=False).encodings[0]
    rows = np.zeros((len(encoding), _COLUMNS), np.int32)
    rows[:, _ID] = encoding.ids
    # Word numbers only have to differ between pieces.
    rows[:, _WORD] = np.array(encoding.word_ids) + 2 * start
    rows[:, _START : _END + 1] = np.array(encoding.offsets).reshape(-1, 2) + context_start
    return rows[(start <= rows[:, _START]) & (rows[:, _START] < end)]
