"""Recognises texts and labels that are kept in two files, line by line, which would be read as two documents."""

import re
from difflib import SequenceMatcher
from pathlib import Path

from ..configuration.errors import GraphpoolError

_LABEL_WORD = re.compile(r"(?<![a-z])(labels?|targets?|y)(?![a-z])")
_NUMBER = re.compile(rb"[-+.,\de]+")
# A folder with more files than this is more likely one of documents.
_MOST_FILES = 12
_LONGEST_LABEL_LINE = 200


def check_not_parallel(folder: Path, paths: list[Path]) -> None:
    """Refuses a folder in which a file of labels has as many lines as another file."""
    if len(paths) > _MOST_FILES:
        return
    files = [path for path in paths if path.is_file()]
    label_files = [path for path in files if _LABEL_WORD.search(path.name.casefold()) and _holds_labels(path)]
    for labels in label_files:
        lines = _count_lines(labels)
        matching = [path for path in files if path not in label_files and _count_lines(path) == lines]
        if matching:
            texts = max(matching, key=lambda path: SequenceMatcher(None, path.name, labels.name).ratio())
            raise GraphpoolError(
                f"{folder} seems to have texts in {texts.name} and their labels in {labels.name}, line by line. "
                "Join them in one table with the columns text and label, such as train.csv."
            )


def _holds_labels(path: Path) -> bool:
    """Returns whether a file has short lines that repeat, as classes do, or that are all numbers."""
    with path.open("rb") as file:
        lines = [line.strip() for line in file if line.strip()]
    if len(lines) < 2 or max(map(len, lines)) > _LONGEST_LABEL_LINE:
        return False
    return len(set(lines)) < len(lines) or all(map(_NUMBER.fullmatch, lines))


def _count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for line in file if line.strip())
