"""What the terms share that are small networks on the stored nodes, and take gradient steps."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from ...configuration.configuration_graphpool import BlendShape
from ...encoding.batching import shuffled_batches
from ...modeling.term_module import Standardize, TermInputs
from ...runtime.progress import progress_bar
from ..training_texts import TrainingTexts
from ..vector_ridge import safe_deviation
from .term import Term

# Of more training texts than this, the networks see a random sample.
_MOST_TEXTS = 32_000
_EPOCHS = 4
_BATCH_SIZE = 16
_LARGEST_BATCH_SIZE = 128
# With fewer texts than this for each output, the networks learn little that the other terms do not. They then get a
# short schedule, and less weight from the start.
_FEW_TEXTS_PER_OUTPUT = 12
_SHORT_EPOCHS = 2
_SHORT_BATCH_SIZE = 32
_SHORT_PRIOR_FACTOR = 0.2
# With somewhat more texts, epochs are added until a fit has this many steps.
_LEAST_STEPS = 50
# With many texts, batches grow and then epochs shrink, so that a fit stays within these two.
_MOST_STEPS = 150
_MOST_TEXTS_SEEN = 16_000
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.1
_INPUT_DROPOUT = 0.3


class NodeTerm(Term):
    """A term that is trained anew for each fold, and once more on all the rows."""

    # Fitting sets these two.
    network: nn.Module
    node_scale: Standardize

    def __init__(self, texts: TrainingTexts) -> None:
        self._node_layers = texts.node_layers
        if _has_few_examples(texts):
            self.prior *= _SHORT_PRIOR_FACTOR

    @classmethod
    def for_texts(cls, texts: TrainingTexts) -> list[Self]:
        return [cls(texts)] if texts.encoded else []

    @abstractmethod
    def build_network(self, texts: TrainingTexts, node_size: int, bias: Tensor) -> nn.Module:
        """Returns an untrained module from `TermInputs` to logits [batch, outputs], which start at bias [outputs]."""

    def add_to_shape(self, shape: BlendShape) -> None:
        shape.node_layers = self._node_layers

    @staticmethod
    def fit_together(terms: list["NodeTerm"], texts: TrainingTexts) -> None:
        trainer = _NodeTrainer(terms, texts)
        fold_count = texts.folds.scored_folds
        held_out = torch.zeros(len(terms), len(trainer.sample), texts.outputs)
        with progress_bar("Fitting the graph", (fold_count + 1) * trainer.schedule.epochs, "epochs") as bar:
            for fold, (learnt, answered) in enumerate(texts.folds.splits()):
                networks = trainer.train(np.flatnonzero(learnt[trainer.sample]), fold, after_epoch=bar.update)
                held = np.flatnonzero(answered[trainer.sample])
                held_out[:, held] = trainer.predict(networks, held)
            final = trainer.train(np.arange(len(trainer.sample)), fold_count, after_epoch=bar.update).cpu()
        for term, network, outputs in zip(terms, final.networks, held_out, strict=True):
            term.network = network
            term.node_scale = final.scale
            term.epochs = trainer.schedule.epochs
            term.held_out = outputs[trainer.scored].double()


class _JointNetworks(nn.Module):
    """Runs several networks on one batch. They share no weight, so each trains as it would alone."""

    def __init__(self, scale: Standardize, networks: list[nn.Module]) -> None:
        super().__init__()
        self.scale = scale
        self.networks = nn.ModuleList(networks)

    def forward(self, nodes: Tensor, sizes: Tensor, mask: Tensor) -> Tensor:
        """Returns logits [networks, batch, outputs] for nodes [batch, n, dim], and their sizes and mask [batch, n]."""
        # A text's nodes all lose the same features, as drawing for each node would take a quarter of the time.
        kept = F.dropout(torch.ones_like(nodes[:, :1]), _INPUT_DROPOUT, self.training)
        nodes = (nodes - self.scale.mean).mul_(kept / self.scale.deviation)
        inputs = TermInputs(nodes, sizes, mask, means={}, token_sums={})
        return torch.stack([network(inputs) for network in self.networks])


class _Schedule(NamedTuple):
    epochs: int
    batch_size: int


class _NodeTrainer:
    """Trains the terms' networks on a sample of the texts. Its rows count within that sample."""

    def __init__(self, terms: list[NodeTerm], texts: TrainingTexts) -> None:
        assert texts.encoded is not None
        self._terms = terms
        self._texts = texts
        self._device = texts.model.device
        drawn = np.random.default_rng(texts.seed).permutation(len(texts.targets))[:_MOST_TEXTS]
        sample = np.union1d(texts.folds.scored, drawn)
        for learnt, _ in texts.folds.splits():
            if not learnt[sample].any():
                # Beside a huge group, the sample can miss the few rows that a fit may learn from.
                sample = np.union1d(sample, np.flatnonzero(learnt)[:_MOST_TEXTS])
        self.sample = sample
        self.scored = sample.searchsorted(texts.folds.scored)
        self._shares = texts.folds.evidence.shares[sample]
        given = texts.folds.evidence.given_to(sample)
        # With a mean of 1, the weights leave the size of a step as it is.
        self._row_weights = None if given is None else given / given.mean()
        self.schedule = _choose_schedule(math.ceil(self._shares.sum()))
        if _has_few_examples(texts):
            self.schedule = _Schedule(_SHORT_EPOCHS, max(_SHORT_BATCH_SIZE, self.schedule.batch_size))
        self._targets = texts.targets[sample]
        self._nodes = texts.encoded.nodes(sample)
        self._lengths = np.array([len(sizes) for sizes in self._nodes.sizes])
        self._scale = _node_scale(self._nodes.vectors)

    def train(self, rows: NDArray[Any], fold: int, after_epoch: Callable[[], object]) -> _JointNetworks:
        """Returns new networks, trained on some rows. The fold's number only varies the seed."""
        torch.manual_seed(self._texts.seed + fold)
        random = np.random.default_rng([self._texts.seed, fold])
        epochs, batch_size = self.schedule
        joint = self._new_networks(rows)
        learning_rate = _LEARNING_RATE * (batch_size / _BATCH_SIZE) ** 0.5
        optimizer = torch.optim.AdamW(joint.parameters(), learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
        rows_by_epoch = [self._rows_of_epoch(rows, epoch) for epoch in range(epochs)]
        steps = sum(math.ceil(len(epoch_rows) / batch_size) for epoch_rows in rows_by_epoch)
        decay = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=1, end_factor=0, total_iters=steps)
        for epoch_rows in rows_by_epoch:
            for batch in shuffled_batches(self._lengths[epoch_rows], batch_size, random):
                self._add_gradients(joint, epoch_rows[batch])
                optimizer.step()
                decay.step()
                optimizer.zero_grad()
            after_epoch()
        return joint.eval()

    @torch.no_grad()
    def predict(self, joint: _JointNetworks, rows: NDArray[Any]) -> Tensor:
        """Returns the logits [networks, rows, outputs] of some rows."""
        logits = torch.empty(len(self._terms), len(rows), self._texts.outputs)
        for group in self._nodes.groups(rows):
            logits[:, group] = joint(*self._nodes.batch(rows[group], self._device)).cpu()
        return logits

    def _rows_of_epoch(self, rows: NDArray[Any], epoch: int) -> NDArray[Any]:
        """Returns the rows to train on in one epoch. Near-copies take turns, so that they do not outweigh others."""
        is_drawn = np.random.default_rng([self._texts.seed, epoch]).random(len(rows)) < self._shares[rows]
        return rows[is_drawn] if is_drawn.any() else rows

    def _weights_of(self, rows: NDArray[Any]) -> Tensor | None:
        return None if self._row_weights is None else self._row_weights[rows]

    def _new_networks(self, rows: NDArray[Any]) -> _JointNetworks:
        bias = self._texts.problem_type.initial_bias(self._targets[rows], self._texts.outputs, self._weights_of(rows))
        networks = [term.build_network(self._texts, len(self._scale.mean), bias) for term in self._terms]
        return _JointNetworks(self._scale, networks).to(self._device)

    @torch.enable_grad()
    def _add_gradients(self, joint: _JointNetworks, batch: NDArray[Any]) -> None:
        """Adds the gradients of the batch's mean loss, in passes of similar length."""
        problem_type = self._texts.problem_type
        for group in self._nodes.groups(batch):
            rows = batch[group]
            logits = joint(*self._nodes.batch(rows, self._device)).flatten(0, 1)
            targets = torch.cat([self._targets[rows]] * len(self._terms)).to(self._device)
            row_weights = self._weights_of(np.tile(rows, len(self._terms)))
            (problem_type.total_loss(logits, targets, row_weights=row_weights) / len(batch)).backward()


