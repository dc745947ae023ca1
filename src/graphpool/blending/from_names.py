"""A blend from the labels' names and unlabelled texts, where too few rows are labelled to check anything."""

import logging
import time

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ..assembly.runs import Fit
from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData, rows_of
from ..encoding.stored_tokens import tokenize_splits
from ..evaluation.scoring import evaluate_logits
from ..evaluation.usefulness import NOT_CHECKED
from ..modeling.term_module import EMBEDDINGS
from ..novelty.clusters import fit_clusters
from ..novelty.measure import INPUT_EMBEDDINGS, LAST_LAYER, Novelty, fit_measure
from ..novelty.sampling import MOST_CLUSTERED
from ..readers.table import shorten
from ..runtime.messages import option
from ..settings.run_settings import Settings
from .assembling import assemble
from .frozen_encoder import FrozenEncoder
from .hints import encode_hints
from .mixing import Mix
from .out_of_fold import MixedTerms
from .prototype_fit import Examples
from .spreading import GUESS_SCALE, learn_prototypes
from .terms.prototypes import PrototypeTerm

logger = logging.getLogger(__name__)

_FEWEST_TEXTS = 2
_FOLDS = 5
# So many typical texts are shown in all, and for each label.
_MOST_TEXTS_SHOWN = 150
_TEXTS_SHOWN_PER_LABEL = 3
_CHARACTERS_SHOWN = 110


def check_has_texts(data: LabelledData, unlabelled: pa.Table | None) -> None:
    """Refuses data in which no text can be compared with another."""
    count = len(data.splits["train"]) + (0 if unlabelled is None else len(unlabelled))
    if count < _FEWEST_TEXTS:
        raise GraphpoolError(
            f"Learning from the labels' names needs different texts to compare, and there is {count}. Add more. "
            f"To read a text file as one text a line, pass {option('plain_text', 'lines')}."
        )


def fit_from_names(encoder: FrozenEncoder, data: LabelledData, settings: Settings, unlabelled: pa.Table | None) -> Fit:
    """Returns a model that is nothing but prototypes. No held-out row weighs or calibrates them."""
    features, seconds = tokenize_splits(data, encoder.model, encoder.tokenizer)
    started = time.perf_counter()
    hints = encode_hints(encoder, data, settings, unlabelled, features["train"])
    vectors = encoder.mean_vectors(features["train"], "train texts")
    labelled = Examples(vectors, torch.from_numpy(data.references("train")), len(data.task.labels), data.row_weights())

    term = PrototypeTerm(encoder.source)
    term.fit = learn_prototypes(labelled, hints.unlabelled, hints.names)
    mix = Mix(torch.ones(1), torch.tensor([GUESS_SCALE]), torch.zeros(labelled.outputs))
    model = assemble(encoder.model, [term], MixedTerms((term,), mix, torch.zeros(0)), fast=None)
    if unlabelled is not None and hints.unlabelled is not None:
        _show_typical_texts(data.task.labels, unlabelled, term.fit.cosines(hints.unlabelled))
        vectors = torch.cat([vectors, hints.unlabelled])
    training_seconds = time.perf_counter() - started + seconds["train"]

    evaluations = {}
    for split in data.evaluation_splits:
        started = time.perf_counter()
        logits = GUESS_SCALE * term.fit.cosines(encoder.mean_vectors(features[split], f"{split} texts"))
        evaluations[split] = evaluate_logits(logits, model.config, data, split)
        seconds[split] += time.perf_counter() - started
    kind = INPUT_EMBEDDINGS if encoder.source == EMBEDDINGS else LAST_LAYER
    return Fit(
        model,
        encoder.tokenizer,
        best_epoch=0.0,
        evaluations=evaluations,
        held_out={},
        training_seconds=training_seconds,
        prediction_seconds=seconds,
        fit_novelty=lambda: _novelty(kind, vectors, term.fit.cosines(vectors).argmax(dim=1), settings.seed),
        unlabelled_texts=0 if unlabelled is None else len(unlabelled),
        warnings=[NOT_CHECKED],
    )


def _novelty(kind: str, vectors: Tensor, guesses: Tensor, seed: int) -> Novelty:
    """Returns the measure of novelty of distinct texts' vectors [texts, dim], with these guessed labels [texts]."""
    sample = np.random.default_rng(seed).permutation(len(vectors))[:MOST_CLUSTERED]
    vectors = vectors[sample]
    labels = guesses[sample].numpy()
    fold = np.arange(len(sample)) % _FOLDS
    measure = fit_measure(
        fit=lambda is_learnt: fit_clusters(vectors[is_learnt], labels[is_learnt], seed),
        splits=((fold != number, vectors[fold == number]) for number in range(min(_FOLDS, len(sample)))),
        texts=len(sample),
    )
    return {} if measure is None else {kind: measure}


def _show_typical_texts(labels: tuple[str, ...], texts: pa.Table, cosines: Tensor) -> None:
    """Logs how many texts each label gets and the closest of them, from their cosines [texts, labels]."""
    closeness, guesses = cosines.max(dim=1)
    shown_each = min(max(_MOST_TEXTS_SHOWN // len(labels), 1), _TEXTS_SHOWN_PER_LABEL)
    lines = [f"Typical texts of each label. Where they are not what you mean, describe it with {option('labels')}."]
    for number, label in enumerate(labels[:_MOST_TEXTS_SHOWN]):
        positions = (guesses == number).nonzero()[:, 0]
        lines.append(f"{shorten(label)}: {len(positions):,} text(s)")
        closest = positions[closeness[positions].argsort(descending=True)[:shown_each]]
        for row in rows_of(texts, closest.sort().values.numpy()):
            start = " ".join(row["text"][: 10 * _CHARACTERS_SHOWN].split())
            lines.append(f"  {start[:_CHARACTERS_SHOWN]}{'...' if len(start) > _CHARACTERS_SHOWN else ''}")
    if len(labels) > _MOST_TEXTS_SHOWN:
        lines.append(f"The other {len(labels) - _MOST_TEXTS_SHOWN:,} labels are not shown.")
    logger.info("\n".join(lines))
