"""An encoder in 8-bit integers, run by ONNX Runtime."""

import hashlib
import json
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

from ..configuration.errors import GraphpoolError
from ..modeling.encoders import hidden_layers, position_limit, takes_token_types
from ..runtime.messages import first_line, option
from ..runtime.storage import whole_file
from .onnx_graphs import eager_attention, open_session, quantize, trace

logger = logging.getLogger(__name__)


# Part of a converted file's name. A change to the conversion changes scores, so it needs a new one.
_CONVERSION = 1
_LEAST_COSINE = 0.98


def fingerprint(encoder: PreTrainedModel, with_buffers: bool = False) -> str:
    """Stands for a model's weights and its config."""
    unimportant = ("transformers_version", "architectures", "dtype", "id2label", "label2id")
    config = {key: value for key, value in encoder.config.to_dict().items() if key[0] != "_" and key not in unimportant}
    digest = hashlib.sha256(json.dumps(config, sort_keys=True, default=str).encode())
    for tensor in encoder.state_dict().values() if with_buffers else encoder.parameters():
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:32]


class Int8Encoder(nn.Module):
    """Stands in for a transformers encoder, whose real tokens must come first.

    Activations take their scale from the whole call, so each sequence gets a call of its own, on one thread. Its
    vectors then depend neither on its batch nor on the number of cores.
    """

    def __init__(self, original: PreTrainedModel, graph: bytes) -> None:
        super().__init__()
        self.original, self.config, self.device = original, original.config, original.device
        self.get_input_embeddings = original.get_input_embeddings
        self._session = open_session(graph, threads=1)
        self._takes_types = len(self._session.get_inputs()) > 1

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None, **requests: Any
    ) -> BaseModelOutput:
        """All tensors are [batch, length]."""
        names = [output.name for output in self._session.get_outputs()]
        names = names if requests.get("output_hidden_states") else names[-1:]
        embedded = self.get_input_embeddings()(input_ids).detach().numpy()
        types = (torch.zeros_like(input_ids) if token_type_ids is None else token_type_ids).numpy()
        states = np.zeros((len(names), *input_ids.shape, self.config.hidden_size), dtype=np.float32)

        def encode(row: int, length: int) -> None:
            inputs = {"embedded": embedded[row, None, :length], "types": types[row, None, :length]}
            outputs = self._session.run(names, inputs if self._takes_types else {"embedded": inputs["embedded"]})
            for layer, output in zip(states, outputs, strict=True):
                layer[row, :length] = output[0]

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(encode, range(len(input_ids)), attention_mask.sum(dim=1).clamp(min=1).tolist()))
        layers = torch.from_numpy(states).unbind()
        return BaseModelOutput(last_hidden_state=layers[-1], hidden_states=layers if len(layers) > 1 else None)


def load_int8(encoder: PreTrainedModel, cache: Path) -> Int8Encoder | None:
    """Convert the encoder, unless the cache has it. None, after a warning, if it does not convert or agree."""
    folder, name = cache / "encoders", f"{fingerprint(encoder)}-{_CONVERSION}"
    for path in folder.glob(f"{name}-*.onnx"):
        # The name ends with the checksum.
        if path.stem == f"{name}-{zlib.crc32(graph := path.read_bytes())}":
            return Int8Encoder(encoder, graph)
    logger.info(f"Converting the encoder to int8, once. {option('backend', 'torch')} runs it in float32 instead.")
    try:
        graph = _convert(encoder)
        converted = Int8Encoder(encoder, graph)
        cosine = _least_cosine(encoder, converted)
        problem = (
            None if cosine >= _LEAST_COSINE else f"its vectors have a cosine of only {cosine:.3f} to the original's"
        )
    except Exception as error:  # Tracing and ONNX Runtime raise many unrelated types.
        problem = first_line(error)
    if problem:
        logger.warning(f"This encoder does not convert to int8 ({problem}), so it runs in torch, which is slower.")
        return None
    # Without a cache, the next run converts again.
    with suppress(GraphpoolError), whole_file(folder / f"{name}-{zlib.crc32(graph)}.onnx") as partial:
        partial.write_bytes(graph)
    return converted


class _Layers(nn.Module):
    """Leaves the table of embeddings, which may be most of the weights, in torch."""

    def __init__(self, encoder: PreTrainedModel) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, embedded: Tensor, types: Tensor) -> tuple[Tensor, ...]:
        """embedded [1, length, dim], types [1, length] -> each layer's [1, length, dim]."""
        extra = {"token_type_ids": types} if takes_token_types(self.encoder) else {}
        return hidden_layers(self.encoder(inputs_embeds=embedded, output_hidden_states=True, return_dict=True, **extra))


def _convert(encoder: PreTrainedModel) -> bytes:
    ids = torch.ones(1, 20, dtype=torch.long)
    inputs = {"embedded": encoder.get_input_embeddings()(ids).detach(), "types": torch.zeros_like(ids)}
    with eager_attention(encoder.config):
        return quantize(trace(_Layers(encoder), inputs))


@torch.no_grad()
def _least_cosine(encoder: PreTrainedModel, converted: Int8Encoder) -> float:
    """Between the two encoders' mean vectors, over sequences of several lengths."""
    generator, size = torch.Generator().manual_seed(0), encoder.config.vocab_size
    cosines = []
    for length in (5, 60, 300):
        ids = torch.randint(
            size // 16, size // 4, (1, min(length, position_limit(encoder) or length)), generator=generator
        )
        outputs = (one(input_ids=ids, attention_mask=torch.ones_like(ids)) for one in (encoder, converted))
        cosines.append(torch.cosine_similarity(*(output.last_hidden_state.mean(dim=1) for output in outputs)))
    return float(torch.cat(cosines).min())
