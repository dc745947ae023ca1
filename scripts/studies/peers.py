"""The alternatives, each run with its own package. SetFit and model2vec take single-label data."""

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

_SETFIT_PAIRS, _SETFIT_STEPS, _SETFIT_STEPS_ON_SENTENCES, _SENTENCE_WORDS = 16, 50, 200, 50
# The fine-tuned peers get the quicker precision, as the default gets int8.
_IN_BF16 = cpu_has_bf16()


def _tested(predict: Callable[[list[str]], Any], data: LabelledData, training_seconds: float) -> Run:
    new, started = texts(data, "test"), time.perf_counter()
    return Run(np.asarray(predict(new)), training_seconds, time.perf_counter() - started)


def tfidf(data: LabelledData, by_character: bool = False) -> Run:
    """Cross-validation also chooses whether signs count as words. Only the chosen one's time is counted."""
    targets, trials = data.references("train"), []
    targets = targets[:, : len(data.task.labels)] if targets.ndim > 1 else targets
    readings: Any = [{"analyzer": "char"}] if by_character else [{}, {"token_pattern": WORDS_AND_SIGNS}]
    for reading in readings:
        started = time.perf_counter()
        trials.append((*fit_peer(texts(data, "train"), targets, **reading), time.perf_counter() - started))
    predict, _, seconds = max(trials, key=lambda trial: trial[1])
    return _tested(predict, data, seconds)


def last_layer(data: LabelledData, blend: Fit) -> Run:
    """Logistic regression on the mean vectors that the blend was given."""
    frozen = FrozenPass(blend.model, cache_folder(), predicting_backend(blend.model, None))
    vectors = {
        split: np.stack([one.layer_means()[-1] for one in frozen(features, "texts")[0]])
        for split, features in tokenize_splits(data, blend.model, blend.tokenizer)[0].items()
    }
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    return Run(probe.fit(vectors["train"], data.references("train")).predict(vectors["test"]))


@contextmanager
def _without_attention_dropout(encoder: str) -> Iterator[str]:
    """A copy's folder. With that dropout a CPU takes twice as long, and 20 GB for a batch of SetFit's."""
    with tempfile.TemporaryDirectory() as folder:
        body = SentenceTransformer(encoder, config_kwargs={"attention_probs_dropout_prob": 0.0})
        body.save(folder, create_model_card=False)
        yield folder


def fine_tuned(data: LabelledData, encoder: str) -> Run:
    with _without_attention_dropout(encoder) as copy:
        return Run.of(trained(data, "plain", encoder=copy, bf16=_IN_BF16))


def setfit(data: LabelledData, encoder: str) -> Run:
    """Its defaults, but for a cap on the steps: its epoch has a pair for every two texts."""
    from setfit import SetFitModel, Trainer, TrainingArguments

    known, labels = texts(data, "train"), data.references("train")
    counts = np.bincount(labels)
    pairs = max(counts @ (counts + 1), len(labels) ** 2 - counts @ counts)
    are_sentences = statistics.fmean(len(text.split()) for text in known) <= _SENTENCE_WORDS
    steps = min(math.ceil(pairs / _SETFIT_PAIRS), _SETFIT_STEPS_ON_SENTENCES if are_sentences else _SETFIT_STEPS)
    # Cached copies of the weights would miss every update.
    precision = torch.autocast("cpu", torch.bfloat16, enabled=_IN_BF16, cache_enabled=False)
    with _without_attention_dropout(encoder) as copy, tempfile.TemporaryDirectory() as folder, precision:
        model, started = SetFitModel.from_pretrained(copy), time.perf_counter()
        options = TrainingArguments(
            folder, batch_size=_SETFIT_PAIRS, max_steps=steps, save_strategy="no", report_to="none"
        )
        Trainer(model, options, train_dataset=Dataset.from_dict({"text": known, "label": labels})).train()
        return _tested(model.predict, data, time.perf_counter() - started)


def model2vec(data: LabelledData, encoder: str) -> Run:
    """Its own classifier. Distilling is done once for an encoder, so that time is not counted."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    model, started = StaticModelForClassification.from_static_model(model=distill(encoder)), time.perf_counter()
    model.fit(texts(data, "train"), data.references("train").tolist())
    return _tested(model.predict, data, time.perf_counter() - started)
