"""Chunk vectors of a frozen encoder, computed once and kept on disk."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from tqdm import tqdm
from transformers import PreTrainedModel

from ..runtime.processes import process_group
from ..runtime.progress import progress_bar
from ..runtime.storage import whole_file
from .batching import length_batches
from .features import Features, length_of

# Small enough that a stopped run loses a minute or two of encoding.
_TOKENS_PER_FILE = 100_000
_CHUNK_FIELDS = ("chunk_length", "chunk_stride", "chunk_prefix_ids", "chunk_suffix_ids", "chunk_pooling")


class ChunkCache:
    """A file is named by a hash of the encoder, its precision, the chunks and the texts, so runs may share a folder."""

    def __init__(self, folder: Path, model: PreTrainedModel, autocast_dtype: torch.dtype | None = None) -> None:
        self._folder, self._model, self._autocast_dtype = folder, model, autocast_dtype
        config = model.config
        encoder = {key: value for key, value in config.text_config.to_dict().items() if not key.startswith("_")}
        described = [encoder, [getattr(config, name) for name in _CHUNK_FIELDS], autocast_dtype]
        self._identity = hashlib.sha256(json.dumps(described, sort_keys=True, default=str).encode())
        for parameter in model.base_model.encoder.parameters():
            self._identity.update(parameter.detach().cpu().contiguous().view(torch.uint8).numpy())

    def vectors(self, features: Sequence[Features], description: str) -> tuple[list[Features], float]:
        """Each text's chunk vectors, and the seconds that encoding them took, now or in an earlier run."""
        group = process_group()
        parts = list(_parts(features))
        own = parts[group.process_index :: group.num_processes]
        with progress_bar(description, sum(map(len, own)), "texts") as bar:
            loaded = {id(part): self._load_or_encode(part, bar) for part in own}
            group.wait_for_everyone()
            # Machines that share no disk encode the other parts too.
            results = [loaded.get(id(part)) or self._load_or_encode(part, bar) for part in parts]
        return [one for vectors, _ in results for one in vectors], sum(seconds for _, seconds in results)

    def _load_or_encode(self, part: Sequence[Features], bar: tqdm) -> tuple[list[Features], float]:
        identity = self._identity.copy()
        for features in part:
            for tensor in features.values():
                identity.update(len(tensor).to_bytes(8) + tensor.numpy().tobytes())
        name, limit = identity.hexdigest()[:32], self._model.config.max_chunks
        whole = self._folder / f"{name}.safetensors"
        path = whole if limit is None else self._folder / f"{name}-first-{limit}.safetensors"
        # The vectors of whole texts serve any limit.
        if found := _read(path, limit) or _read(whole, limit):
            vectors, seconds = found
            bar.update(len(part))
        else:
            vectors, seconds = self._encode(part, bar)
            tensors = {"vectors": torch.cat(vectors), "counts": torch.tensor([len(one) for one in vectors])}
            with whole_file(path) as partial:
                partial.write_bytes(save(tensors, metadata={"seconds": str(seconds)}))
        return [{"chunk_vectors": one} for one in vectors], seconds

    @torch.no_grad()
    def _encode(self, part: Sequence[Features], bar: tqdm) -> tuple[tuple[torch.Tensor, ...], float]:
        started = time.perf_counter()
        model = self._model.eval().to(process_group().device)
        vectors: dict[int, torch.Tensor] = {}
        for rows, inputs in length_batches(model, part):
            with torch.autocast(model.device.type, self._autocast_dtype, enabled=self._autocast_dtype is not None):
                padded, mask = (tensor.cpu() for tensor in model.base_model.encode_chunks(**inputs))
            vectors |= {row: padded[index, mask[index]].float() for index, row in enumerate(rows)}
            bar.update(len(rows))
        return tuple(vectors[row] for row in range(len(part))), time.perf_counter() - started


def _read(path: Path, limit: int | None) -> tuple[tuple[torch.Tensor, ...], float] | None:
    """Each text's first `limit` vectors, and their share of the encoding time. None for a missing or damaged file."""
    try:
        with safe_open(path, framework="pt") as file:
            stored, counts = file.get_tensor("vectors").clone(), file.get_tensor("counts").tolist()
            seconds = float(file.metadata()["seconds"])
    except (OSError, SafetensorError):
        return None
    vectors = tuple(one[:limit] for one in stored.split(counts))
    return vectors, seconds * sum(map(len, vectors)) / len(stored)


def _parts(features: Sequence[Features]) -> Iterator[Sequence[Features]]:
    start = tokens = 0
    for end, one in enumerate(features, start=1):
        tokens += length_of(one)
        if tokens >= _TOKENS_PER_FILE or end == len(features):
            yield features[start:end]
            start, tokens = end, 0
