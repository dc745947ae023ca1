"""The error that graphpool raises for a mistake its user can fix."""

import difflib
from collections.abc import Collection, Iterable


class GraphpoolError(ValueError):
    """Reports bad input or settings, in a message that names the cause and the fix.

    Example:
        try:
            graphpool.train("tickets.csv")
        except graphpool.GraphpoolError as error:
            print(error)
    """


def reject_unknown(names: Iterable[str], known: Collection[str], owner: str, otherwise: str | None = None) -> None:
    """Refuses the first of `names` that is not `known`, and suggests what was meant."""
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.7)
            otherwise = otherwise or f"Choose from: {', '.join(sorted(known))}."
            hint = f"Did you mean {close[0]!r}?" if close else otherwise
            raise GraphpoolError(f"{owner} has no option {name!r}. {hint}")
