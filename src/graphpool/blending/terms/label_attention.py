"""The term in which each label attends to the chunks or tokens that speak for it."""

from torch import Tensor, nn

from ...configuration.configuration_graphpool import BlendShape
from ...modeling.blend_head import BlendHead
from ...modeling.label_attention import LabelAttention
from ...modeling.term_module import TermInputs
from ..training_texts import TrainingTexts
from .node_term import NodeTerm
from .term import Readout


class AttentionNetwork(nn.Module):
    """Label attention with a bias, which in a saved model is the classifier's."""

    def __init__(self, node_size: int, bias: Tensor) -> None:
        super().__init__()
        self.attention = LabelAttention(node_size, labels=len(bias))
        self.bias = nn.Parameter(bias.clone())

    def forward(self, inputs: TermInputs) -> Tensor:
        """Returns the logits [batch, outputs]."""
        return self.attention(inputs) + self.bias


class LabelAttentionTerm(NodeTerm):
    """It finds a label that rests on one passage of a long text, which a mean would drown."""

    name = "label attention"
    prior = 0.5
    network: AttentionNetwork

    def build_network(self, texts: TrainingTexts, node_size: int, bias: Tensor) -> AttentionNetwork:
        return AttentionNetwork(node_size, bias)

    def add_to_shape(self, shape: BlendShape) -> None:
        super().add_to_shape(shape)
        shape.attention = True

    def install(self, head: BlendHead) -> Readout:
        head.get_submodule(LabelAttention.name).load_state_dict(self.network.attention.state_dict())
        return Readout.identity(LabelAttention.name, head.shape.outputs, self.network.bias)
