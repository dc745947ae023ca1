"""The back end that runs an encoder in 8-bit integers, with ONNX Runtime."""

import logging
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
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
_CHECKED_LENGTHS = (5, 60, 300)


class Int8Encoder(StandInEncoder):
    """Runs a quantised ONNX graph of the encoder. The real tokens of each sequence must come first.

    Activations take their scale from the whole call, so each sequence gets a call of its own, on one thread. Its
    vectors then depend neither on its batch nor on the number of cores.
    """

    def __init__(self, original: PreTrainedModel, backend: Backend, graph: bytes) -> None:
        super().__init__(original, backend)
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

        def encode(row: int, length: int) -> None:
            inputs = {"embedded": embedded[row, None, :length]}
            if self._takes_types:
                inputs["types"] = types[row, None, :length]
            for layer, output in zip(layers, self._session.run(names, inputs), strict=True):
                layer[row, :length] = output[0]

        lengths = attention_mask.sum(dim=1).clamp(min=1).tolist()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(encode, range(len(input_ids)), lengths))
        return self.output_of(torch.from_numpy(layers).unbind())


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

    def convert(self, encoder: PreTrainedModel, cache: Path) -> Int8Encoder | None:
        folder, name = cache / "encoders", f"{fingerprint(encoder)}-{_CONVERSION_VERSION}"
        for path in folder.glob(f"{name}-*.onnx"):
            graph = path.read_bytes()
            if path.name == _file_name(name, graph):
                return Int8Encoder(encoder, self, graph)

        logger.info(f"Converting the encoder to int8, once. {option('backend', 'torch')} runs it in float32 instead.")
        try:
            graph = _quantised_graph(encoder)
            converted = Int8Encoder(encoder, self, graph)
            _check_agreement(encoder, converted)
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
def _check_agreement(encoder: PreTrainedModel, converted: Int8Encoder) -> None:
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
    if not least >= _LEAST_COSINE:
        raise ValueError(f"its vectors have a cosine of only {least:.3f} to the original's")
