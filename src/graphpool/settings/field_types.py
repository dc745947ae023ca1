"""Giving a setting's value, typed as text or passed from Python, the type of its field."""

import json
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from ..configuration.errors import GraphpoolError

_STRICT = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)
_WANTED = {"bool": "true or false", "int": "a whole number", "float": "a number", "finite": "a number"}
_WANTED |= {"dict": "a JSON object", "list": "a list", "string": "a name"}


def _spelt(text: str) -> Any:
    """What a text spells as JSON or as a number, else the text."""
    word = {"none": "null", "null": "null", "true": "true", "false": "false"}.get(text.lower(), text)
    for parse in (json.loads, float):
        with suppress(ValueError):
            return parse(word)
    return text


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=_STRICT)


def coerce(key: str, value: Any, hint: Any) -> Any:
    """`value` as the type `hint` wants it. With the hint Any, text becomes whatever it spells."""
    value = to_jsonable_python(value, fallback=lambda other: other.item() if hasattr(other, "item") else str(other))
    spelt = _spelt(value) if isinstance(value, str) else value
    if hint is Any:
        return spelt
    # To Trainer, report_to="none" is a name.
    readings = [value] if key == "report_to" and spelt is None else [spelt, value]
    if isinstance(spelt, float) and spelt.is_integer():
        readings.insert(0, int(spelt))
    for reading in readings:
        try:
            return _adapter(hint).validate_python(reading)
        except ValidationError as error:
            problems = error.errors()
    wanted = [
        problem.get("ctx", {}).get("expected", "").replace("'", "") or _WANTED.get(problem["type"].split("_")[0])
        for problem in problems
    ]
    raise GraphpoolError(f"{key} cannot be {value!r}. It takes {' or '.join(filter(None, wanted)) or 'a name'}.")
