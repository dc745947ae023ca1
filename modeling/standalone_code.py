"""Copying the model code into a checkpoint, so that it loads where graphpool is not installed.

Whoever trusts a checkpoint has to read its code, so the copy leaves out the modules that its model does not use.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError

# transformers loads remote code from one flat folder. In a flat copy the optional group never matches.
_RELATIVE_IMPORT = re.compile(r"^from \.(?:\.(configuration)\.)?(\w+) import (\([^)]*\)|.*)", flags=re.MULTILINE)


class LeftOut:
    """In a checkpoint's copy of the code, this stands for each class and function of a module that was left out."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise GraphpoolError(
            "This checkpoint holds only the code for the config that it was saved with. "
            "For any other, install graphpool, and import it before you load the model."
        )


def standalone_sources(model_type: str, unused: Collection[str] = ()) -> dict[str, str]:
    """Returns the source of each file that the model needs, by file name, with its imports made flat.

    The modules in `unused` are left out, and so is any that only they import.
    """

    def flat_import(match: re.Match[str]) -> str:
        _, module, names = match.groups()
        if module not in unused:
            return f"from .{module} import {names}"
        stand_ins = ", ".join(f"LeftOut as {name}" for name in re.findall(r"\w+", names))
        return f"from .standalone_code import {stand_ins}"

    pending = [Path(__file__).with_name(f"modeling_{model_type}.py")]
    sources: dict[str, str] = {}
    while pending:
        path = pending.pop()
        if path.name in sources:
            continue
        source = path.read_text(encoding="utf-8")
        sources[path.name] = _RELATIVE_IMPORT.sub(flat_import, source)
        for package, module, _ in _RELATIVE_IMPORT.findall(source):
            if module not in unused:
                pending.append((path.parent.parent / package if package else path.parent) / f"{module}.py")
    return sources


def auto_map(model_type: str, family: str) -> dict[str, str]:
    """Returns where the Auto classes find each class among those files."""
    return {
        "AutoConfig": f"configuration_{model_type}.{family}Config",
        "AutoModel": f"modeling_{model_type}.{family}Model",
        "AutoModelForSequenceClassification": f"modeling_{model_type}.{family}ForSequenceClassification",
    }
