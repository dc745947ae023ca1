"""The terms of a blend, one in each file."""

from collections.abc import Sequence

from ..training_texts import TrainingTexts
from .embeddings import EmbeddingsTerm
from .graph import GraphTerm
from .label_attention import LabelAttentionTerm
from .layer_mean import LayerMeanTerm
from .ngrams import NGramTerm
from .prototypes import PrototypeTerm
from .spread import SpreadTerm
from .term import Term

TERMS: list[type[Term]] = [
    GraphTerm,
    LabelAttentionTerm,
    LayerMeanTerm,
    PrototypeTerm,
    SpreadTerm,
    EmbeddingsTerm,
    NGramTerm,
]


def cheap_kinds() -> list[type[Term]]:
    """Returns the kinds of terms that never need a layer of the encoder."""
    return [kind for kind in TERMS if kind.is_cheap]


def fit_terms(texts: TrainingTexts, fitted: Sequence[Term] = (), kinds: Sequence[type[Term]] = ()) -> list[Term]:
    """Returns every term that these texts allow, fitted on all the rows and with its out-of-fold outputs.

    Terms that are already `fitted` take the place of those with the same name. Any `kinds` narrow the choice.
    """
    kinds = [kind for kind in kinds or TERMS if not (kind.needs_examples and texts.allows_only_prototypes)]
    terms = [term for kind in kinds for term in kind.for_texts(texts)]
    known = {term.name: term for term in fitted}
    new = [term for term in terms if term.name not in known]
    for fit_together in dict.fromkeys(term.fit_together for term in new):
        fit_together([term for term in new if term.fit_together is fit_together], texts)
    return [known.get(term.name, term) for term in terms]
