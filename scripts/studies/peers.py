"""Trains the alternatives to graphpool, each with its own package. SetFit and model2vec take single-label data."""

import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from benchmarks.tfidf_peer import fit_peer
from datasets import Dataset
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from graphpool.assembly.runs import Fit
from graphpool.data.labelled_data import LabelledData
from graphpool.encoding.backends import predicting_backend
from graphpool.encoding.frozen_pass import FrozenPass
from graphpool.encoding.stored_tokens import tokenize_splits
from graphpool.experiments.tfidf import WORDS_AND_SIGNS
from graphpool.finetuning.trainer import cpu_has_bf16
from graphpool.runtime.storage import cache_folder

from .runs import Run, texts, trained

_SETFIT_PAIRS_PER_STEP = 16
_SETFIT_MOST_STEPS = 50
_SETFIT_MOST_STEPS_ON_SENTENCES = 200
# Texts count as sentences if they have at most this many words on average.
_SENTENCE_WORDS = 50
# The fine-tuned peers get the quicker precision, as the default gets int8.
_IN_BF16 = cpu_has_bf16()


def _tested(predict: Callable[[list[str]], Any], data: LabelledData, training_seconds: float) -> Run:
    """Predicts for the test texts, and returns the answers with both times."""
    test_texts = texts(data, "test")
    started = time.perf_counter()
    predictions = np.asarray(predict(test_texts))
    return Run(predictions, training_seconds, time.perf_counter() - started)


def tfidf(data: LabelledData, by_character: bool = False) -> Run:
    """Runs a tuned SVM on TF-IDF.

    Cross-validation also chooses whether signs count as words. Only the time of the chosen way is counted.
    """
    targets = data.references("train")
    if targets.ndim > 1:
        # Labels that occur only in the test split have columns too.
        targets = targets[:, : len(data.task.labels)]
    readings: list[dict[str, str]] = [{}, {"token_pattern": WORDS_AND_SIGNS}]
    if by_character:
        readings = [{"analyzer": "char"}]
    trials = []
    for reading in readings:
        started = time.perf_counter()
        predict, score = fit_peer(texts(data, "train"), targets, **reading)
        trials.append((score, predict, time.perf_counter() - started))
    _, predict, seconds = max(trials, key=lambda trial: trial[0])
    return _tested(predict, data, seconds)


def last_layer(data: LabelledData, blend: Fit) -> Run:
    """Runs logistic regression on the mean vectors of the blend's encoder, from its last layer."""
    frozen = FrozenPass(blend.model, cache_folder(), predicting_backend(blend.model, None))
    vectors = {
        split: np.stack([one.layer_means()[-1] for one in frozen(features, "texts")[0]])
        for split, features in tokenize_splits(data, blend.model, blend.tokenizer)[0].items()
    }
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return Run(probe.fit(vectors["train"], data.references("train")).predict(vectors["test"]))


@contextmanager
def _without_attention_dropout(encoder: str) -> Iterator[str]:
    """Yields the folder of a copy of the encoder that has no attention dropout.

    With that dropout, a CPU takes twice as long, and one of SetFit's batches needs 20 GB.
    """
    with tempfile.TemporaryDirectory() as folder:
        body = SentenceTransformer(encoder, config_kwargs={"attention_probs_dropout_prob": 0.0})
        body.save(folder, create_model_card=False)
        yield folder


def fine_tuned(data: LabelledData, encoder: str, **settings: Any) -> Run:
    """Runs the recipe `plain`, which fine-tunes the encoder on truncated texts."""
    with _without_attention_dropout(encoder) as copy:
        return Run.of(trained(data, "plain", encoder=copy, bf16=_IN_BF16, **settings))


def _setfit_steps(train_texts: list[str], labels: NDArray[Any]) -> int:
    """Returns the steps of one of SetFit's epochs, up to a cap. An epoch has a pair for every two texts."""
    counts = np.bincount(labels)
    # SetFit repeats the rarer kind of pair until there are as many within classes as between them.
    pairs = max(counts @ (counts + 1), len(labels) ** 2 - counts @ counts)
    are_sentences = statistics.fmean(len(text.split()) for text in train_texts) <= _SENTENCE_WORDS
    cap = _SETFIT_MOST_STEPS_ON_SENTENCES if are_sentences else _SETFIT_MOST_STEPS
    return min(math.ceil(pairs / _SETFIT_PAIRS_PER_STEP), cap)


def setfit(data: LabelledData, encoder: str, is_capped: bool = True) -> Run:
    """Runs SetFit with its default settings, apart from any cap on its steps."""
    from setfit import SetFitModel, Trainer, TrainingArguments

    train_texts = texts(data, "train")
    labels = data.references("train")
    steps = _setfit_steps(train_texts, labels) if is_capped else -1
    # Cached copies of the weights would miss every update.
    precision = torch.autocast("cpu", torch.bfloat16, enabled=_IN_BF16, cache_enabled=False)
    with _without_attention_dropout(encoder) as copy, tempfile.TemporaryDirectory() as folder, precision:
        model = SetFitModel.from_pretrained(copy)
        started = time.perf_counter()
        options = TrainingArguments(
            folder, batch_size=_SETFIT_PAIRS_PER_STEP, max_steps=steps, save_strategy="no", report_to="none"
        )
        Trainer(model, options, train_dataset=Dataset.from_dict({"text": train_texts, "label": labels})).train()
        return _tested(model.predict, data, time.perf_counter() - started)


def model2vec(data: LabelledData, encoder: str) -> Run:
    """Runs model2vec's own classifier. An encoder is distilled only once, so that time is not counted."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_static_model(model=distill(encoder))
    started = time.perf_counter()
    model.fit(texts(data, "train"), data.references("train").tolist())
    return _tested(model.predict, data, time.perf_counter() - started)
