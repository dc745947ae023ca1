"""Reads fastText's training files."""

import re
from collections.abc import Iterator
from itertools import islice

from ..raw_file import RawFile
from ..reading import Reading
from ..table import Row, Table
from .base import TextTableFormat

_LABEL = re.compile(r"(?<!\S)__label__([^\s,;]+)(?:\s+,(?=\s))?(?:\s+|$)")
_SAMPLE_LINES = 40


class FastText(TextTableFormat):
    """Lines such as "__label__a __label__b the text"."""

    name = "fastText"
    options = ("encoding",)

    def matches_text(self, raw: RawFile, reading: Reading) -> bool:
        lines = [line for line in islice(raw.lines(), _SAMPLE_LINES) if line.strip()]
        if not lines or not _LABEL.search(lines[0]):
            return False
        labelled_lines = sum("__label__" in line for line in lines)
        return labelled_lines > len(lines) / 2

    def read(self, raw: RawFile, reading: Reading) -> Table:
        is_multi_label = any(len(_LABEL.findall(line)) > 1 for line in raw.lines())

        def rows() -> Iterator[Row]:
            for number, line in enumerate(raw.lines(), start=1):
                labels = _LABEL.findall(line)
                text = _LABEL.sub("", line).strip()
                if labels or text:
                    label = labels if is_multi_label else "".join(labels)
                    yield Row(f"{raw.name}, line {number}", {"text": text, "label": label}, number)

        return Table(raw.name, {"text": "text", "label": "label"}, rows)
