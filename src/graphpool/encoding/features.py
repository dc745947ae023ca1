"""Model inputs: texts to unpadded features, and features to padded batches."""

import hashlib
import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.tokenization_utils_base import VERY_LARGE_INTEGER

from ..data.labelled_data import LabelledData
from ..data.texts import Example, windows
from ..modeling.chunking import MAX_DOCUMENT_TOKENS, check_document_length
from ..runtime.messages import option

logger = logging.getLogger(__name__)

# One text's input_ids [length], with token_type_ids where the tokenizer has them, or its chunk_vectors [chunks, dim].
Features = dict[str, Tensor]


def length_of(features: Features) -> int:
    return len(features["input_ids" if "input_ids" in features else "chunk_vectors"])


def text_key(features: Features) -> bytes:
    """The same for texts that a model reads alike."""
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in features.values())).digest()[:16]


@dataclass
class Featurizer:
    """Tokenizes for one model, and counts the texts that it does not read to their end."""

    tokenizer: PreTrainedTokenizerBase
    config: PreTrainedConfig
    texts: int = 0
    truncated: int = 0

    def __call__(self, examples: Iterable[Example]) -> list[Features]:
        return [features for window in windows(examples) for features, _ in self._featurize(window)]

    def with_offsets(self, example: Example) -> tuple[Features, Any]:
        """The features, and the tokenizer's Encoding, which knows where each token stands in the text."""
        return self._featurize([example])[0]

    def tokenize(self, examples: Sequence[Example], **kwargs: Any) -> Any:
        pairs = None if examples[0].pair is None else [example.pair for example in examples]
        texts = [example.text for example in examples]
        return self.tokenizer(texts, pairs, return_attention_mask=False, verbose=False, **kwargs)

    def _featurize(self, examples: list[Example]) -> list[tuple[Features, Any]]:
        is_hipool = self.config.model_type == "hipool"
        for example in examples:
            # A word is at least one token, and counting words is a hundred times quicker.
            if is_hipool and len(example.text) > MAX_DOCUMENT_TOKENS:
                check_document_length(len(example.text.split(maxsplit=MAX_DOCUMENT_TOKENS)), self.config, example.place)
        features = _unbatch(self.tokenize(examples))
        self.texts += len(examples)
        if is_hipool:
            for example, (one, _) in zip(examples, features, strict=True):
                check_document_length(length_of(one), self.config, example.place)
        too_long = [index for index, (one, _) in enumerate(features) if length_of(one) > self.limit]
        self.truncated += len(too_long)
        # HiPool cuts for itself.
        if too_long and not is_hipool:
            shortened = _unbatch(self.tokenize([examples[index] for index in too_long], truncation=True))
            for index, cut in zip(too_long, shortened, strict=True):
                features[index] = cut
        return features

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


def tokenize_splits(
    data: LabelledData, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase
) -> tuple[dict[str, list[Features]], dict[str, float]]:
    """Each split's features and seconds. A text over the limit is so refused before any long work."""
    features, seconds = {}, {}
    for split in data.splits:
        started, featurizer = time.perf_counter(), Featurizer(tokenizer, model.config)
        features[split] = featurizer(data.examples(split))
        seconds[split] = time.perf_counter() - started
        featurizer.report_truncation(f"{split} texts")
    return features, seconds


def _unbatch(encoded: Any) -> list[tuple[Features, Any]]:
    types = {"input_ids": np.int32, "token_type_ids": np.uint8}
    columns = {name: encoded[name] for name in types if name in encoded}
    features = [
        {name: torch.from_numpy(np.array(values, dtype=types[name])) for name, values in zip(columns, row, strict=True)}
        for row in zip(*columns.values(), strict=True)
    ]
    return list(zip(features, encoded.encodings or [None] * len(features), strict=True))


def pad_batch(batch: Sequence[Features], pad_id: int) -> dict[str, Tensor]:
    """Model inputs, padded to the batch's longest text."""
    lengths = torch.tensor([length_of(features) for features in batch])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]

    def padded(name: str, value: int = 0) -> Tensor:
        return pad_sequence([features[name] for features in batch], batch_first=True, padding_value=value)

    if "chunk_vectors" in batch[0]:
        inputs = {"chunk_vectors": padded("chunk_vectors"), "chunk_mask": mask}
    else:
        inputs = {"input_ids": padded("input_ids", pad_id).long(), "attention_mask": mask.long()}
    if "token_type_ids" in batch[0]:
        inputs["token_type_ids"] = padded("token_type_ids").long()
    if "labels" in batch[0]:
        inputs["labels"] = torch.stack([features["labels"] for features in batch])
    return inputs
