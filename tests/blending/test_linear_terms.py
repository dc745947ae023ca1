"""The linear terms against scikit-learn, and held-out outputs against refitting."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.preprocessing import StandardScaler

from graphpool.blending import mixing
from graphpool.blending.evidence import weigh_rows
from graphpool.blending.folds import Folds, ForwardFolds, make_folds
from graphpool.blending.ngram_ridge import ExactNGramRidge, StreamedNGramRidge
from graphpool.blending.ridge import PENALTIES, RidgeTargets, fit_ridge
from graphpool.blending.terms.ngrams import ngram_matrix
from graphpool.blending.vector_ridge import StreamedVectorRidge
from graphpool.modeling.term_module import Tokens
from graphpool.modeling.token_terms import NGrams
from graphpool.task import SINGLE_LABEL

SHAPES = {"tall": (40, 6, np.array), "wide": (15, 30, np.array), "sparse": (25, 60, sparse.csr_array)}


def problem(shape):
    rows, width, form = SHAPES[shape]
    random = np.random.default_rng(0)
    x = random.random((rows, width)) * (random.random((rows, width)) < 0.5) / width**0.5
    return (
        x,
        form(x),
        x @ random.normal(size=(width, 3)) + 0.2 * random.normal(size=(rows, 3)),
        random.integers(1, 4, rows),
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_the_penalty_and_the_weights_are_scikit_learns(shape):
    dense, x, y, _ = problem(shape)
    fit, peer = fit_ridge(x, y, np.ones(len(y))), RidgeCV(PENALTIES).fit(dense, y)
    assert fit.penalty == pytest.approx(peer.alpha_)
    np.testing.assert_allclose(x.T @ fit.dual, peer.coef_.T, atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_leaving_out_a_text_with_its_copies_equals_refitting(shape):
    dense, x, y, counts = problem(shape)
    fit, texts = fit_ridge(x, y, counts), np.repeat(np.arange(len(y)), counts)
    for text in range(len(y)):
        others = texts[texts != text]
        expected = Ridge(fit.penalty).fit(dense[others], y[others]).predict(dense[[text]])[0] - y[others].mean(axis=0)
        np.testing.assert_allclose(fit.held_out[text], expected, atol=1e-8)


def refitted(dense, y, penalty, learnt, answered, weights=None):
    return Ridge(penalty).fit(dense[learnt], y[learnt], weights).predict(dense[answered])


@pytest.mark.parametrize("largest", [0.2, 0.7])
@pytest.mark.parametrize("shape", SHAPES)
def test_leaving_out_a_group_equals_refitting_and_chooses_the_penalty(shape, largest):
    dense, x, y, counts = problem(shape)
    random = np.random.default_rng(1)
    groups = 3 * random.integers(1, len(y) // 2, len(y))
    groups[random.permutation(len(y))[: int(largest * len(y))]] = 0
    fit = fit_ridge(x, y, counts, groups)

    rows = np.repeat(np.arange(len(y)), counts)
    predicted = np.empty((len(PENALTIES), *y.shape))
    intercepts = np.empty(y.shape)
    for group in set(groups):
        others = rows[groups[rows] != group]
        predicted[:, groups == group] = [refitted(dense, y, one, others, groups == group) for one in PENALTIES]
        intercepts[groups == group] = y[others].mean(axis=0)
    best = np.square(predicted - y)[:, rows].sum(axis=(1, 2)).argmin()
    assert fit.penalty == PENALTIES[best]
    np.testing.assert_allclose(fit.held_out, predicted[best] - intercepts, atol=1e-8)
    np.testing.assert_allclose(x.T @ fit.dual, Ridge(fit.penalty).fit(dense[rows], y[rows]).coef_.T, atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_with_times_each_split_is_a_fit_on_earlier_rows_and_the_last_fit_has_all(shape):
    dense, x, y, counts = problem(shape)
    random = np.random.default_rng(1)
    texts = np.repeat(np.arange(len(y)), counts)
    dense = dense[texts]
    weights = 1 / counts[texts]
    y = (y[texts] + 0.1 * random.normal(size=(len(texts), 3))).astype(np.float32)
    folds = make_folds([b"%02d." % text for text in texts], y[:, 0], 0, times=random.random(len(texts)))
    fit = RidgeTargets(torch.from_numpy(y), 3, folds).fit_distinct_texts(x)

    predicted = np.zeros((len(PENALTIES), *y.shape))
    intercepts = np.zeros(y.shape)
    for learnt, answered in folds.splits():
        predicted[:, answered] = [refitted(dense, y, one, learnt, answered, weights[learnt]) for one in PENALTIES]
        intercepts[answered] = np.average(y[learnt], 0, weights[learnt])
    best = (np.square(predicted - y).sum(axis=2) * weights)[:, folds.scored].sum(axis=1).argmin()
    assert fit.penalty == PENALTIES[best]
    np.testing.assert_allclose(fit.held_out, (predicted[best] - intercepts)[folds.scored], atol=1e-5)
    np.testing.assert_allclose(x.T @ fit.dual, Ridge(fit.penalty).fit(dense, y, weights).coef_.T, atol=1e-5)


def streamed_problem(width, in_time):
    random = np.random.default_rng(0)
    x = random.poisson(0.1 + random.random(width), (300, width)).astype(np.float32)
    labels = torch.from_numpy((x @ random.normal(size=(width, 10))).argmax(axis=1))
    rows = np.arange(300)
    fold = rows % 5
    evidence = weigh_rows(np.where(rows < 100, rows // 2, rows), 0)
    fields = (rows, rows, rows, fold, 1, np.flatnonzero(fold == 0)[3:], True, evidence)
    # In time, some rows are neither learnt from nor answered.
    folds = ForwardFolds(*fields, [fold > 1]) if in_time else Folds(*fields)
    return x, labels, np.eye(10)[labels], folds


def assert_is_ridge(x, y, folds, held_out, outputs, penalties):
    others, _ = next(folds.splits())
    scored = folds.scored
    weights = folds.evidence.weights
    peers = {one: Ridge(one).fit(x[others], y[others], weights[others]).predict(x[scored]) for one in penalties}
    penalty = min(peers, key=lambda one: np.square(peers[one] - y[scored]).sum())
    np.testing.assert_allclose(held_out, peers[penalty] - np.average(y[others], 0, weights[others]), atol=0.01)
    np.testing.assert_allclose(
        outputs, Ridge(penalty).fit(x, y, weights).predict(x) - np.average(y, 0, weights), atol=0.01
    )


@pytest.mark.parametrize("in_time", [False, True])
def test_the_mean_term_for_large_data_agrees_too(in_time):
    x, labels, y, folds = streamed_problem(20, in_time)
    stream = StreamedVectorRidge(RidgeTargets(labels, 10, folds))
    for rows in np.array_split(np.arange(300), 7):
        stream.add(rows, torch.from_numpy(x[rows]))
    term = stream.solve()
    standard = ((torch.from_numpy(x) - term.mean) / term.deviation).double()
    np.testing.assert_allclose(
        standard, StandardScaler().fit_transform(x, sample_weight=folds.evidence.weights), atol=1e-4
    )
    assert_is_ridge(standard.numpy() / 20**0.5, y, folds, term.held_out, standard @ term.weights, PENALTIES)


@pytest.mark.parametrize("in_time", [False, True])
def test_the_ngram_term_for_large_data_agrees_too(in_time, monkeypatch):
    monkeypatch.setattr("graphpool.blending.ngram_ridge._BLOCK_VALUES", 1000)
    monkeypatch.setattr("graphpool.blending.ngram_ridge._VALUES_WEIGHED_AT_ONCE", 300)
    counts, labels, y, folds = streamed_problem(60, in_time)
    counts[:, 7] = counts[11] = 0
    stream = StreamedNGramRidge(RidgeTargets(labels, 10, folds), buckets=60, most_rows=1000)
    for rows in np.array_split(np.arange(300), 7):
        stream.add(sparse.csr_array(counts[rows]))
    term, x = stream.solve(), TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray()
    learnt, _ = next(folds.splits())
    penalty = RidgeCV(PENALTIES).fit(x[learnt], y[learnt]).alpha_
    assert_is_ridge(x, y, folds, term.held_out, x @ term.table[term.rows].numpy() - term.offset.numpy(), [penalty])


def as_tokens(texts):
    lengths = torch.tensor([len(text) for text in texts])
    return Tokens(
        torch.tensor([token for text in texts for token in text]),
        torch.repeat_interleave(lengths),
        lengths.cumsum(0) - lengths,
    )


@pytest.fixture
def ngram_problem():
    random = np.random.default_rng(0)
    texts = [random.integers(12, size=random.integers(3, 30)).tolist() for _ in range(40)]
    targets = torch.tensor([[Counter(text)[3] / len(text), float(text[0] > 5)] for text in texts])
    folds = make_folds([b"%02d." % row for row in range(40)], np.zeros(40), 0)

    def fit(most_rows):
        ridge = ExactNGramRidge(RidgeTargets(targets, 2, folds), most_rows)
        ridge.add(ngram_matrix(as_tokens(texts), 1 << 20))
        return ridge.solve()

    return texts, targets, fit


def outputs(term, texts):
    module = NGrams(len(term.idf), *term.table.shape)
    module.load_state_dict({"idf": term.idf, "rows": term.rows, "table": term.table})
    return (module.node_shares(as_tokens(texts)) - term.offset).detach().numpy()


def test_the_ngram_term_is_tfidf_and_ridge(ngram_problem):
    texts, targets, fit = ngram_problem
    x = TfidfVectorizer(
        analyzer=lambda text: [*map(str, text), *map(str, pairwise(["start", *text]))], sublinear_tf=True
    ).fit_transform(texts)
    expected = RidgeCV(PENALTIES).fit(x.toarray(), targets).predict(x.toarray()) - targets.numpy().mean(axis=0)
    np.testing.assert_allclose(outputs(fit(10_000), texts), expected, atol=1e-4)


def test_a_pruned_table_keeps_what_matters(ngram_problem):
    texts, _, fit = ngram_problem
    whole, pruned = fit(10_000), fit(80)
    assert len(pruned.table) == 80 + 1 < len(whole.table) / 2 + 10
    assert np.corrcoef(outputs(whole, texts).ravel(), outputs(pruned, texts).ravel())[0, 1] > 0.97


def test_with_many_rows_the_mix_is_logistic_regression_without_negative_weights():
    terms = torch.randn(3, 20_000, 1, dtype=torch.float64)
    labels = torch.bernoulli((2 * terms[0] + 0.5 * terms[1] - terms[2] + 1).sigmoid())[:, 0].long()
    mix = mixing.fit_mix(torch.cat([torch.zeros_like(terms), terms], dim=2), labels, SINGLE_LABEL)
    peer = LogisticRegression(C=1e6).fit(terms[:2, :, 0].T, labels)
    assert mix.scales.tolist() == pytest.approx([*peer.coef_[0], 0], abs=0.02)
    assert float(mix.bias[1] - mix.bias[0]) == pytest.approx(peer.intercept_[0], abs=0.02)