def _has_few_examples(texts: TrainingTexts) -> bool:
    """Says whether each class has only a handful of examples. Labels that go together, and numbers, are not judged."""
    rows = texts.folds.evidence.shares.sum()
    return texts.problem_type.has_exclusive_labels and bool(rows < _FEW_TEXTS_PER_OUTPUT * texts.outputs)


def _choose_schedule(rows: int) -> _Schedule:
    least_epochs = math.ceil(_LEAST_STEPS / math.ceil(rows / _BATCH_SIZE))
    if least_epochs > _EPOCHS:
        return _Schedule(least_epochs, _BATCH_SIZE)
    epochs = max(min(_EPOCHS, _MOST_TEXTS_SEEN // rows), least_epochs)
    batch_size = max(_BATCH_SIZE, math.ceil(rows * epochs / _MOST_STEPS))
    return _Schedule(epochs, min(batch_size, _LARGEST_BATCH_SIZE))


def _node_scale(vectors: Sequence[Tensor]) -> Standardize:
    """Returns the module that standardises by all the nodes [n, dim] of all the texts."""
    count = torch.tensor(sum(len(text) for text in vectors))
    scale = Standardize(vectors[0].shape[1])
    scale.mean = sum(text.float().sum(dim=0) for text in vectors) / count
    variance = sum((text - scale.mean).square().sum(dim=0) for text in vectors) / count
    scale.deviation = safe_deviation(variance.sqrt())
    return scale
