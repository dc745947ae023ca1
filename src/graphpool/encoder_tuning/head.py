"""The head through which the encoder is tuned. It is thrown away afterwards, as the blend fits terms of its own."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel

from ..blending.prototype_fit import EXAMPLES_PER_NAME, Examples
from ..blending.terms.graph import GraphNetwork
from ..modeling.term_module import TermInputs
from ..novelty.whitening import unit_deviations
from ..task import ProblemType

# A text's logits start as about this many times its cosines to the prototypes. That is far less sure than the texts
# allow, so the encoder has to move them apart. At 20, the loss is near zero from the start, and it learns nothing.
_SCALE = 4.0
# A handful of texts are apart after a few steps, and only the oddest of them would steer the rest. At a lower scale,
# every text pulls about as hard until the end.
_SCALE_FOR_A_HANDFUL = 1.0
_HANDFUL = 50


class HeadStart(NamedTuple):
    """Where a head starts, from what the frozen encoder makes of the examples."""

    centre: Tensor  # [dim]
    spread: Tensor  # []: the usual distance of a text's mean vector from the centre
    prototypes: Tensor  # [outputs, dim], of length 1
    bias: Tensor  # [outputs]
    scale: float  # of the logits


def head_start(examples: Examples, names: Tensor | None, problem_type: ProblemType, rows: int) -> HeadStart:
    """Returns the start for some examples, and for any unit vectors [labels, dim] of the labels' names.

    The scale follows from the `rows` of the whole training set, so that all its rounds have the same one.
    """
    centre = examples.vectors.mean(dim=0)
    spread = (examples.vectors - centre).square().sum(dim=1).mean().sqrt()
    if not spread > 0:
        spread = torch.ones(())
    sums = examples.sums(examples.weights()[:, None] * unit_deviations(examples.vectors, centre))
    if names is not None:
        sums += EXAMPLES_PER_NAME * names
    bias = problem_type.initial_bias(examples.targets, examples.outputs, examples.row_weights)
    scale = _SCALE_FOR_A_HANDFUL if rows < _HANDFUL and problem_type.has_exclusive_labels else _SCALE
    return HeadStart(centre, spread, F.normalize(sums, dim=1), bias, scale)


class MeanHead(nn.Module):
    """Compares the mean of a text's nodes with a prototype for each output."""

    centre: Tensor
    spread: Tensor

    def __init__(self, start: HeadStart, model: PreTrainedModel) -> None:
        super().__init__()
        self.register_buffer("centre", start.centre.clone())
        self.register_buffer("spread", start.spread.clone())
        self.prototypes = nn.Parameter(start.prototypes.clone())
        self.bias = nn.Parameter(start.bias.clone())
        self.scale = start.scale

    def forward(self, nodes: Tensor, sizes: Tensor) -> Tensor:
        """Returns the logits [batch, outputs] of nodes [batch, n, dim] and their sizes [batch, n], 0 at padding."""
        shares = F.normalize(sizes, p=1, dim=1)
        means = (shares[:, :, None] * self.standardized(nodes)).sum(dim=1)
        return self.scale * means @ self.prototypes.T + self.bias

    def standardized(self, nodes: Tensor) -> Tensor:
        """Returns nodes [batch, n, dim] in units in which a text's mean has a length of about 1."""
        return (nodes - self.centre) / self.spread


class GraphHead(MeanHead):
    """Adds the logits of the model's graph, which start at zero."""

    def __init__(self, start: HeadStart, model: PreTrainedModel) -> None:
        super().__init__(start, model)
        self.graph = GraphNetwork(model, len(start.centre), bias=torch.zeros_like(start.bias))

    def forward(self, nodes: Tensor, sizes: Tensor) -> Tensor:
        # A graph's layers expect values of about 1.
        scaled = self.standardized(nodes) * nodes.shape[2] ** 0.5
        inputs = TermInputs(scaled, sizes, sizes > 0, means={}, token_sums={})
        return super().forward(nodes, sizes) + self.graph(inputs)


HEADS: dict[str, type[MeanHead]] = {"graph": GraphHead, "mean": MeanHead}
