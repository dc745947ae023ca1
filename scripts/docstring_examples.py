"""Shows the examples of docstrings as code in the manual's reference. mkdocstrings loads this file as an extension.

The docstrings have plain code under `Example:`, which reads well in `help` but would be taken for Markdown.
"""

import re
from typing import Any

import griffe

# The heading, and every line below it that is indented or blank.
_EXAMPLE = re.compile(r"^Example:\n((?: {4}.*\n|\n)+)", flags=re.MULTILINE)


def with_fenced_example(docstring: str) -> str:
    """Returns a dedented docstring with its example inside a Markdown code fence."""

    def fenced(example: re.Match[str]) -> str:
        return f"Example:\n    ```python\n{example[1].rstrip()}\n    ```\n\n"

    return _EXAMPLE.sub(fenced, docstring + "\n").rstrip()


class FenceExamples(griffe.Extension):
    """Rewrites each docstring as it is loaded."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = with_fenced_example(obj.docstring.value)
