"""What the terms of a blend are fitted on: the training texts' tokens, vectors, targets and folds."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from ..encoding.batching import token_batches
from ..encoding.features import Features
from ..encoding.frozen_pass import FrozenPass
from ..encoding.node_packing import TextVectors
from ..encoding.stored_tokens import StoredTokens, in_slices
from ..modeling.length_groups import group_by_length, ungroup
from ..modeling.term_module import Tokens
from ..task import ProblemType, Task
from .folds import Folds
from .hints import MOST_LABELS_FOR_ALL_TERMS, Hints
from .ridge import RidgeTargets

_NODES_PER_PASS = 4096


class Nodes(NamedTuple):
    """The chunks or tokens of some texts, as a graph reads them."""

    vectors: Sequence[Tensor]  # [n, dim] for each text
    sizes: Sequence[Tensor]  # [n] for each text: the tokens in each node

    def batch(self, rows: Collection[int], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """Returns some texts' padded vectors [batch, n, dim], and their sizes and mask [batch, n]."""
        vectors = pad_sequence([self.vectors[row] for row in rows], batch_first=True).to(device)
        sizes = pad_sequence([self.sizes[row] for row in rows], batch_first=True).to(device)
        return vectors.float(), sizes, sizes > 0

    def groups(self, rows: NDArray[Any]) -> list[list[int]]:
        """Returns the positions in rows [texts], in batches of similar length."""
        return group_by_length([len(self.sizes[row]) for row in rows], _NODES_PER_PASS, padding=0.6)


class EncodedTexts(NamedTuple):
    """The stored vectors of some texts, with the pass of the encoder that gave them."""

    frozen: FrozenPass
    vectors: Sequence[TextVectors]

    def nodes(self, rows: Iterable[int]) -> Nodes:
        """Returns the nodes of some of the texts."""
        chosen = [self.vectors[row] for row in rows]
        return Nodes([self.frozen.graph_nodes(text) for text in chosen], [text.sizes for text in chosen])

    def layer_means(self, rows: Iterable[int]) -> dict[int, Tensor]:
        """Returns some texts' mean vectors [rows, dim] in each stored layer."""
        means = torch.stack([self.vectors[row].layer_means() for row in rows], dim=1)
        return dict(zip(self.frozen.layers, means, strict=True))


@dataclass
class TrainingTexts:
    """The training split, in every form that a term may ask for."""

    model: PreTrainedModel  # untrained, on the frozen encoder
    features: StoredTokens
    encoded: EncodedTexts | None  # None where the encoder's layers are not run
    targets: Tensor  # class numbers [rows] or floats [rows, outputs], as the problem type's loss takes them
    folds: Folds
    seed: int
    hints: Hints

    @property
    def outputs(self) -> int:
        return self.model.config.num_labels

    @property
    def problem_type(self) -> ProblemType:
        return Task.of(self.model.config).problem_type

    @property
    def layers(self) -> list[int]:
        """The layers whose mean vectors are stored."""
        return self.encoded.frozen.layers if self.encoded else []

    @property
    def node_layers(self) -> list[int]:
        """The layers in which each node's own vector is stored."""
        return self.encoded.frozen.node_layers if self.encoded else []

    @property
    def allows_only_prototypes(self) -> bool:
        """This is true where the labels are too many for the other terms, or most of them have no example."""
        lacks_examples = self.hints.lacks_examples
        return self.outputs > MOST_LABELS_FOR_ALL_TERMS or 2 * int(lacks_examples.sum()) > len(lacks_examples)

    @cached_property
    def ridge_targets(self) -> RidgeTargets:
        return RidgeTargets(self.targets, self.outputs, self.folds)

    def slices(self) -> Iterator["TextSlice"]:
        """Yields every row of a large set, or one row of each distinct text of a small one, some at a time."""
        wanted = None if self.folds.is_large else self.folds.distinct
        for rows, features in in_slices(self.features, wanted):
            yield TextSlice(self, np.array(rows), features)


@dataclass
class TextSlice:
    """Some training texts. What several terms read of them is worked out once."""

    texts: TrainingTexts
    rows: NDArray[np.int64]
    features: list[Features]

    @cached_property
    def layer_means(self) -> dict[int, Tensor]:
        """The texts' mean vectors [rows, dim] in each stored layer."""
        return self.texts.encoded.layer_means(self.rows) if self.texts.encoded else {}

    @cached_property
    def token_batches(self) -> list[tuple[list[int], Tokens]]:
        """Positions in `rows`, and the tokens of those texts, with each text as one node."""
        return list(token_batches(self.texts.model, self.features))

    def map_tokens(self, compute: Callable[[Tokens], Tensor]) -> Tensor:
        """Returns [rows, dim] in the order of `rows`, where `compute` gives a vector for each text of a batch."""
        vectors = [compute(tokens).cpu() for _, tokens in self.token_batches]
        return ungroup(torch.cat(vectors), [positions for positions, _ in self.token_batches])
