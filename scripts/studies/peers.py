"""Trains the alternatives to graphpool, each with its own package. SetFit and model2vec take single-label data."""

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

# The fine-tuned encoder stops once so many epochs in a row have not improved on its validation texts.
_PATIENCE = 2
_MOST_EPOCHS = 30
_WARM_UP_STEPS = 20
# The fine-tuned peers get the quicker precision, as the default gets int8.
IN_BF16 = cpu_has_bf16()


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


def fine_tuned(data: LabelledData, encoder: str, **schedule: Any) -> Run:
    """Runs the recipe `plain`, which fine-tunes the encoder on truncated texts."""
    with _without_attention_dropout(encoder) as copy:
        return Run.of(trained(data, "plain", encoder=copy, bf16=IN_BF16, **schedule))


def converged(data: LabelledData, encoder: str) -> Run:
    """Fine-tunes the encoder until it stops improving."""
    return fine_tuned(data, encoder, num_train_epochs=_MOST_EPOCHS, patience=_PATIENCE, warmup_steps=_WARM_UP_STEPS)


def setfit(data: LabelledData, encoder: str, epochs: int) -> Run:
    """Runs SetFit with its default settings. An epoch has a pair for every two texts, and its default is one."""
    from setfit import SetFitModel, Trainer, TrainingArguments

    rows = Dataset.from_dict({"text": texts(data, "train"), "label": data.references("train")})
    # Cached copies of the weights would miss every update.
    precision = torch.autocast("cpu", torch.bfloat16, enabled=IN_BF16, cache_enabled=False)
    with _without_attention_dropout(encoder) as copy, tempfile.TemporaryDirectory() as folder, precision:
        model = SetFitModel.from_pretrained(copy)
        started = time.perf_counter()
        options = TrainingArguments(folder, num_epochs=epochs, save_strategy="no", report_to="none")
        Trainer(model, options, train_dataset=rows).train()
        return _tested(model.predict, data, time.perf_counter() - started)


def model2vec(data: LabelledData, encoder: str) -> Run:
    """Runs model2vec's own classifier. An encoder is distilled only once, so that time is not counted."""
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_static_model(model=distill(encoder))
    started = time.perf_counter()
    model.fit(texts(data, "train"), data.references("train").tolist())
    return _tested(model.predict, data, time.perf_counter() - started)
