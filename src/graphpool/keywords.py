"""The keywords that say how to read data, as types that an editor can complete and a type checker can check."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

PathName = str | os.PathLike[str]
# A frame's columns may be numbers, and a number also names a column by its position.
Column = str | int
BackendName = Literal["torch", "int8", "bf16"]


class _Indexable(Protocol):
    def __getitem__(self, key: Any, /) -> Any: ...


# A path or a Hub id, or data in memory. Frames and datasets are known by what they can do, as none need be installed.
Data = PathName | Iterable[Any] | _Indexable
# Names in a list or between commas, their descriptions in a dict, or a table with the columns label and description.
Labels = Mapping[Any, str | None] | Data


class FileKeywords(TypedDict, total=False):
    """How to read the files that data comes in."""

    plain_text: Literal["document", "lines"] | None
    header: bool | None
    quotes: Literal["double", "single", "backslash", "none"] | None
    files_folder: PathName | None
    skip_unreadable: bool


class ReadingKeywords(FileKeywords, total=False):
    """The keywords of `load_data`, which every call that reads data takes. What is not given is worked out."""

    text_column: Column | Sequence[Column] | None
    pair_column: Column | None
    label_column: Column | Sequence[Column] | None
    id_column: Column | None
    group_column: Column | None
    time_column: Column | None
    weight_column: Column | None
    problem_type: str | None
    encoding: str | None
    subset: str | None
