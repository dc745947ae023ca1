"""Model inputs: texts to unpadded features, and features to padded batches."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedConfig, PreTrainedTokenizerBase
from transformers.tokenization_utils_base import VERY_LARGE_INTEGER

from ..data.texts import Example, windows
from ..modeling.chunking import MAX_DOCUMENT_TOKENS, check_document_length
from ..runtime.messages import option
from .long_texts import PIECE_CHARACTERS, LongEncoding

logger = logging.getLogger(__name__)

# One text's input_ids [length], with token_type_ids where the tokenizer has them, or its chunk_vectors [chunks, dim].
Features = dict[str, Tensor]


def length_of(features: Features) -> int:
    return len(features["input_ids" if "input_ids" in features else "chunk_vectors"])


def text_key(features: Features) -> bytes:
    """The same for texts that a model reads alike."""
    return digest(b"".join(tensor.numpy().tobytes() for tensor in features.values()))


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


@dataclass
class _SlowEncoding:
    """What a tokenizer in pure Python gives."""

    ids: list[int]
    type_ids: list[int]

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
        return [self._features(one) for some in self.encodings(examples) for one in some]

    def with_offsets(self, example: Example) -> tuple[Features, Any]:
        """The features, and the tokenizer's Encoding, which knows where each token stands in the text."""
        (encoded,) = self._encode([example], with_offsets=True)
        return self._features(encoded), encoded

    def encodings(self, examples: Iterable[Example]) -> Iterator[list[Any]]:
        """Some at a time. Each has `ids` and `type_ids`."""
        return map(self._encode, windows(examples))

    @cached_property
    def has_types(self) -> bool:
        return "token_type_ids" in self.tokenizer.model_input_names

    def _features(self, encoded: Any) -> Features:
        types = {"token_type_ids": np.array(encoded.type_ids, np.uint8)} if self.has_types else {}
        arrays = {"input_ids": np.array(encoded.ids, np.int32)} | types
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def tokenize(self, examples: Sequence[Example], with_offsets: bool, truncation: bool = False) -> list[Any]:
        texts, pairs = [one.text for one in examples], [one.pair for one in examples]
        if not examples:
            return []
        if self.tokenizer.is_fast and not (with_offsets or truncation):
            # Offsets and transformers' own lists would take a third of the time.
            backend = self.tokenizer.backend_tokenizer
            backend.no_truncation(), backend.no_padding()
            return backend.encode_batch_fast(texts if pairs[0] is None else list(zip(texts, pairs, strict=True)))
        both = texts, None if pairs[0] is None else pairs
        encoded = self.tokenizer(*both, truncation=truncation, return_token_type_ids=True, verbose=False)
        return encoded.encodings or list(map(_SlowEncoding, encoded["input_ids"], encoded["token_type_ids"]))

    def _encode(self, examples: list[Example], with_offsets: bool = False) -> list[Any]:
        is_hipool, limit = self.config.model_type == "hipool", self.limit
        self.texts += len(examples)
        found = {
            index: self._encode_long(one)
            for index, one in enumerate(examples)
            if len(one.text) + len(one.pair or "") > PIECE_CHARACTERS and self.tokenizer.is_fast
        }
        usual = [index for index in range(len(examples)) if index not in found]
        found |= zip(usual, self.tokenize([examples[index] for index in usual], with_offsets), strict=True)
        too_long = [index for index in usual if len(found[index]) > limit]
        self.truncated += len(too_long)
        if is_hipool:
            # It cuts for itself.
            for index, example in enumerate(examples):
                check_document_length(len(found[index]), self.config, example.place)
        else:
            found |= zip(too_long, self.tokenize([examples[i] for i in too_long], with_offsets, True), strict=True)
        return [found[index] for index in range(len(examples))]

    def _encode_long(self, example: Example) -> LongEncoding:
        is_hipool = self.config.model_type == "hipool"
        if is_hipool:
            # A word is at least one token, and counting words is a hundred times quicker.
            check_document_length(len(example.text.split(maxsplit=MAX_DOCUMENT_TOKENS)), self.config, example.place)
        texts = [text for text in (example.text, example.pair) if text is not None]
        limit = min(self.limit, MAX_DOCUMENT_TOKENS)
        encoding = LongEncoding(self.tokenizer, texts, limit, truncate=not is_hipool)
        self.truncated += encoding.is_cut
        return encoding

    @property
    def limit(self) -> int:
        """The most tokens of a text that the model reads."""
        if self.config.model_type != "hipool":
            return self.tokenizer.model_max_length
        if self.config.max_chunks is None:
            return VERY_LARGE_INTEGER
        return self.config.chunk_length + (self.config.max_chunks - 1) * self.config.chunk_stride

    def report_truncation(self, subject: str = "texts") -> None:
        if self.truncated:
            fix = "Without max_chunks, HiPool" if self.config.model_type == "hipool" else option("model", "hipool")
            logger.warning(
                f"{self.truncated:,} of {self.texts:,} {subject} are truncated to {self.limit:,} tokens. "
                f"{fix} reads every token."
            )


def pad_batch(batch: Sequence[Features], pad_id: int) -> dict[str, Tensor]:
    """Model inputs, padded to the batch's longest text."""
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
