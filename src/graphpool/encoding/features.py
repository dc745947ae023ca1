"""Model inputs: texts to unpadded features, and features to padded batches."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from ..data.texts import Example, windows
from ..families import HIPOOL, family_of
from ..modeling.chunking import MAX_DOCUMENT_TOKENS, check_document_length
from ..runtime.messages import option
from .known_words import KnownWords
from .long_texts import PIECE_CHARACTERS, LongEncoding

logger = logging.getLogger(__name__)

# One text's input_ids [length], with token_type_ids where the tokenizer has them, or its chunk_vectors [chunks, dim].
Features = dict[str, Tensor]

# In less text, too few words repeat for remembering them to pay.
_FEWEST_CHARACTERS_BY_WORD = 100_000
# Words are looked up on one core, whereas the tokenizer uses them all. On more cores than this, it is the quicker.
_MOST_CORES_BY_WORD = 4


def length_of(features: Features) -> int:
    """Returns the number of a text's tokens, or of its chunks if it is already encoded."""
    return len(features["input_ids" if "input_ids" in features else "chunk_vectors"])


def text_key(features: Features) -> bytes:
    """Returns a digest that is the same for texts that a model reads alike."""
    return digest(b"".join(tensor.numpy().tobytes() for tensor in features.values()))


def digest(content: bytes) -> bytes:
    """Returns 16 bytes that stand for the content."""
    return hashlib.sha256(content).digest()[:16]


@dataclass
class _PlainEncoding:
    """Stands in for a tokenizers.Encoding, where the ids come from `KnownWords` or a tokenizer in pure Python."""

    ids: list[int] | NDArray[np.int32]
    type_ids: list[int] | NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.ids)


