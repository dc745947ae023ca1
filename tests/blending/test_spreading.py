"""The graph over the texts, and prototypes that learn from it, on vectors whose truth is known."""

import numpy as np
import pytest
import torch
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from graphpool.blending.prototype_fit import Examples, fit_prototypes
from graphpool.blending.spreading import Spreader, text_graph

CENTRES = torch.randn(6, 48, generator=torch.Generator().manual_seed(0))


def around(topics, noise=2.0):
    return CENTRES[topics] + noise * torch.randn(len(topics), 48)


def accuracy(fit, topics):
    return float((fit.cosines(around(topics)).argmax(dim=1) == topics).float().mean())


def test_the_graph_is_scikit_learns_nearest_neighbours_normalised_as_in_a_gcn(monkeypatch):
    monkeypatch.setattr("graphpool.blending.spreading._SIMILARITIES_AT_ONCE", 500)
    vectors = around(torch.arange(60) % 6)
    units = normalize((vectors - vectors.mean(dim=0)).numpy())
    is_near = kneighbors_graph(units, 7, metric="cosine").toarray()
    directed = is_near * (units @ units.T).clip(min=0) ** 3
    edges = directed + directed.T
    degrees = edges.sum(axis=1)
    assert text_graph(vectors).toarray() == pytest.approx(edges / np.sqrt(np.outer(degrees, degrees)), abs=1e-5)


def test_unlabelled_texts_improve_on_two_examples_a_label():
    topics, many = torch.arange(12) % 6, torch.arange(1200) % 6
    labelled = Examples(around(topics), topics, 6)
    spread = Spreader(labelled, around(many), names=None).fit()
    assert accuracy(spread, many) > accuracy(fit_prototypes(labelled), many) + 0.03


def test_a_fit_does_not_see_the_labels_that_it_answers():
    topics = torch.arange(30) % 6
    vectors, unlabelled, is_learnt = around(topics), around(torch.arange(200) % 6), np.arange(30) < 18
    changed = torch.where(torch.from_numpy(is_learnt), topics, (topics + 1) % 6)
    fits = [Spreader(Examples(vectors, one, 6), unlabelled, None, 0.2).fit(is_learnt) for one in (topics, changed)]
    assert fits[0].cosines(vectors).equal(fits[1].cosines(vectors))


def test_a_label_with_neither_an_example_nor_a_name_gets_no_prototype():
    topics = torch.arange(10) % 5
    fit = Spreader(Examples(around(topics), topics, 6), around(torch.arange(300) % 6), names=None).fit()
    assert fit.directions.any(dim=1).tolist() == [True] * 5 + [False]
