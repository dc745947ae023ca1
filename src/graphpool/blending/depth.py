"""Choosing how many of the encoder's layers are worth running, by cross-validation on a first sample of the texts."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats
from torch import Tensor

from ..modeling.term_module import EMBEDDINGS
from ..novelty.clusters import fit_clusters
from ..novelty.sampling import cluster_labels
from ..novelty.whitening import unit_deviations
from ..runtime.messages import option
from ..runtime.processes import on_main
from .blend_run import BlendRun
from .dealing import deal_groups
from .folds import Folds, fold_strata
from .mean_sample import read_means
from .mixing import fit_mix
from .terms import LayerMeanTerm, PrototypeTerm, Term, cheap_kinds, fit_terms
from .terms.layer_mean import prior_of_layer
from .training_texts import TrainingTexts

logger = logging.getLogger(__name__)

# With fewer independent rows than these, in all or for each class, the evidence is too thin to leave a layer out.
_FEWEST_ROWS = 300
_FEWEST_ROWS_PER_CLASS = 20
# Short texts are cheap, so a sample of those grows to so many tokens.
_SAMPLE_TOKENS = 100_000
# A larger set can afford a sample of this share, which judges more finely.
_SAMPLE_SHARE = 0.2
_MOST_ROWS = 3000
# From so many tokens on, encoding takes long enough to ask whether any layer is needed. For very long documents, that
# is asked of a smaller sample.
_TOKENS_TO_DOUBT_ENCODER = 2_000_000
_FEWEST_LONG_DOCUMENTS = 80
_MOST_SAMPLE_TOKENS = 1_000_000
_FOLDS = 5

# Fewer layers do as well if the rise in the mean loss, plus two standard errors, is within the sum of these two.
_LOSS_ALLOWED = 0.005
_SHARE_OF_LOSS_ALLOWED = 0.04
# They may lose so much of the AUROC with which novelty finds the texts of a topic that was left out.
_AUROC_ALLOWED = 0.02
# Where all the layers reach less than this, the differences between depths are noise.
_LEAST_TELLING_AUROC = 0.7
_TOPICS = 4


def drop_needless_layers(run: BlendRun) -> None:
    """Cuts the run's encoder to the fewest layers that do as well as all of them, and says what it chose."""
    frozen = run.encoder.frozen
    if frozen is None or run.settings.full_depth:
        return
    rows, depths = on_main(lambda: _sample_and_depths(run, frozen.layers))
    if not depths:
        return
    run.share_out_sample(rows)
    depth = on_main(lambda: DepthTrial(run.sample_texts(rows)).least_sufficient(depths))

    every = frozen.layers[-1]
    on_sample = f"in cross-validation on {len(rows):,} texts"
    override = f"{option('full_depth', True)} keeps them all."
    if depth == every:
        logger.info(f"Keeping all {every} layers of the encoder, as fewer were not clearly as good {on_sample}.")
    elif not run.encoder.keep_layers(depth):
        logger.info(f"Keeping all {every} layers, as this kind of encoder cannot do without its upper ones.")
    elif depth:
        logger.info(f"Chose {depth} of the encoder's {every} layers, which did as well {on_sample}. {override}")
    else:
        logger.warning(f"The encoder's layers added nothing {on_sample}, so the model leaves them out. {override}")


def _sample_and_depths(run: BlendRun, layers: list[int]) -> tuple[NDArray[np.int64], list[int]]:
    """Returns the rows to try fewer layers on, and the depths that so many rows can judge."""
    lengths = run.features["train"].lengths
    mean_length = max(lengths.mean(), 1)
    fewest_rows = _FEWEST_ROWS
    fewest_for_classes = 0
    if run.data.task.problem_type.has_exclusive_labels:
        fewest_for_classes = _FEWEST_ROWS_PER_CLASS * len(run.data.task.labels)
        fewest_rows = max(fewest_rows, fewest_for_classes)
    wanted = min(max(fewest_rows, _SAMPLE_TOKENS / mean_length, _SAMPLE_SHARE * len(lengths)), _MOST_ROWS)
    wanted = min(wanted, max(_MOST_SAMPLE_TOKENS / mean_length, _FEWEST_LONG_DOCUMENTS, fewest_for_classes))
    rows = np.sort(run.folds.in_random_order()[: math.ceil(wanted)])

    groups = len(np.unique(run.folds.group[rows]))
    if run.data.lacks_examples().any() or len(rows) < fewest_for_classes or groups < _FEWEST_LONG_DOCUMENTS:
        return rows, []
    depths = [0] if lengths.sum() >= _TOKENS_TO_DOUBT_ENCODER else []
    if len(rows) >= fewest_rows:
        # The lower half alone has never been seen to do as well, unless the encoder adds nothing.
        depths += [layer for layer in layers[:-1] if 2 * layer >= layers[-1]]
    return rows, depths


