"""A quicker way to the ids of a BERT tokenizer, which tokenizes each distinct word only once."""

import re
import string
from array import array
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tokenizers.models import WordPiece
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer
from transformers import PreTrainedTokenizerBase

from ..modeling.tokenization import enclosing_token_ids

# A word takes about 150 bytes to remember. Beyond this many, all are forgotten, and the common ones soon return.
_MOST_WORDS = 250_000
_LONGEST_REMEMBERED = 60
# A text with more UTF-8 bytes than this for each character may be in a script without spaces, where no "word" repeats.
_MOST_BYTES_PER_CHARACTER = 1.2
# The tokenizer reads each of these marks as a word.
_SPACED_MARKS = {mark.encode(): f" {mark} ".encode() for mark in string.punctuation}
# Python takes these for white space, whereas the tokenizer drops them and joins the words on either side.
_DROPPED = b"\v\f"


class KnownWords(dict[bytes, bytes]):
    """Maps each word that was met to its ids, as the bytes of 32-bit integers.

    No token of a BERT tokenizer reaches across a space or a punctuation mark, or depends on another word. A text's ids
    are therefore those of its words, joined.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__()
        backend = tokenizer.backend_tokenizer
        self._normalizer = backend.normalizer
        self._pre_tokenizer = backend.pre_tokenizer
        self._word_piece = backend.model
        self._added_tokens = re.compile("|".join(map(re.escape, tokenizer.get_added_vocab())))
        self._prefix, self._suffix = (_packed(ids) for ids in enclosing_token_ids(tokenizer))

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> Self | None:
        """Returns an empty memory for a tokenizer, or None unless that is known to read each word on its own."""
        if not tokenizer.is_fast:
            return None
        backend = tokenizer.backend_tokenizer
        steps = (type(backend.normalizer), type(backend.pre_tokenizer), type(backend.model))
        if steps != (BertNormalizer, BertPreTokenizer, WordPiece) or not backend.normalizer.clean_text:
            return None
        # A token that is matched after normalising may have any spelling, so `suits` could not find it.
        if any(token.normalized for token in backend.get_added_tokens_decoder().values()):
            return None
        if any(backend.encode("a").type_ids):
            return None
        return cls(tokenizer)

    def suits(self, text: str) -> bool:
        """Says whether a text is mostly ASCII, and spells out no added token such as [SEP]."""
        is_mostly_ascii = len(text.encode()) <= _MOST_BYTES_PER_CHARACTER * len(text)
        return is_mostly_ascii and self._added_tokens.search(text) is None

    def ids(self, text: str) -> NDArray[np.int32]:
        """Returns the ids [length] of a text that `suits`, with the special tokens around them."""
        if len(self) > _MOST_WORDS:
            self.clear()
        content = text.encode().translate(None, _DROPPED)
        if self._normalizer.lowercase:
            content = content.lower()
        for mark, spaced in _SPACED_MARKS.items():
            content = content.replace(mark, spaced)
        return np.frombuffer(b"".join([self._prefix, *map(self.__getitem__, content.split()), self._suffix]), np.int32)

    def __missing__(self, word: bytes) -> bytes:
        if word.isalnum():
            # The tokenizer's first two steps would change nothing in such a word, and take most of its time.
            parts = [word.decode()]
        else:
            normalized = self._normalizer.normalize_str(word.decode())
            parts = [part for part, _ in self._pre_tokenizer.pre_tokenize_str(normalized)]
        ids = _packed([token.id for part in parts for token in self._word_piece.tokenize(part)])
        if len(word) <= _LONGEST_REMEMBERED:
            self[word] = ids
        return ids


def _packed(ids: list[int]) -> bytes:
    return array("i", ids).tobytes()
