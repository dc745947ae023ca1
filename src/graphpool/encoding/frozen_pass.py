"""One pass of a frozen encoder over some texts, for every head that is then trained on its vectors."""

import hashlib
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData
from ..families import encoder_of
from ..modeling.encoders import hidden_layers
from ..runtime.processes import is_launched, process_group
from ..runtime.progress import TextProgress
from .backends import TORCH, Backend
from .batching import map_batches
from .features import Features, Featurizer, digest, length_of, text_key
from .fingerprint import fingerprint
from .stored_tokens import Computed, StoredTokens, in_slices
from .vector_store import Entry, VectorStore

logger = logging.getLogger(__name__)


_CHUNK_FIELDS = ("chunk_length", "chunk_stride", "chunk_prefix_ids", "chunk_suffix_ids", "chunk_pooling")
_LARGEST_HALF = torch.finfo(torch.float16).max


class TextVectors(NamedTuple):
    """Float16 views of the store, apart from the sizes."""

    nodes: Tensor  # [n, layers, dim]: chunks in every layer that is read, or tokens in the node layers
    sizes: Tensor  # [n]: the tokens in each node
    means: Tensor | None  # [layers, dim]; None where they follow from the nodes

    def layer_means(self) -> Tensor:
        """[layers, dim] in float32."""
        if self.means is not None:
            return self.means.float()
        return torch.tensordot(self.sizes / self.sizes.sum(), self.nodes.float(), dims=1)


