"""The terms of a blend, one in each file."""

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


def fit_terms(texts: TrainingTexts) -> list[Term]:
    """Returns every term that these texts allow, fitted on all the rows and with its out-of-fold outputs."""
    kinds = [kind for kind in TERMS if not (kind.needs_examples and texts.allows_only_prototypes)]
    terms = [term for kind in kinds for term in kind.for_texts(texts)]
    for fit_together in dict.fromkeys(term.fit_together for term in terms):
        fit_together([term for term in terms if term.fit_together is fit_together], texts)
    return terms
