"""What a blend knows beside its labelled texts: the labels' names and descriptions, and the unlabelled texts."""

import logging
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import pyarrow as pa
import torch
from torch import Tensor

from ..configuration.errors import GraphpoolError
from ..data.labelled_data import LabelledData, examples_of
from ..data.labels.given import words_of
from ..data.unlabelled import distinct_sample
from ..encoding.features import Features
from ..encoding.stored_tokens import LazySequence
from ..modeling.term_module import MeanSource
from ..readers.table import listing
from ..runtime.messages import option
from ..settings.run_settings import Settings
from .frozen_encoder import FrozenEncoder

logger = logging.getLogger(__name__)

# Beyond this many labels, a blend has only its prototypes, and takes no unlabelled texts. The other terms, and the
# guesses for those texts, grow faster than the number of labels.
MOST_LABELS_FOR_ALL_TERMS = 1000
_TEXTS_FOR_MEAN = 500


class Hints(NamedTuple):
    """The names and the unlabelled texts, in the space of the mean vectors that prototypes read."""

    source: MeanSource  # where those vectors come from
    names: Tensor | None  # [labels, dim]: a unit vector for each label that has words, and zeros for the others
    unlabelled: Tensor | None  # [texts, dim]
    lacks_examples: Tensor  # booleans [labels]: the label is known only by its name or description
    # Where the encoder has learnt from the training texts, these are new texts' cosines [texts, labels] to prototypes.
    new_texts_cosines: Tensor | None = None


def check_labels_have_words(data: LabelledData, settings: Settings) -> None:
    """Refuses labels that have no example, no description and no name to go by. A few among many get a warning."""
    lacking = list(compress(data.task.labels, data.lacks_examples()))
    undescribed = [label for label in lacking if not data.descriptions[label]]
    unknown = [label for label in undescribed if not (settings.label_names and words_of(label))]
    if not unknown:
        return
    fix = (
        f"Label some rows, or give {option('labels')} a description of each, in a dict or in a table with the columns "
        "label and description."
    )
    if settings.label_names and 2 * len(unknown) < len(data.descriptions):
        logger.warning(f"No row has {listing(unknown)}, and such a name says little, so expect mistakes. {fix}")
        return
    cause = "their names are not words" if settings.label_names else f"{option('label_names', False)} is given"
    raise GraphpoolError(f"Nothing can be learnt of {listing(unknown)}: no row has them, and {cause}. {fix}")


def label_words(data: LabelledData, settings: Settings) -> list[str | None]:
    """Returns what stands for each label: its description, or else its name as words, or else nothing."""
    # A name describes one text, and not how two texts relate.
    uses_names = settings.label_names and not data.task.pairs
    words = []
    for label, lacks_examples in zip(data.task.labels, data.lacks_examples(), strict=True):
        name = words_of(label) if uses_names else None
        last_resort = label if lacks_examples else None
        words.append(data.descriptions.get(label) or name or last_resort)
    return words


def usable_unlabelled(data: LabelledData, settings: Settings) -> pa.Table | None:
    """Returns the unlabelled texts that a blend learns from, and says why it leaves out any others."""
    if data.unlabelled is None:
        return None
    total = len(data.unlabelled)
    if not data.task.problem_type.has_exclusive_labels or len(data.task.labels) > MOST_LABELS_FOR_ALL_TERMS:
        logger.warning(
            f"The {total:,} unlabelled texts are not used. Only a single-label model with up to "
            f"{MOST_LABELS_FOR_ALL_TERMS:,} labels learns from them."
        )
        return None
    return sample_unlabelled(data.unlabelled, settings)


def sample_unlabelled(rows: pa.Table, settings: Settings) -> pa.Table:
    """Returns as many distinct rows as the settings allow, and says how many those are."""
    sample = distinct_sample(rows, settings.most_unlabelled, settings.data_seed)
    message = f"Using {len(sample):,} of the {len(rows):,} unlabelled texts."
    drawn = min(len(rows), settings.most_unlabelled)
    if drawn < len(rows):
        message += f" {drawn:,} were drawn at random, which the setting most_unlabelled changes."
    if len(sample) < drawn:
        message += f" {drawn - len(sample):,} are near-copies of others."
    logger.info(message)
    return sample


def encode_hints(
    encoder: FrozenEncoder,
    data: LabelledData,
    settings: Settings,
    unlabelled: pa.Table | None,
    train: Sequence[Features],
) -> Hints:
    """Returns the hints of some data, with these of its unlabelled texts. `train` holds the labelled texts."""
    vectors = None
    if unlabelled is not None:
        features = encoder.tokenize(examples_of(unlabelled), "unlabelled texts")
        vectors = encoder.mean_vectors(features, "unlabelled texts")

    def mean_text() -> Tensor:
        if vectors is not None:
            return vectors.mean(dim=0)
        step = max(1, len(train) // _TEXTS_FOR_MEAN)
        sample = LazySequence(len(train) // step, lambda position: train[position * step])
        return encoder.mean_vectors(sample, "train texts").mean(dim=0)

    names = encoder.name_directions(label_words(data, settings), mean_text)
    return Hints(encoder.source, names, vectors, torch.from_numpy(data.lacks_examples()))
