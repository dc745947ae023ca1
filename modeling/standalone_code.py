"""Copying the model code into a checkpoint, so that it loads where graphpool is not installed."""

import re
from pathlib import Path

# transformers loads remote code from one flat folder. In a flat copy the optional group never matches.
_RELATIVE_IMPORT = re.compile(r"^from \.(?:\.(configuration)\.)?(\w+) import", flags=re.MULTILINE)


def standalone_sources(model_type: str) -> dict[str, str]:
    """Returns the source of each file that the model needs, by file name, with its imports made flat."""
    pending = [Path(__file__).with_name(f"modeling_{model_type}.py")]
    sources: dict[str, str] = {}
    while pending:
        path = pending.pop()
        if path.name not in sources:
            source = path.read_text(encoding="utf-8")
            sources[path.name] = _RELATIVE_IMPORT.sub(r"from .\2 import", source)
            for package, module in _RELATIVE_IMPORT.findall(source):
                pending.append((path.parent.parent / package if package else path.parent) / f"{module}.py")
    return sources


def auto_map(model_type: str, family: str) -> dict[str, str]:
    """Returns where the Auto classes find each class among those files."""
    return {
        "AutoConfig": f"configuration_{model_type}.{family}Config",
        "AutoModel": f"modeling_{model_type}.{family}Model",
        "AutoModelForSequenceClassification": f"modeling_{model_type}.{family}ForSequenceClassification",
    }
