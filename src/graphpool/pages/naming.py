"""What the pages call a text, a model and the data. A page is passed on, so no name holds a local folder."""

import os
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from transformers import PreTrainedConfig

# The explanation page uses this file too, and should not wait for scikit-learn.
if TYPE_CHECKING:
    from ..evaluation.scoring import Evaluation

# The place of a table's row is the table's name and then this. That of a document is its path.
_ROW_IN_PLACE = re.compile(r", (row|line|position) \d+$")
# A word that starts with "/" or with a drive, such as "C:\".
_ROOT_OF_PATH = re.compile(r"""(?<![^\s'"(=])(/|[A-Za-z]:\\)(?=[^/\\])""")


def text_name(identifier: str | int | None, row: int) -> str:
    """Returns what every page calls a text: its id, or else its row, as the results number it."""
    if identifier is None or identifier == "":
        return f"row {row}"
    # A bare number could be taken for a row.
    if str(identifier).isdecimal():
        return f"id {identifier}"
    return str(identifier)


def model_name(config: PreTrainedConfig) -> str | None:
    """Returns the Hub id or the folder's name from which a model was loaded, or None if it was not loaded."""
    if not config.name_or_path:
        return None
    path = Path(config.name_or_path)
    if path.exists() or path.is_absolute():
        return path.resolve().name
    return config.name_or_path


def model_description(name: str | None, training: dict[str, Any]) -> str:
    """Returns a model's name and what its training record says that it is, as in "router (vispool on e5-small)"."""
    settings = training.get("settings")
    if not settings:
        return name or "An unnamed model"
    kind = f"{settings['model']} on {settings['encoder']}"
    return f"{name} ({kind})" if name else kind


def data_name(evaluation: "Evaluation") -> str:
    """Returns the name of the file, the folder or the dataset from which the texts of an evaluation came."""
    places = evaluation.data.splits[evaluation.split]["place"].to_pylist()
    sources = {_ROW_IN_PLACE.sub("", place) for place in places}
    return evaluation.data.hub_dataset or _common_path(sources).name or f"{len(sources):,} files"


def without_folders(message: str) -> str:
    """Returns a message in which each absolute path of this computer is cut down to its last name.

    A folder's name may hold spaces, and a label may look like a path, so only a folder that exists is taken out.
    """
    for root in reversed(list(_ROOT_OF_PATH.finditer(message))):
        before, rest = message[: root.start()], message[root.start() :]
        # The longest comes first.
        folders = [rest[: end + 1] for end in range(len(rest) - 1, len(root[0]), -1) if rest[end] == os.sep]
        message = before + rest.removeprefix(next(filter(os.path.isdir, folders), ""))
    return message


def _common_path(paths: Iterable[str]) -> Path:
    """Returns the start that the paths share, which is nothing if only some of them are absolute."""
    levels = zip(*(Path(path).parts for path in paths), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1, levels)
    return Path(*(names[0] for names in shared))
