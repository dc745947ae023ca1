"""Reading labels. Each problem type has a `LabelKind`, which owns all that differs about its label cells."""

from ...task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, ProblemType
from .label_kind import LabelKind
from .multi_label import LabelSets
from .regression import Targets
from .single_label import SingleLabels

_LABEL_KINDS: dict[ProblemType, LabelKind] = {
    SINGLE_LABEL: SingleLabels(),
    MULTI_LABEL: LabelSets(),
    REGRESSION: Targets(),
}


def label_kind(problem_type: ProblemType) -> LabelKind:
    """Returns the object that reads and stores the labels of a problem type."""
    return _LABEL_KINDS[problem_type]