class DepthTrial:
    """Fits the linear terms and the prototypes on some distinct texts, as a blend of each depth would have them."""

    def __init__(self, texts: TrainingTexts) -> None:
        self._texts = replace(texts, folds=_all_held_out(texts))
        self._terms = fit_terms(self._texts, kinds=[LayerMeanTerm, *cheap_kinds()])
        self._every = texts.layers[-1]
        self._topics = _topics(self._texts)

    def least_sufficient(self, depths: list[int]) -> int:
        """Returns the first of some ascending depths that does as well as all the layers, or else the full depth."""
        full_losses = self.losses(self._every)
        full_auroc = self.novelty_auroc(self._every)
        for depth in depths:
            rises = self.losses(depth) - full_losses
            error = _standard_error(rises, self._texts.folds.group)
            if not does_as_well(depth, rises.mean(), error, full_losses.mean()):
                continue
            if full_auroc < _LEAST_TELLING_AUROC or self.novelty_auroc(depth) >= full_auroc - _AUROC_ALLOWED:
                return depth
        return self._every

    def losses(self, depth: int) -> NDArray[np.float64]:
        """Returns each text's out-of-fold loss [texts] in a blend of that depth."""
        texts = self._texts
        at_depth = replace(texts, hints=texts.hints._replace(source=depth or EMBEDDINGS))
        weighed: list[tuple[Term, float]] = [(term, term.prior) for term in fit_terms(at_depth, kinds=[PrototypeTerm])]
        for term in self._terms:
            if not isinstance(term, LayerMeanTerm):
                weighed.append((term, term.prior if depth else 1.0))
            elif term.layer <= depth:
                weighed.append((term, prior_of_layer(term.layer, depth)))

        outputs = torch.stack([term.held_out for term, _ in weighed])
        priors = torch.tensor([prior for _, prior in weighed])
        given = texts.folds.evidence.given
        mix = fit_mix(outputs, texts.targets, texts.problem_type, priors=priors, row_weights=given)
        rows = zip(mix.logits(outputs).float().split(1), texts.targets.split(1), strict=True)
        losses = torch.stack([texts.problem_type.total_loss(logits, target) for logits, target in rows])
        return (losses if given is None else losses * given / given.mean()).double().numpy()

    def novelty_auroc(self, depth: int) -> float:
        """Returns how well novelty at that depth finds each topic's texts, once its prototypes lack that topic."""
        texts = self._texts
        vectors = read_means(texts, depth or EMBEDDINGS, np.arange(len(texts.targets)))
        aurocs = [_auroc(usual, novel) for usual, novel in self._closeness_without_each_topic(vectors)]
        return float(np.mean(aurocs)) if aurocs else 0.5

    def _closeness_without_each_topic(self, vectors: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields the closeness of other topics' held-out texts and of the topic's own, from vectors [texts, dim]."""
        texts = self._texts
        labels = cluster_labels(texts.targets.numpy(), texts.problem_type)
        for topic in np.unique(self._topics):
            is_novel = self._topics == topic
            is_held = texts.folds.fold == topic
            is_learnt = ~is_novel & ~is_held
            if not is_learnt.any() or not (is_held & ~is_novel).any():
                continue
            clusters = fit_clusters(vectors[is_learnt], labels[is_learnt], texts.seed)
            if clusters is not None:
                yield clusters.closeness(vectors[is_held & ~is_novel]), clusters.closeness(vectors[is_novel])


def does_as_well(depth: int, rise: float, standard_error: float, full_loss: float) -> bool:
    """Says whether a depth is good enough, from the rise of its mean loss above that of all the layers."""
    allowed = _LOSS_ALLOWED + _SHARE_OF_LOSS_ALLOWED * full_loss
    # Few long documents can never rule a gain out, and they cost the most to encode. So the layers have to show one.
    if depth == 0 and rise <= min(allowed, standard_error):
        return True
    return rise + 2 * standard_error <= allowed


def _all_held_out(texts: TrainingTexts) -> Folds:
    """Returns folds that answer each of some distinct texts. A large set's own folds would answer only a few."""
    folds = texts.folds
    rows = np.arange(len(folds.fold))
    fold = deal_groups(folds.group, fold_strata(texts.targets.numpy()), _FOLDS, np.random.default_rng(texts.seed))
    return Folds(rows, rows, folds.group, fold, _FOLDS, rows, is_large=False, evidence=folds.evidence)


def _topics(texts: TrainingTexts) -> NDArray[Any]:
    """Returns a topic [texts] for each text: a set of classes, or else a corner of the space of input embeddings."""
    if texts.problem_type.has_exclusive_labels and texts.outputs >= _TOPICS:
        return texts.targets.numpy() % _TOPICS
    # The input embeddings favour no depth. The signs of their first two principal components make four corners.
    means = read_means(texts, EMBEDDINGS, np.arange(len(texts.targets)))
    components = torch.linalg.svd(unit_deviations(means, means.mean(dim=0)), full_matrices=False).U[:, :2]
    return ((components > 0) * torch.tensor([1, 2])).sum(dim=1).numpy()


def _auroc(usual: Tensor, novel: Tensor) -> float:
    """Returns the chance that a usual text is closer than a novel one, from the closeness [texts] of each kind."""
    return float(stats.mannwhitneyu(usual, novel, method="asymptotic").statistic) / (len(usual) * len(novel))


def _standard_error(values: NDArray[np.float64], groups: NDArray[np.int64]) -> float:
    """Returns the standard error of the mean of values [rows], which are independent only between groups [rows]."""
    deviations_by_group = np.bincount(groups, values - values.mean())
    return float(np.linalg.norm(deviations_by_group)) / len(values)