class FrozenPass:
    """Gives each text's vectors, and encodes only the texts that the store lacks."""

    def __init__(
        self, model: PreTrainedModel, cache: Path, backend: Backend = TORCH, autocast: torch.dtype | None = None
    ) -> None:
        self._model, self._config, self._autocast = model, model.config, autocast
        self._has_chunks = model.config.model_type == "hipool"
        encoder = encoder_of(model.eval())
        self._runner = backend.wrap(model, cache)
        with torch.autocast(model.device.type, autocast, enabled=autocast is not None):
            depth = layer_count(encoder_of(self._runner))
        # Every second layer down from the last, and the one of those that lies nearest to two thirds of the way up.
        self.layers = list(range(depth, 0, -2))[::-1] or [0]
        self.node_layers = sorted({min(self.layers, key=lambda layer: abs(layer - 2 * depth / 3)), depth})
        self.backend = TORCH if self._runner is model else backend
        reading = [getattr(self._config, name, None) for name in _CHUNK_FIELDS]
        described = [fingerprint(encoder), reading, self.layers, self.backend.name, model.device.type, autocast]
        self._store = VectorStore(cache, hashlib.sha256(repr(described).encode()).hexdigest()[:32])

    def share_out(self, data: LabelledData, tokenizer: PreTrainedTokenizerBase) -> None:
        """Of several processes, each tokenizes and encodes its share. What another's disk holds is encoded again."""
        if is_launched():
            group = process_group()
            for split in data.splits:
                examples = data.examples(split, group.num_processes, group.process_index)
                self._locate(StoredTokens(Featurizer(tokenizer, self._config), examples), f"{split} texts")
            group.wait_for_everyone()
            self._store.refresh()

    def __call__(self, features: Sequence[Features], subject: str) -> tuple[Sequence[TextVectors], float]:
        """Each text's vectors, and the seconds that encoding them took, now or in an earlier run."""
        locations, seconds = self._locate(features, subject)
        self._store.trim()

        def vectors(row: int) -> TextVectors:
            return self._unpack(torch.from_numpy(self._store.read(locations[row].tolist())), length_of(features[row]))

        if most := getattr(self._config, "max_chunks", None):
            used = 2 * most * len(self.layers) * self._config.text_config.hidden_size
            seconds = seconds * (used / locations[:, 2]).clip(max=1)
        return Computed(len(features), vectors), float(seconds.sum())

    def _stored_key(self, key: bytes) -> bytes:
        limit = getattr(self._config, "max_chunks", None)
        return key if limit is None else digest(key + limit.to_bytes(8))

    def _find(self, key: bytes) -> Entry | None:
        # The vectors of a whole text serve any max_chunks.
        return self._store.get(key) or self._store.get(self._stored_key(key))

    def _locate(self, features: Sequence[Features], subject: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """Where each text's vectors are [texts, 3], and the seconds [texts] that they took, which are 0 for a copy."""
        keys = np.fromiter(map(text_key, features), "V16", len(features))
        _, distinct, copy_of = np.unique(keys, return_index=True, return_inverse=True)
        locations, seconds = np.zeros((len(keys), 3), np.int64), np.zeros(len(keys))

        def still_missing(rows: NDArray[Any]) -> NDArray[Any]:
            for row in rows:
                if entry := self._find(keys[row].tobytes()):
                    locations[row], seconds[row] = entry.location, entry.seconds
            return rows[locations[rows, 2] == 0]

        if len(missing := still_missing(np.sort(distinct))):
            found = len(distinct) - len(missing)
            logger.info(f"Encoding {len(missing):,} {subject}." + f" {found:,} are in the cache." * bool(found))
            with TextProgress("Encoding", len(missing)) as progress:
                for numbers, some in in_slices(features, missing):
                    started = time.perf_counter()
                    for rows, arrays in map_batches(self._encode, self._runner, some):
                        now = time.perf_counter()
                        for row, array in zip(rows, arrays, strict=True):
                            key = self._stored_key(keys[numbers[row]].tobytes())
                            self._store.put(key, Entry(array, (now - started) / len(rows)))
                        started = now
                        progress.advance(len(rows), sum(length_of(some[row]) for row in rows))
            if len(still_missing(missing)):
                raise GraphpoolError("The cache folder lost vectors while they were being written. Try again.")
        return locations[distinct[copy_of]], seconds

    def _encode(self, runner: PreTrainedModel, inputs: dict[str, Tensor]) -> list[NDArray[np.float16]]:
        with torch.autocast(self._model.device.type, self._autocast, enabled=self._autocast is not None):
            padded, mask = runner.base_model.read_layers(self.layers, **inputs)
        arrays = []
        for nodes, real in zip(padded.float().cpu(), mask.cpu(), strict=True):
            nodes = nodes[real].unflatten(1, (len(self.layers), -1))
            if not self._has_chunks:
                upper = nodes[:, [self.layers.index(layer) for layer in self.node_layers]]
                nodes = torch.cat([nodes.mean(dim=0), upper.flatten(0, 1)])
            arrays.append(nodes.clamp(-_LARGEST_HALF, _LARGEST_HALF).half().flatten().numpy())
        return arrays

    def _unpack(self, values: Tensor, length: int) -> TextVectors:
        rows, layers = values.view(-1, self._config.text_config.hidden_size), len(self.layers)
        if not self._has_chunks:
            return TextVectors(rows[layers:].unflatten(0, (length, -1)), torch.ones(length), rows[:layers])
        config = self._config
        nodes, special = (
            rows.unflatten(0, (-1, layers))[: config.max_chunks],
            config.chunk_length - config.chunk_capacity,
        )
        remaining = length - torch.arange(len(nodes)) * config.chunk_stride
        return TextVectors(nodes, remaining.clamp(max(special, 1), config.chunk_length).float(), None)

    def upper_nodes(self, text: TextVectors) -> Tensor:
        """[n, dim]: the nodes of a blend's graph."""
        upper = [self.layers.index(layer) for layer in self.node_layers]
        return (text.nodes[:, upper] if self._has_chunks else text.nodes).flatten(1)


@torch.no_grad()
def layer_count(encoder: PreTrainedModel) -> int:
    ids = torch.zeros(1, 4, dtype=torch.long, device=encoder.device)
    return len(hidden_layers(encoder(input_ids=ids, attention_mask=ids + 1, output_hidden_states=True))) - 1
