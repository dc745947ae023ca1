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
_MOST_WORDS = 400_000
# Longer words seldom repeat. Whole sentences of Chinese are such words.
_LONGEST_WORD = 30
_PUNCTUATION = re.escape(string.punctuation)
# Such a tokenizer reads each mark on its own, and each run of other characters.
_PARTS = re.compile(f"[{_PUNCTUATION}]|[^{_PUNCTUATION}]+")


class KnownWords(dict[str, bytes]):
    """Maps each word that was met to its ids, as the bytes of 32-bit integers.

    No token of a BERT tokenizer reaches across a space, or depends on another word. A text's ids are therefore those
    of its words, joined.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__()
        self._backend = tokenizer.backend_tokenizer
        self._normalize = self._backend.normalizer.normalize_str
        self._word_piece = self._backend.model
        self._added_tokens = re.compile("|".join(map(re.escape, tokenizer.get_added_vocab())))
        self._prefix, self._suffix = (_packed(ids) for ids in enclosing_token_ids(tokenizer))

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> Self | None:
        """Returns an empty memory for a tokenizer, or None unless that is known to read each word on its own."""
        if not tokenizer.is_fast:
            return None
        backend = tokenizer.backend_tokenizer
        steps = (type(backend.normalizer), type(backend.pre_tokenizer), type(backend.model))
        if steps != (BertNormalizer, BertPreTokenizer, WordPiece):
            return None
        # A token that is matched after normalising may have any spelling, so `suits` could not find it.
        if any(token.normalized for token in backend.get_added_tokens_decoder().values()):
            return None
        if any(backend.encode("a").type_ids):
            return None
        return cls(tokenizer)

    def suits(self, text: str) -> bool:
        """Says whether a text is made of words, and spells out no added token such as [SEP]."""
        has_words = len(text) <= _LONGEST_WORD * (text.count(" ") + 1)
        return has_words and self._added_tokens.search(text) is None

    def ids(self, text: str) -> NDArray[np.int32]:
        """Returns the ids [length] of a text that `suits`, with the special tokens around them."""
        if len(self) > _MOST_WORDS:
            self.clear()
        # Python takes some control characters for white space, whereas the tokenizer drops them and joins the words.
        words = text.replace("\n", " ").split(" ")
        return np.frombuffer(b"".join([self._prefix, *map(self.__getitem__, words), self._suffix]), np.int32)

    def __missing__(self, word: str) -> bytes:
        if word.isascii() and word.isalnum():
            ids = _packed([token.id for token in self._word_piece.tokenize(self._normalize(word))])
        elif len(parts := _PARTS.findall(word)) > 1:
            ids = b"".join(map(self.__getitem__, parts))
        else:
            ids = _packed(self._backend.encode(word, add_special_tokens=False).ids)
        if len(word) <= _LONGEST_WORD:
            self[word] = ids
        return ids


def _packed(ids: list[int]) -> bytes:
    return array("i", ids).tobytes()
