"""Holds the VISPool family, which reads sentences and pairs."""

from typing import Any

from torch import Tensor
from transformers import PreTrainedModel

from ..configuration.configuration_vispool import VISPoolConfig
from ..modeling.modeling_vispool import VISPoolForSequenceClassification, VISPoolModel
from ..modeling.readouts import read_out
from ..onnx.traced_parts import TokenReader
from .family import Between, GraphFamily, OneOf, SearchSpace

# This is the VISPool paper's Table 4.
_SEARCH_SPACE: SearchSpace = {
    "learning_rate": Between(1e-5, 1e-4),
    "criterion": OneOf(["natural", "horizontal"]),
    "penetrable_limit": OneOf([0, 1, 2, 3, 4, 5]),
    "head_learning_rate": Between(1e-5, 1e-2),
    "graph_dropout": Between(0.1, 0.5),
    "graph_hidden_size": OneOf([128, 512]),
    "readout": OneOf(["cls", "mean", "max"]),
}


class VISPool(GraphFamily):
    """The nodes of VISPool's graph are the tokens of a text."""

    name = "vispool"
    title = "VISPool"
    config_class = VISPoolConfig
    base_class = VISPoolModel
    classifier_class = VISPoolForSequenceClassification
    traced_reader = TokenReader
    search_space = _SEARCH_SPACE

    def text_vectors(self, model: PreTrainedModel, inputs: dict[str, Tensor], output: Any) -> Tensor:
        return read_out(output.last_hidden_state, inputs["attention_mask"].bool(), "mean")
