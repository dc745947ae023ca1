"""Holds the HiPool family, which reads documents of any length in chunks."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.tokenization_utils_base import VERY_LARGE_INTEGER

from ..configuration.configuration_hipool import HiPoolConfig
from ..modeling.modeling_hipool import HiPoolForSequenceClassification, HiPoolModel
from ..modeling.readouts import read_out
from ..onnx.traced_parts import ChunkReader
from .family import LEARNING_RATES, Between, GraphFamily, OneOf, SearchSpace

_SEARCH_SPACE: SearchSpace = {
    **LEARNING_RATES,
    "weight_decay": Between(0.0, 0.1),
    "graph_dropout": Between(0.0, 0.5),
    "graph_hidden_size": OneOf([64, 128, 256]),
    "num_graph_layers": OneOf([1, 2, 3]),
    "readout": OneOf(["sum", "mean", "max", "pna"]),
}


class HiPool(GraphFamily):
    """The nodes of HiPool's graph are the chunks of a text."""

    name = "hipool"
    title = "HiPool"
    config_class = HiPoolConfig
    base_class = HiPoolModel
    classifier_class = HiPoolForSequenceClassification
    reads_in_chunks = True
    span_kinds = ("sentences", "chunks")
    traced_reader = ChunkReader
    search_space = _SEARCH_SPACE
    chunking_fields = ("chunk_length", "chunk_overlap", "max_chunks")
    encoder_bound_fields = ("chunk_length",)

    def unused_fields(self, graph: Mapping[str, Any]) -> dict[str, str]:
        hierarchy = graph.get("hierarchy", HiPoolConfig.hierarchy)
        unused = {}
        if hierarchy != "hipool":
            for name in ("pool_stride", "cross_attention"):
                unused[name] = f"the hierarchy {hierarchy!r} makes no clusters"
        if hierarchy == "none":
            for name in ("num_graph_layers", "graph_hidden_size", "graph_dropout", "layer_norm"):
                unused[name] = "the hierarchy 'none' has no layers"
        return unused

    def token_limit(self, config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> int:
        if config.max_chunks is None:
            return VERY_LARGE_INTEGER
        return config.chunk_length + (config.max_chunks - 1) * config.chunk_stride

    def text_vectors(self, model: PreTrainedModel, inputs: dict[str, Tensor], output: Any) -> Tensor:
        nodes = output.last_hidden_state
        shape = model.config.blend_shape
        if shape is None or not shape.layers:
            return read_out(nodes, output.chunk_mask, "mean")
        # A blend knows the size of each chunk, so a short last one counts for less.
        layout = model.base_model.pre_classifier.layout
        sizes = layout.sizes(nodes).float()[:, :, None]
        return (sizes * layout.layer(nodes, shape.layers[-1])).sum(dim=1) / sizes.sum(dim=1).clamp(min=1)
