"""What every term of a blend has to provide."""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from ...configuration.configuration_graphpool import BlendShape
from ...modeling.blend_head import BlendHead
from ..training_texts import TextSlice, TrainingTexts


class Readout(NamedTuple):
    """Says how a term's outputs follow from some columns x of a model's head, as x @ weight.T + bias."""

    module: str  # the name of the module, or of the sum over tokens, that gives the columns
    weight: Tensor  # [outputs, columns]
    bias: Tensor | float = 0.0  # [outputs]
    part: slice = slice(None)  # which of the module's columns are this term's

    @classmethod
    def identity(cls, module: str, outputs: int, bias: Tensor | float = 0.0) -> "Readout":
        """Returns the readout of a module that gives one column for each output."""
        return cls(module, torch.eye(outputs), bias)


class Term(ABC):
    """One of the predictors that a blend weighs."""

    name: str  # as `train` and the card show it
    prior: float  # its weight beside the other terms' until the data says otherwise
    is_cheap: bool = False  # if true, it needs no layer of the encoder, and has a `fast_readout`
    is_always_kept: bool = False  # if false, a model leaves it out when it gets no weight
    needs_examples: bool = True  # if false, it can learn a label from its name, and takes any number of labels
    epochs: int = 0  # its passes over the training texts, if it takes gradient steps
    held_out: Tensor  # float64 [scored rows, outputs], each from a fit that did not see the row; set by fitting

    @classmethod
    @abstractmethod
    def for_texts(cls, texts: TrainingTexts) -> list[Self]:
        """Returns the unfitted terms of this kind that the texts allow, which may be none."""

    @staticmethod
    @abstractmethod
    def fit_together(terms: list[Any], texts: TrainingTexts) -> None:
        """Fits all the terms that share this function, so that they can share one pass over the texts."""

    @abstractmethod
    def add_to_shape(self, shape: BlendShape) -> None:
        """Makes room for the fitted term in the shape of a model that is about to be built."""

    @abstractmethod
    def install(self, head: BlendHead) -> Readout:
        """Puts the fitted weights into a model's head, and returns how the classifier gets the term's outputs."""

    def with_held_out(self, held_out: Tensor) -> Self:
        """Returns a copy of the fitted term that has other out-of-fold outputs [scored rows, outputs]."""
        twin = copy.copy(self)
        twin.held_out = held_out
        return twin

    def fast_readout(self) -> Readout:
        """Returns how a cheap term's outputs follow from the sums over a text's tokens."""
        raise NotImplementedError


class SlicedTerm(Term):
    """A term that sees each training text once, a slice of texts at a time, and is then solved."""

    @abstractmethod
    def add(self, texts: TextSlice) -> None:
        """Takes what the term needs of the next texts."""

    @abstractmethod
    def solve(self) -> None:
        """Fits the term on all that was added, and sets `held_out`."""

    @staticmethod
    def fit_together(terms: list["SlicedTerm"], texts: TrainingTexts) -> None:
        for text_slice in texts.slices():
            for term in terms:
                term.add(text_slice)
        for term in terms:
            term.solve()