@dataclass
class Featurizer:
    """Tokenizes for one model, and counts the texts that it does not read to their end."""

    tokenizer: PreTrainedTokenizerBase
    config: PreTrainedConfig
    texts: int = 0
    truncated: int = 0

    def __call__(self, examples: Iterable[Example]) -> list[Features]:
        """Returns the features of each example."""
        return [self._features(encoding) for window in self.encodings(examples) for encoding in window]

    def with_offsets(self, example: Example) -> tuple[Features, Any]:
        """Returns the features, and the tokenizer's Encoding, which knows where each token stands in the text."""
        (encoding,) = self._encode([example], with_offsets=True)
        return self._features(encoding), encoding

    def encodings(self, examples: Iterable[Example]) -> Iterator[list[Any]]:
        """Yields the examples' encodings, some at a time. Each has `ids` and `type_ids`."""
        return map(self._encode, windows(examples))

    @cached_property
    def has_types(self) -> bool:
        """This is true if the features include token_type_ids."""
        return "token_type_ids" in self.tokenizer.model_input_names

    @property
    def limit(self) -> int:
        """The model reads at most this many tokens of a text."""
        return family_of(self.config).token_limit(self.config, self.tokenizer)

    def report_truncation(self, subject: str = "texts") -> None:
        """Warns if any text so far was not read to its end."""
        if self.truncated:
            whole_reader = "Without max_chunks, HiPool" if self._reads_in_chunks else option("model", HIPOOL.name)
            logger.warning(
                f"{self.truncated:,} of {self.texts:,} {subject} are truncated to {self.limit:,} tokens. "
                f"{whole_reader} reads every token."
            )

    @property
    def _reads_in_chunks(self) -> bool:
        return family_of(self.config).reads_in_chunks

    @cached_property
    def _known_words(self) -> KnownWords | None:
        return KnownWords.of(self.tokenizer)

    def _features(self, encoding: Any) -> Features:
        features = {"input_ids": torch.from_numpy(np.array(encoding.ids, np.int32))}
        if self.has_types:
            features["token_type_ids"] = torch.from_numpy(np.array(encoding.type_ids, np.uint8))
        return features

    def _encode(self, examples: list[Example], with_offsets: bool = False) -> list[Any]:
        """Returns an encoding for each example. A model that reads in chunks cuts for itself; others get theirs cut."""
        self.texts += len(examples)
        encodings: dict[int, Any] = {}
        ordinary = []
        for index, example in enumerate(examples):
            if len(example.text) + len(example.pair or "") > PIECE_CHARACTERS and self.tokenizer.is_fast:
                encodings[index] = self._encode_huge(example)
            else:
                ordinary.append(index)
        whole = self._tokenize([examples[index] for index in ordinary], with_offsets)
        encodings.update(zip(ordinary, whole, strict=True))

        limit = self.limit
        too_long = [index for index in ordinary if len(encodings[index]) > limit]
        self.truncated += len(too_long)
        if self._reads_in_chunks:
            for index, example in enumerate(examples):
                check_document_length(len(encodings[index]), self.config, example.place)
        else:
            cut = self._tokenize([examples[index] for index in too_long], with_offsets, truncation=True)
            encodings.update(zip(too_long, cut, strict=True))
        return [encodings[index] for index in range(len(examples))]

    def _encode_huge(self, example: Example) -> LongEncoding:
        if self._reads_in_chunks:
            # A word is at least one token, and counting words is a hundred times quicker.
            check_document_length(len(example.text.split(maxsplit=MAX_DOCUMENT_TOKENS)), self.config, example.place)
        texts = [text for text in (example.text, example.pair) if text is not None]
        limit = min(self.limit, MAX_DOCUMENT_TOKENS)
        encoding = LongEncoding(self.tokenizer, texts, limit, truncate=not self._reads_in_chunks)
        if encoding.is_cut:
            self.truncated += 1
        return encoding

    def _tokenize(self, examples: Sequence[Example], with_offsets: bool, truncation: bool = False) -> list[Any]:
        if not examples:
            return []
        texts = [example.text for example in examples]
        pairs = None if examples[0].pair is None else [example.pair for example in examples]
        if self.tokenizer.is_fast and not (with_offsets or truncation):
            return self._ids_alone(texts, pairs)
        encoded = self.tokenizer(texts, pairs, truncation=truncation, return_token_type_ids=True, verbose=False)
        if self.tokenizer.is_fast:
            return encoded.encodings
        return list(map(_PlainEncoding, encoded["input_ids"], encoded["token_type_ids"]))

    def _ids_alone(self, texts: list[str], pairs: list[str | None] | None) -> list[Any]:
        """Returns encodings without offsets. Those and transformers' own lists would take a third of the time."""
        backend = self.tokenizer.backend_tokenizer
        backend.no_truncation()
        backend.no_padding()
        if pairs is not None:
            return backend.encode_batch_fast(list(zip(texts, pairs, strict=True)))
        is_much_text = sum(map(len, texts)) >= _FEWEST_CHARACTERS_BY_WORD
        words = self._known_words if is_much_text and torch.get_num_threads() <= _MOST_CORES_BY_WORD else None
        if words is None:
            return backend.encode_batch_fast(texts)

        encodings = {}
        for index, text in enumerate(texts):
            if words.suits(text):
                ids = words.ids(text)
                encodings[index] = _PlainEncoding(ids, np.zeros_like(ids))
        others = [index for index in range(len(texts)) if index not in encodings]
        encodings.update(zip(others, backend.encode_batch_fast([texts[index] for index in others]), strict=True))
        return [encodings[index] for index in range(len(texts))]


def pad_batch(batch: Sequence[Features], pad_id: int) -> dict[str, Tensor]:
    """Returns a model's inputs, padded to the batch's longest text."""
    lengths = torch.tensor([length_of(features) for features in batch])
    # A tokenizer without special tokens gives an empty text no token.
    mask = torch.arange(max(int(lengths.max()), 1)) < lengths[:, None]

    def padded(name: str, value: int = 0) -> Tensor:
        rows = pad_sequence([features[name] for features in batch], batch_first=True, padding_value=value)
        return rows if rows.shape[1] else rows.new_full(mask.shape, value)

    if "chunk_vectors" in batch[0]:
        inputs = {"chunk_vectors": padded("chunk_vectors"), "chunk_mask": mask}
    else:
        inputs = {"input_ids": padded("input_ids", pad_id).long(), "attention_mask": mask.long()}
    if "token_type_ids" in batch[0]:
        inputs["token_type_ids"] = padded("token_type_ids").long()
    if "labels" in batch[0]:
        inputs["labels"] = torch.stack([features["labels"] for features in batch])
    return inputs
