"""One pass of a frozen encoder over some texts, for every head that is then trained on its vectors."""

import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData, examples_of
from ..families import encoder_of
from ..modeling.encoders import hidden_layers
from ..runtime.processes import is_launched, process_group
from ..runtime.progress import TextProgress
from .backends import TORCH, Backend
from .batching import map_batches
from .features import Features, Featurizer, digest, length_of, text_key
from .fingerprint import fingerprint
from .node_packing import TextVectors, packing_for
from .stored_tokens import LazySequence, StoredTokens, in_slices
from .vector_store import Entry, VectorStore

logger = logging.getLogger(__name__)

# The fields of a config that change a chunk's vector.
_CHUNK_FIELDS = ("chunk_length", "chunk_stride", "chunk_prefix_ids", "chunk_suffix_ids", "chunk_pooling")
_LARGEST_HALF = torch.finfo(torch.float16).max
_BYTES_PER_VALUE = 2
# A location in the store is a segment, an offset and this: the array's length in bytes, or 0 while it is missing.
_LENGTH = 2


class FrozenPass:
    """Gives each text's vectors, and encodes only the texts that the store lacks.

    `deeper` is a pass over the same encoder with more layers. What that has stored of a text is not computed again.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        cache: Path,
        backend: Backend = TORCH,
        autocast: torch.dtype | None = None,
        deeper: "FrozenPass | None" = None,
    ) -> None:
        self._model = model.eval()
        self._config = model.config
        self._max_chunks: int | None = getattr(model.config, "max_chunks", None)
        self._autocast = autocast
        self._runner = backend.wrap(model, cache)
        self.backend = TORCH if self._runner is model else backend

        with self._autocasting():
            depth = _layer_count(encoder_of(self._runner))
        # Every second layer down from the last is stored. An encoder without layers has only its embeddings.
        self.layers = sorted(range(depth, 0, -2)) if depth else [0]
        # A graph reads the last of those, and the one nearest to two thirds of the way up.
        middle = min(self.layers, key=lambda layer: abs(layer - 2 * depth / 3))
        self.node_layers = sorted({middle, depth})
        self._packing = packing_for(model.config, self.layers, self.node_layers)
        self._store = VectorStore(cache, self._store_name())
        self._deeper = deeper if deeper is not None and deeper.backend is self.backend else None

    @property
    def encoder(self) -> nn.Module:
        """The model's encoder, or what stands in for it on the back end."""
        return encoder_of(self._runner)

    def read_without_storing(self, features: Sequence[Features]) -> None:
        """Runs the encoder on some texts and keeps nothing, so that a caller can time it."""
        list(map_batches(self._encode, self._runner, features))

    def share_out(
        self, data: LabelledData, tokenizer: PreTrainedTokenizerBase, unlabelled: pa.Table | None = None
    ) -> None:
        """Has each of several processes encode its share of the texts. What another's disk holds is encoded again."""
        if not is_launched():
            return
        group = process_group()
        for split in data.splits:
            examples = data.examples(split, group.num_processes, group.process_index)
            self._locate(StoredTokens(Featurizer(tokenizer, self._config), examples), f"{split} texts")
        if unlabelled is not None:
            examples = examples_of(unlabelled, group.num_processes, group.process_index)
            features = StoredTokens(Featurizer(tokenizer, self._config), examples)
            self._locate(features, "unlabelled texts", keeps_mean_only=True)
        group.wait_for_everyone()
        self._store.refresh()

    def __call__(self, features: Sequence[Features], subject: str) -> tuple[Sequence[TextVectors], float]:
        """Returns each text's vectors, and the seconds that encoding them took, now or in an earlier run."""
        locations, seconds = self._locate(features, subject)
        self._store.trim()
        hidden_size = self._config.text_config.hidden_size

        def vectors(row: int) -> TextVectors:
            return self._unpack(self._store.read(locations[row].tolist()), features[row])

        if self._max_chunks:
            # The store may hold a whole text, of which this model would have encoded only the start.
            used_bytes = _BYTES_PER_VALUE * self._max_chunks * len(self.layers) * hidden_size
            seconds = seconds * (used_bytes / locations[:, _LENGTH]).clip(max=1)
        return LazySequence(len(features), vectors), float(seconds.sum())

    def last_layer_means(self, features: Sequence[Features], subject: str) -> Tensor:
        """Returns each text's mean vector [texts, dim] in the last layer. The store keeps nothing else of them."""
        locations, _ = self._locate(features, subject, keeps_mean_only=True)
        means = np.empty((len(features), self._config.text_config.hidden_size), np.float32)
        for row, location in enumerate(locations.tolist()):
            means[row] = self._store.read(location)
        self._store.trim()
        return torch.from_numpy(means)

    def graph_nodes(self, text: TextVectors) -> Tensor:
        """Returns the nodes [n, node layers * dim] that a blend's graph reads."""
        return self._packing.graph_nodes(text)

    def _unpack(self, array: NDArray[Any], features: Features) -> TextVectors:
        rows = torch.from_numpy(array).view(-1, self._config.text_config.hidden_size)
        return self._packing.unpack(rows, length_of(features))

    def _autocasting(self) -> AbstractContextManager[Any]:
        return torch.autocast(self._model.device.type, self._autocast, enabled=self._autocast is not None)

    def _store_name(self) -> str:
        """Returns a digest of all that changes the vectors. Caches of earlier runs depend on how it is made."""
        encoder = fingerprint(encoder_of(self._model))
        chunking = [getattr(self._config, name, None) for name in _CHUNK_FIELDS]
        described = [encoder, chunking, self.layers, self.backend.name, self._model.device.type, self._autocast]
        return hashlib.sha256(repr(described).encode()).hexdigest()[:32]

    def _stored_key(self, key: bytes) -> bytes:
        if self._max_chunks is None:
            return key
        return digest(key + self._max_chunks.to_bytes(8))

    def _find(self, key: bytes) -> Entry | None:
        # The vectors of a whole text serve any max_chunks.
        return self._store.get(key) or self._store.get(self._stored_key(key)) or self._copy_from_deeper(key)

    def _copy_from_deeper(self, key: bytes) -> Entry | None:
        """Stores and returns a text's vectors, if they are among those that the deeper pass has stored."""
        entry = None if self._deeper is None else self._deeper._find(key)
        if self._deeper is None or entry is None:
            return None
        rows = entry.values.reshape(-1, self._config.text_config.hidden_size)
        lower = self._packing.from_deeper(rows, len(self._deeper.layers))
        if lower is None:
            return None
        self._store.put(self._stored_key(key), Entry(lower.flatten(), entry.seconds))
        return self._store.get(self._stored_key(key))

    def _mean_key(self, features: Features) -> bytes:
        return digest(self._stored_key(text_key(features)) + b"mean")

    def _locate(
        self, features: Sequence[Features], subject: str, keeps_mean_only: bool = False
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns where each text's vectors are [texts, 3], and the seconds [texts] that they took, 0 for a copy."""
        keys = np.fromiter(map(self._mean_key if keeps_mean_only else text_key, features), "V16", len(features))
        _, distinct, copy_of = np.unique(keys, return_index=True, return_inverse=True)
        locations = np.zeros((len(keys), 3), np.int64)
        seconds = np.zeros(len(keys))

        def look_up(rows: NDArray[Any]) -> NDArray[Any]:
            """Notes the rows that the store has, and returns the others."""
            for row in rows:
                entry = self._find(keys[row].tobytes())
                if entry is not None:
                    locations[row] = entry.location
                    seconds[row] = entry.seconds
            return rows[locations[rows, _LENGTH] == 0]

        missing = look_up(np.sort(distinct))
        if len(missing):
            message = f"Encoding {len(missing):,} {subject}."
            if len(missing) < len(distinct):
                message += f" {len(distinct) - len(missing):,} are in the cache."
            logger.info(message)
            self._encode_into_store(features, missing, keys, keeps_mean_only)
            if len(look_up(missing)):
                raise GraphpoolError("The cache folder lost vectors while they were being written. Try again.")
        return locations[distinct[copy_of]], seconds

    def _encode_into_store(
        self, features: Sequence[Features], rows: NDArray[Any], keys: NDArray[Any], keeps_mean_only: bool
    ) -> None:
        """Encodes some rows, and stores each batch as it comes, so that a stopped run loses little."""
        with TextProgress("Encoding", len(rows)) as progress:
            for slice_rows, slice_features in in_slices(features, rows):
                started = time.perf_counter()
                for positions, arrays in map_batches(self._encode, self._runner, slice_features):
                    now = time.perf_counter()
                    seconds_each = (now - started) / len(positions)
                    started = now
                    for position, array in zip(positions, arrays, strict=True):
                        key = self._stored_key(keys[slice_rows[position]].tobytes())
                        kept = array
                        if keeps_mean_only:
                            kept = self._unpack(array, slice_features[position]).layer_means()[-1].half().numpy()
                        self._store.put(key, Entry(kept, seconds_each))
                    tokens = sum(length_of(slice_features[position]) for position in positions)
                    progress.advance(len(positions), tokens)

    def _encode(self, runner: PreTrainedModel, inputs: dict[str, Tensor]) -> list[NDArray[np.float16]]:
        """Returns the flat array to store for each text of a batch."""
        with self._autocasting():
            padded, mask = runner.base_model.read_layers(self.layers, **inputs)
        arrays = []
        for nodes, is_real in zip(padded.float().cpu(), mask.cpu(), strict=True):
            rows = self._packing.pack(nodes[is_real].unflatten(1, (len(self.layers), -1)))
            arrays.append(rows.clamp(-_LARGEST_HALF, _LARGEST_HALF).half().flatten().numpy())
        return arrays


@torch.no_grad()
def _layer_count(encoder: PreTrainedModel) -> int:
    """Returns an encoder's layers by running it, as configs name and count them in many ways."""
    ids = torch.zeros(1, 4, dtype=torch.long, device=encoder.device)
    output = encoder(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True)
    return len(hidden_layers(output)) - 1
