"""Reads `min_recall` where it is written as LABEL=SHARE: on a command line, or in the query of an address."""

from collections.abc import Iterable

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option


def recalls_by_label(assignments: Iterable[str]) -> dict[str, float]:
    """Returns the share of each LABEL=SHARE by its label. Refuses a malformed one, and a label that comes twice."""
    recalls: dict[str, float] = {}
    for assignment in assignments:
        malformed = f"{option('min_recall')} takes LABEL=SHARE, such as urgent=0.95, not {assignment!r}."
        # A label may contain "=", and a number cannot.
        label, _, share = assignment.rpartition("=")
        if not label:
            raise GraphpoolError(malformed)
        if label in recalls:
            raise GraphpoolError(f"{option('min_recall')} names {label!r} twice. Keep one.")
        try:
            recalls[label] = float(share)
        except ValueError:
            raise GraphpoolError(malformed) from None
    return recalls
