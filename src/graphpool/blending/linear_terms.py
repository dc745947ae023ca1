"""The terms that ridge regression fits: a mean vector of the text, and its n-grams."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from torch import Tensor
from torch.nn import functional as F

from ..modeling.token_terms import Tokens, count_ngrams
from .folds import MOST_CROSS_VALIDATED, Folds
from .ridge import fit_large_ridge, fit_ridge

_MOST_BUCKETS = 1 << 20
_OUTPUTS_AT_ONCE = 16


class MeanTerm(NamedTuple):
    held_out: Tensor  # [scored rows, outputs]
    mean: Tensor  # [dim]
    deviation: Tensor  # [dim]
    weights: Tensor  # [dim, outputs], for the standardised vector


class NGramTerm(NamedTuple):
    held_out: Tensor  # [scored rows, outputs]
    idf: Tensor  # [buckets]
    rows: Tensor  # [buckets]
    table: Tensor  # [rows, outputs]
    offset: Tensor  # [outputs]: what the table gives the mean text


def safe_deviation(deviation: Tensor) -> Tensor:
    """deviation [dim] with a floor, as dividing by a tiny one would turn rounding into a signal."""
    return deviation.clamp(min=max(0.1 * float(deviation.mean()), 1e-3))


def _merge_copies(targets: Tensor, folds: Folds) -> tuple[NDArray[Any], NDArray[Any]]:
    """From targets [rows, outputs], each distinct text's mean target and its number of copies."""
    counts, sums = np.bincount(folds.copy_of), np.zeros((len(folds.distinct), targets.shape[1]))
    np.add.at(sums, folds.copy_of, targets.numpy())
    return sums / counts[:, None], counts


def fit_mean_term(vectors: Tensor, targets: Tensor, folds: Folds) -> MeanTerm:
    """vectors are [rows, dim], and targets [rows, outputs]."""
    mean, deviation = vectors.mean(dim=0), safe_deviation(vectors.std(dim=0, correction=0))
    scale = vectors.shape[1] ** -0.5
    x = ((vectors[folds.distinct] - mean) / deviation * scale).double().numpy()
    fit = fit_ridge(x, *_merge_copies(targets, folds))
    held_out = torch.from_numpy(fit.held_out[folds.copy_of[folds.scored]])
    return MeanTerm(held_out, mean, deviation, torch.from_numpy(x.T @ fit.dual * scale))


def bucket_count(tokens: int) -> int:
    """Enough that few n-grams of so many tokens share a bucket."""
    return min(_MOST_BUCKETS, 1 << (16 * tokens).bit_length())


def ngram_counts(tokens: Tokens, texts: int, buckets: int) -> sparse.csr_array:
    """[texts, buckets]."""
    rows, columns, counts = (part.cpu() for part in count_ngrams(tokens, buckets)[:3])
    return sparse.csr_array(
        (counts.float().numpy(), (rows.int().numpy(), columns.int().numpy())), shape=(texts, buckets)
    )


def fit_ngram_term(counts: sparse.csr_array, targets: Tensor, folds: Folds, most_values: int) -> NGramTerm:
    """counts are [rows, buckets], and targets [rows, outputs]. The table keeps at most so many values."""
    tfidf = TfidfTransformer(sublinear_tf=True)
    x = sparse.csr_array(tfidf.fit_transform(counts[folds.distinct]))
    y, copies = _merge_copies(targets, folds)
    if len(folds.distinct) <= MOST_CROSS_VALIDATED:
        fit = fit_ridge(x, y, copies)
    else:
        fit = fit_large_ridge(x, y, copies, folds.fold[folds.distinct] < folds.scored_folds)

    by_bucket, dual = x.T.tocsr(), fit.dual.astype(np.float32)
    kept = np.flatnonzero(np.diff(by_bucket.indptr))
    if len(kept) * y.shape[1] > most_values:
        # Keep the buckets that move the training texts' outputs most.
        blocks = np.split(dual, range(_OUTPUTS_AT_ONCE, y.shape[1], _OUTPUTS_AT_ONCE), axis=1)
        importance = sum(np.square(by_bucket @ block).sum(axis=1) for block in blocks) * by_bucket.power(2).sum(axis=1)
        kept = np.sort(np.argsort(-importance, kind="stable")[: most_values // y.shape[1]])
    table = torch.from_numpy(by_bucket[kept] @ dual)
    rows = torch.zeros(x.shape[1], dtype=torch.int32)
    rows[kept] = torch.arange(1, len(kept) + 1, dtype=torch.int32)
    offset = torch.from_numpy(by_bucket[kept] @ (copies / copies.sum())) @ table.double()
    held_out = torch.from_numpy(fit.held_out[folds.copy_of[folds.scored]])
    return NGramTerm(held_out, torch.from_numpy(tfidf.idf_).float(), rows, F.pad(table, (0, 0, 1, 0)), offset)
