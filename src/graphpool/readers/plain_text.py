"""Text files with one text a line."""

import re
from collections.abc import Iterator
from itertools import islice

from .raw_file import RawFile
from .table import Row, Table

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__([^\s,;]+)(?:\s+,(?=\s))?(?:\s+|$)")


def read_lines(raw: RawFile) -> Table:
    """Every line is a text, even an empty one, so that results line up with the input."""

    def rows() -> Iterator[Row]:
        for number, line in enumerate(raw.lines(), start=1):
            yield Row(f"{raw.name}, line {number}", {"text": line.removesuffix("\n")}, number)

    return Table(raw.name, {"text": "text"}, rows)


def is_fasttext(raw: RawFile) -> bool:
    lines = [line for line in islice(raw.lines(), 40) if line.strip()]
    return bool(lines and _FASTTEXT_LABEL.search(lines[0])) and 2 * sum("__label__" in line for line in lines) > len(
        lines
    )


def read_fasttext(raw: RawFile) -> Table:
    """Lines such as "__label__a __label__b the text"."""
    has_several = any(len(_FASTTEXT_LABEL.findall(line)) > 1 for line in raw.lines())

    def rows() -> Iterator[Row]:
        for row in read_lines(raw).rows():
            labels, text = (
                _FASTTEXT_LABEL.findall(row.cells["text"]),
                _FASTTEXT_LABEL.sub("", row.cells["text"]).strip(),
            )
            if labels or text:
                yield row._replace(cells={"text": text, "label": labels if has_several else "".join(labels)})

    return Table(raw.name, {"text": "text", "label": "label"}, rows)
