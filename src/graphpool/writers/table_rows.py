"""Records as the rows of a table."""

from typing import Any


def flatten_record(record: dict[str, Any], ranked: bool = False, keep_lists: bool = False) -> dict[str, Any]:
    """A record as a row of a table: a column for each label's score or, if `ranked`, two for each place."""
    cells: dict[str, Any] = {}
    for key, value in record.items():
        if key == "scores" and ranked:
            for place, (label, score) in enumerate(value.items(), start=1):
                cells |= {f"label:{place}": label, f"score:{place}": score}
        elif key == "scores":
            cells |= {f"score:{label}": score for label, score in value.items()}
        elif key == "evidence" and isinstance(value, list):
            cells[key] = "\n".join(map(_quoted, value))
        elif keep_lists or not isinstance(value, list):
            cells[key] = value
        elif key == "embedding":
            cells |= {f"embedding:{number}": one for number, one in enumerate(value)}
        else:
            cells[key] = "|".join(map(str, value))
    return cells


def _quoted(quotation: dict[str, Any]) -> str:
    label = f"{quotation['label']}: " if "label" in quotation else ""
    return label + " ".join(quotation["text"].split()) + (f" (page {quotation['page']})" if "page" in quotation else "")
