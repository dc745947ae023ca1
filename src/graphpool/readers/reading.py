"""Holds what all the files of one source share while they are read."""

from dataclasses import dataclass, field

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from .row_store import RowStore
from .table import ReadOptions


@dataclass(frozen=True)
class Reading:
    """One reading of a source."""

    options: ReadOptions = field(default_factory=ReadOptions)
    # Whether a text file may itself be the text, or one text a line. Otherwise it must be a table.
    allow_prose: bool = False
    row_store: RowStore = field(default_factory=RowStore)
    # The keywords of the options that have applied to some file so far.
    used_options: set[str] = field(default_factory=set)


def no_subsets(name: str) -> GraphpoolError:
    """Returns the error for a `subset` of a file that has none."""
    return GraphpoolError(f"{name} has no parts to choose from. Leave {option('subset')} out.")
