"""Gives a setting's value the type of its field, whether it was typed as text or passed from Python."""

import json
from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, to_jsonable_python

from ..configuration.errors import GraphpoolError

_STRICT = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)
_JSON_WORDS = {"none": "null", "null": "null", "true": "true", "false": "false"}
# The keys are the first words of pydantic's error types, such as "int_type" and "finite_number".
_TYPE_DESCRIPTIONS = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "dict": "a JSON object",
    "list": "a list",
    "string": "a name",
}


def coerce(key: str, value: Any, hint: Any) -> Any:
    """Returns the value of the setting `key` in the type `hint`, or refuses it.

    With the hint `Any`, text becomes whatever it spells: "0.1" is a number, and "none" is None.
    """
    value = to_jsonable_python(value, fallback=_plain_value)
    parsed = _parse(value) if isinstance(value, str) else value
    if hint is Any:
        return parsed

    readings = [parsed, value]
    if key == "report_to" and parsed is None:
        # To Trainer, report_to="none" is a name.
        readings = [value]
    if isinstance(parsed, float) and parsed.is_integer():
        readings.insert(0, int(parsed))
    for reading in readings:
        try:
            return _adapter(hint).validate_python(reading)
        except ValidationError as error:
            problems = error.errors()
    raise GraphpoolError(f"{key} cannot be {value!r}. It takes {_describe_accepted(problems)}.")


def _plain_value(value: Any) -> Any:
    """Returns the number in a NumPy or torch scalar, and the text of any other object."""
    return value.item() if hasattr(value, "item") else str(value)


def _parse(text: str) -> Any:
    """Returns what a text spells as JSON or as a number, or else the text itself."""
    word = _JSON_WORDS.get(text.lower(), text)
    for parse in (json.loads, float):
        with suppress(ValueError):
            return parse(word)
    return text


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint, config=_STRICT)


def _describe_accepted(problems: list[ErrorDetails]) -> str:
    """Returns what a field accepts, from the error that each alternative of its type gave."""
    accepted = []
    for problem in problems:
        choices = problem.get("ctx", {}).get("expected")
        type_name = problem["type"].split("_")[0]
        if choices:
            accepted.append(choices.replace("'", ""))
        elif problem["type"] == "greater_than":
            accepted.append(f"a number above {problem['ctx']['gt']}")
        elif type_name in _TYPE_DESCRIPTIONS:
            accepted.append(_TYPE_DESCRIPTIONS[type_name])
    return " or ".join(accepted) if accepted else "a name"
