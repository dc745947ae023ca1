"""The back end that runs an encoder in 8-bit integers, with ONNX Runtime."""

import logging
import math
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from ...configuration.errors import GraphpoolError
from ...modeling.encoders import hidden_layers, position_limit, takes_token_types
from ...modeling.length_groups import group_by_length
from ...onnx.graphs import eager_attention, open_session, quantize, trace
from ...runtime.messages import first_line, is_disk_full, option
from ...runtime.storage import whole_file
from ..fingerprint import fingerprint
from .backend import Backend, RoundingBackend, StandInEncoder

logger = logging.getLogger(__name__)

# Part of a converted file's name. A change to the conversion changes scores, so it needs a new number.
_CONVERSION_VERSION = 1
_LEAST_COSINE = 0.98
# Random tokens belong to no label, so tuned layers magnify their rounding more than a real text's. Held-out rows score
# such an encoder as it is rounded, and the check only has to catch a broken conversion.
_LEAST_COSINE_WHEN_TUNED = 0.8
_CHECKED_LENGTHS = (5, 60, 300)
# A longer sequence gains less from sharing a call than the separate scales cost.
_LONGEST_PACKED = 24
_FEWEST_PACKED = 3
# More would not fit in a core's own cache.
_TOKENS_PER_PACKED_CALL = 256
# The sequences and their length. Both are odd, so that sequences start anywhere in the processor's vectors.
_CHECKED_PACK = (5, 7)


class _Call(NamedTuple):
    """Some sequences of a batch, which have one length, and the session that runs them."""

    session: Any
    rows: NDArray[np.int64]
    length: int


class Int8Encoder(StandInEncoder):
    """Runs a quantised ONNX graph of the encoder. The real tokens of each sequence must come first.

    Activations take their scale from their own sequence, and each call runs on one thread. A sequence's vectors then
    depend neither on its batch nor on the number of cores. Short sequences of one length share a call.
    """

    def __init__(self, original: PreTrainedModel, backend: Backend, graph: bytes) -> None:
        super().__init__(original, backend)
        self._graph = graph
        self._session = open_session(graph, threads=1)
        self._takes_types = len(self._session.get_inputs()) > 1

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None, **requests: Any
    ) -> BaseModelOutput:
        """Takes the encoder's [batch, length] tensors, and returns its layers in float32."""
        names = [output.name for output in self._session.get_outputs()]
        if not requests.get("output_hidden_states"):
            names = names[-1:]
        embedded = self.get_input_embeddings()(input_ids).detach().numpy()
        types = (torch.zeros_like(input_ids) if token_type_ids is None else token_type_ids).numpy()
        layers = np.zeros((len(names), *input_ids.shape, self.config.hidden_size), dtype=np.float32)

        def encode(call: _Call) -> None:
            part = np.s_[call.rows, : call.length]
            outputs = call.session.run(names, self._inputs(embedded[part], types[part]))
            for layer, output in zip(layers, outputs, strict=True):
                layer[part] = output

        threads = torch.get_num_threads()
        calls = self._calls(attention_mask.sum(dim=1).clamp(min=1).numpy(), threads)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(encode, calls))
        return self.output_of(torch.from_numpy(layers).unbind())

    def _calls(self, lengths: NDArray[np.int64], threads: int) -> list[_Call]:
        """Divides sequences of lengths [batch] among calls, the largest first, so that the threads end together."""
        calls = []
        for length in np.unique(lengths).tolist():
            rows = np.flatnonzero(lengths == length)
            calls_per_thread = math.ceil(len(rows) * length / (threads * _TOKENS_PER_PACKED_CALL))
            count = threads * calls_per_thread
            is_worth_packing = length <= _LONGEST_PACKED and len(rows) >= _FEWEST_PACKED * count
            if is_worth_packing and self._packed_session is not None:
                calls += [_Call(self._packed_session, some, length) for some in np.array_split(rows, count)]
            else:
                calls += [_Call(self._session, one, length) for one in rows[:, None]]
        return sorted(calls, key=lambda call: -len(call.rows) * call.length)

    @cached_property
    def _packed_session(self) -> Any:
        """A session for many sequences of one length, or None unless it gives each exactly what it gets alone."""
        # Importing onnx and rewriting the graph take a while, which a few texts should not wait for.
        from ...onnx.packing import with_scale_for_each_sequence

        random = np.random.default_rng(0)
        ids = torch.from_numpy(random.integers(self.config.vocab_size, size=_CHECKED_PACK))
        embedded = self.get_input_embeddings()(ids).detach().numpy()
        types = np.zeros(_CHECKED_PACK, np.int64)
        alone = [self._session.run(None, self._inputs(embedded[[row]], types[[row]])) for row in range(len(ids))]
        try:
            session = open_session(with_scale_for_each_sequence(self._graph), threads=1)
            packed = session.run(None, self._inputs(embedded, types))
        except Exception:  # ONNX Runtime raises many unrelated types for a graph that takes only one sequence.
            return None
        return session if np.array_equal(packed, np.concatenate(alone, axis=1)) else None

    def _inputs(self, embedded: NDArray[np.float32], types: NDArray[np.int64]) -> dict[str, NDArray[Any]]:
        """Names embedded [sequences, length, dim] and types [sequences, length], or leaves out what is not read."""
        if self._takes_types:
            return {"embedded": embedded, "types": types}
        return {"embedded": embedded}


