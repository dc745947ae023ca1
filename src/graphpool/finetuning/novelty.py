"""The measure of novelty of a model that Trainer trained."""

import numpy as np
from torch import Tensor
from transformers import PreTrainedModel

from ..data.labelled_data import LabelledData
from ..encoding.stored_tokens import LazySequence
from ..encoding.text_vectors import compute_outputs
from ..novelty.clusters import fit_clusters
from ..novelty.measure import LAST_LAYER, Novelty, fit_measure
from ..novelty.sampling import cluster_labels, one_of_each, sample_rows
from .inputs import Inputs

# The trained model reads this many training texts once more, or so many for each label if that is more.
_MOST_TEXTS = 2000
_TEXTS_PER_LABEL = 12


def trained_novelty(
    model: PreTrainedModel, data: LabelledData, inputs: Inputs, validation: Tensor, seed: int
) -> Novelty:
    """Returns the measure whose prototypes are of training texts, and whose usual texts are the validation ones.

    validation [texts, dim] holds the validation texts' vectors.
    """
    labels = cluster_labels(data.references("train"), data.task.problem_type)
    distinct = one_of_each(data.grouping("train").families)
    rows = sample_rows(distinct, labels, max(_MOST_TEXTS, _TEXTS_PER_LABEL * len(data.task.labels)), seed)
    features = inputs.features["train"]
    vectors = compute_outputs(model, LazySequence(len(rows), lambda position: features[rows[position]])).vectors
    measure = fit_measure(
        fit=lambda _: fit_clusters(vectors, labels[rows], seed),
        splits=[(np.ones(len(rows), bool), validation)],
        texts=len(rows),
    )
    return {} if measure is None else {LAST_LAYER: measure}
