"""The term that is the model's own graph: HiPool's over chunks, or VISPool's over tokens."""

from torch import Tensor, nn
from transformers import PreTrainedModel

from ...modeling.blend_head import BlendHead
from ...modeling.term_module import TermInputs
from ..training_texts import TrainingTexts
from .node_term import NodeTerm
from .term import Readout


class GraphNetwork(nn.Module):
    """A new graph of the model's kind, with a linear layer on top."""

    def __init__(self, model: PreTrainedModel, node_size: int, bias: Tensor) -> None:
        super().__init__()
        self.graph = type(model.base_model.pre_classifier)(model.config, node_size)
        self.graph.apply(model._init_weights)
        self.output = nn.Linear(self.graph.out_size, len(bias))
        nn.init.zeros_(self.output.weight)
        self.output.bias = nn.Parameter(bias.clone())

    def forward(self, inputs: TermInputs) -> Tensor:
        """Returns the logits [batch, outputs]."""
        pooled, _ = self.graph(inputs.nodes, inputs.mask)
        return self.output(pooled)


class GraphTerm(NodeTerm):
    """A model keeps its graph even at a weight of zero, as outputs such as `graphs` come from it."""

    name = "graph"
    prior = 0.5
    is_always_kept = True
    network: GraphNetwork

    def build_network(self, texts: TrainingTexts, node_size: int, bias: Tensor) -> GraphNetwork:
        return GraphNetwork(texts.model, node_size, bias)

    def install(self, head: BlendHead) -> Readout:
        assert head.graph is not None
        head.node_scale.load_state_dict(self.node_scale.state_dict())
        head.graph.load_state_dict(self.network.graph.state_dict())
        return Readout("graph", self.network.output.weight, self.network.output.bias)
