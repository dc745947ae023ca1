"""Prototypes and novelty on vectors whose truth is known."""

import numpy as np
import pytest
import torch
from sklearn.covariance import ShrunkCovariance
from sklearn.preprocessing import normalize

from graphpool.blending.prototype_fit import Examples, fit_prototypes
from graphpool.novelty.clusters import fit_clusters
from graphpool.novelty.measure import fit_measure, load_novelty, save_novelty
from graphpool.novelty.sampling import sample_rows

CENTRES = torch.randn(40, 32, generator=torch.Generator().manual_seed(0))


def around(topics):
    return CENTRES[topics] + 0.4 * torch.randn(len(topics), 32)


def test_the_term_is_the_cosine_to_each_labels_mean_under_the_shrunk_covariance():
    labels = torch.arange(60) % 4
    vectors, new = around(labels), around(labels[:8])
    found = fit_prototypes(Examples(vectors, labels, 4)).cosines(new).numpy()
    assert fit_prototypes(Examples(vectors, torch.eye(4)[labels], 4)).cosines(new) == pytest.approx(found, abs=1e-4)

    mean = vectors.mean(dim=0).numpy()
    units = normalize(vectors.numpy() - mean)
    centres = np.stack([units[labels == label].mean(axis=0) for label in range(4)])
    precision = ShrunkCovariance(shrinkage=0.8, assume_centered=True).fit(units - centres[labels]).precision_
    for text, cosines in zip(new.numpy() - mean, found, strict=True):
        lengths = [np.sqrt(text @ precision @ text * (centre @ precision @ centre)) for centre in centres]
        # The term's cosines fade a little, by one factor for each text.
        ratios = cosines / (centres @ precision @ text / lengths)
        assert ratios == pytest.approx(ratios[0], rel=1e-2) and 0.9 < ratios[0] < 1


@pytest.mark.parametrize("topics_per_label", [1, 10, 20], ids=["labels", "several topics", "no labels"])
def test_one_ordinary_text_in_twenty_passes_the_limit_and_other_topics_do(topics_per_label, tmp_path):
    topics = np.arange(600) % 20
    vectors, labels, folds = around(topics), topics // topics_per_label, np.arange(600) // 120
    measure = fit_measure(
        lambda is_learnt: fit_clusters(vectors[is_learnt], labels[is_learnt], seed=0),
        [(folds != fold, vectors[folds == fold]) for fold in range(5)],
        texts=600,
    )
    save_novelty({"kind": measure}, tmp_path / "novelty.safetensors")
    loaded = load_novelty(tmp_path / "novelty.safetensors")["kind"]
    ordinary = loaded.novelty(around(np.arange(2000) % 20))
    assert 0.02 < (ordinary > 0.95).double().mean() < 0.08 and 0.4 < ordinary.mean() < 0.55
    assert (loaded.novelty(around(20 + np.arange(200) % 20)) > 0.95).double().mean() > 0.9


def test_no_prototype_is_the_vector_of_one_text():
    labels = np.array([0, 1, 2, 3, 3, 4, 4, 4])
    vectors = around(labels)
    clusters = fit_clusters(vectors, labels, seed=0)
    assert len(clusters.prototypes) == 3 and clusters.closeness(vectors).max() < 0.995
    assert fit_clusters(vectors[:1], labels[:1], seed=0) is None


def test_a_sample_keeps_the_rare_labels():
    labels = np.array([0] * 1000 + [1] * 3 + [2] * 500)
    rows = sample_rows(np.arange(1503), labels, most=103, seed=0)
    assert np.bincount(labels[rows]).tolist() == [50, 3, 50] and (np.diff(rows) > 0).all()