class Int8Backend(RoundingBackend):
    """Runs only on a CPU, and is the default there."""

    name = "int8"
    supported_models = f"{RoundingBackend.supported_models} on a CPU"
    # A batch that all cores share would leave some of them idle at its end.
    runs_one_batch_per_core = True

    def supports(self, model: PreTrainedModel) -> bool:
        return super().supports(model) and model.device.type == "cpu"

    def is_default_on(self, device: torch.device) -> bool:
        return device.type == "cpu"

    def group(self, lengths: list[int], positions: int) -> list[list[int]]:
        # The encoder skips padding, so a few larger batches cost less than many exact ones.
        return group_by_length(lengths, positions, padding=0.5)

    def convert(self, encoder: PreTrainedModel, cache: Path, is_tuned_for_it: bool = False) -> Int8Encoder | None:
        folder, name = cache / "encoders", f"{fingerprint(encoder)}-{_CONVERSION_VERSION}"
        for path in folder.glob(f"{name}-*.onnx"):
            graph = path.read_bytes()
            if path.name == _file_name(name, graph):
                return Int8Encoder(encoder, self, graph)

        logger.info(f"Converting the encoder to int8, once. {option('backend', 'torch')} runs it in float32 instead.")
        try:
            graph = _quantised_graph(encoder)
            converted = Int8Encoder(encoder, self, graph)
            _check_agreement(encoder, converted, _LEAST_COSINE_WHEN_TUNED if is_tuned_for_it else _LEAST_COSINE)
        except Exception as error:  # Tracing and ONNX Runtime raise many unrelated types.
            if is_disk_full(error):
                raise
            logger.warning(
                f"This encoder does not convert to int8 ({first_line(error)}), so it runs in torch, which is slower."
            )
            return None
        # Where the cache cannot be written, the next run converts again.
        with suppress(GraphpoolError), whole_file(folder / _file_name(name, graph)) as partial:
            partial.write_bytes(graph)
        return converted


def _file_name(name: str, graph: bytes) -> str:
    """Returns a name that ends with the graph's checksum, so that a damaged file shows."""
    return f"{name}-{zlib.crc32(graph)}.onnx"


class _Layers(nn.Module):
    """The encoder without its table of embeddings, which may be most of the weights and stays in torch."""

    def __init__(self, encoder: PreTrainedModel) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, embedded: Tensor, types: Tensor) -> tuple[Tensor, ...]:
        """Maps embedded [1, length, dim] and types [1, length] to each layer's output [1, length, dim]."""
        extra = {"token_type_ids": types} if takes_token_types(self.encoder) else {}
        return hidden_layers(self.encoder(inputs_embeds=embedded, output_hidden_states=True, return_dict=True, **extra))


def _quantised_graph(encoder: PreTrainedModel) -> bytes:
    ids = torch.ones(1, 20, dtype=torch.long)
    inputs = {"embedded": encoder.get_input_embeddings()(ids).detach(), "types": torch.zeros_like(ids)}
    with eager_attention(encoder.config):
        return quantize(trace(_Layers(encoder), inputs))


@torch.no_grad()
def _check_agreement(encoder: PreTrainedModel, converted: Int8Encoder, least_cosine: float) -> None:
    """Raises a ValueError unless the two encoders' mean vectors are close, on sequences of several lengths."""
    generator, vocabulary = torch.Generator().manual_seed(0), encoder.config.vocab_size
    cosines = []
    for wanted_length in _CHECKED_LENGTHS:
        length = min(wanted_length, position_limit(encoder) or wanted_length)
        ids = torch.randint(vocabulary // 16, vocabulary // 4, (1, length), generator=generator)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        exact = encoder(**inputs).last_hidden_state.mean(dim=1)
        rounded = converted(**inputs).last_hidden_state.mean(dim=1)
        cosines.append(torch.cosine_similarity(exact, rounded))
    least = float(torch.cat(cosines).min())
    if not least >= least_cosine:
        raise ValueError(f"its vectors have a cosine of only {least:.3f} to the original's")
