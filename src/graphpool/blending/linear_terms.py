"""The terms that ridge regression fits: a mean vector of the text, and its n-grams."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from ..modeling.token_terms import Tokens, count_ngrams
from .folds import Folds
from .ridge import fit_ridge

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

    @classmethod
    def of(cls, held_out: Any, idf: Any, kept: Any, table: Any, mean: Any) -> "NGramTerm":
        """From arrays: the weights [kept, outputs] of some buckets [kept], and the mean text's values there [kept]."""
        rows = torch.zeros(len(idf), dtype=torch.int32)
        rows[kept] = torch.arange(1, len(kept) + 1, dtype=torch.int32)
        padded, offset = F.pad(torch.from_numpy(table), (0, 0, 1, 0)), torch.from_numpy(mean @ table).double()
        return cls(torch.from_numpy(held_out).double(), torch.from_numpy(idf), rows, padded, offset)


def safe_deviation(deviation: Tensor) -> Tensor:
    """deviation [dim] with a floor, as dividing by a tiny one would turn rounding into a signal."""
    return deviation.clamp(min=max(0.1 * float(deviation.mean()), 1e-3))


def as_targets(labels: Tensor, outputs: range) -> NDArray[np.float32]:
    """Some columns [rows, outputs] of what ridge regression fits, from class numbers [rows] or floats [rows, all]."""
    columns = labels[:, None] == torch.tensor(outputs) if labels.ndim == 1 else labels[:, outputs.start : outputs.stop]
    return columns.float().numpy()


def merge_copies(labels: Tensor, outputs: int, folds: Folds) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each distinct text's mean targets [texts, outputs], and its number of copies. labels are as in `as_targets`."""
    counts = np.bincount(folds.copy_of)
    sums = [np.bincount(folds.copy_of, as_targets(labels, range(one, one + 1))[:, 0]) for one in range(outputs)]
    return np.column_stack(sums) / counts[:, None], counts


def fit_mean_term(vectors: Tensor, y: NDArray[Any], copies: NDArray[Any], folds: Folds) -> MeanTerm:
    """vectors [texts, dim] are those of the distinct texts, and the next two as `merge_copies` gives them."""
    mean, deviation = vectors.mean(dim=0), safe_deviation(vectors.std(dim=0, correction=0))
    scale = vectors.shape[1] ** -0.5
    x = ((vectors - mean) / deviation * scale).double().numpy()
    fit = fit_ridge(x, y, copies)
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


def fit_ngram_term(
    counts: sparse.csr_array, y: NDArray[Any], copies: NDArray[Any], folds: Folds, most_values: int
) -> NGramTerm:
    """As `fit_mean_term`, for counts [texts, buckets]. The table keeps at most so many values."""
    idf = inverse_frequencies(np.bincount(counts.indices, minlength=counts.shape[1]), len(y))
    x = weigh_ngrams(counts, idf)
    fit = fit_ridge(x, y, copies)
    by_bucket, dual = x.T.tocsr(), fit.dual.astype(np.float32)
    kept = np.flatnonzero(np.diff(by_bucket.indptr))
    if len(kept) * y.shape[1] > most_values:
        blocks = np.split(dual, range(_OUTPUTS_AT_ONCE, y.shape[1], _OUTPUTS_AT_ONCE), axis=1)
        sizes = sum(np.square(by_bucket @ block).sum(axis=1) for block in blocks)
        kept = most_important(sizes, by_bucket.power(2).sum(axis=1), most_values // y.shape[1])
    table, mean = by_bucket[kept] @ dual, by_bucket[kept] @ (copies / copies.sum())
    return NGramTerm.of(fit.held_out[folds.copy_of[folds.scored]], idf, kept, table, mean)


def inverse_frequencies(texts_with: NDArray[Any], texts: int) -> NDArray[np.float32]:
    """[buckets], from how many of the texts have each."""
    return (1 + np.log((1 + texts) / (1 + texts_with))).astype(np.float32)


def weigh_ngrams(counts: sparse.csr_array, idf: NDArray[np.float32]) -> sparse.csr_array:
    """Turn counts [texts, buckets] into the x of `NGrams`, in place."""
    counts.data[:] = (1 + np.log(counts.data)) * idf[counts.indices]
    lengths = np.sqrt(counts.power(2) @ np.ones(counts.shape[1], np.float32))
    counts.data /= np.repeat(lengths, np.diff(counts.indptr))
    return counts


def most_important(squared_weights: Any, squared_values: NDArray[Any], count: int) -> NDArray[Any]:
    """The buckets that move the training texts' outputs most, from two sums [buckets]."""
    return np.sort(np.argsort(-squared_weights * squared_values, kind="stable")[:count])
