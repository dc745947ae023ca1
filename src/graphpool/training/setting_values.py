"""Giving a setting's value, typed on the command line or read from a recipe, its field's type."""

import json
import math
import types
from enum import Enum
from typing import Any, Literal, Union, get_args, get_origin

from ..configuration.errors import GraphpoolError

_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number", dict: "a JSON object", list: "a list"}


def parse_assignments(assignments: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise GraphpoolError(f"--set takes KEY=VALUE, such as --set seed=1, not {assignment!r}.")
        if values.setdefault(key, value) != value:
            raise GraphpoolError(f"--set gives {key} twice, as {values[key]} and as {value}. Keep one.")
    return values


def _parse(text: str) -> Any:
    lowered = {"none": "null"}.get(text.lower(), text.lower())
    for attempt in (lambda: json.loads(lowered if lowered in ("true", "false", "null") else text), lambda: float(text)):
        try:
            return attempt()
        except ValueError:
            continue
    return text


def coerce(key: str, value: Any, hint: Any) -> Any:
    """`value` as the type `hint` wants it. With the hint Any, text becomes whatever it spells."""
    parsed = _parse(value) if isinstance(value, str) else value
    if hint is Any:
        return parsed
    members = get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)
    choices = [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]
    kinds = [get_origin(member) or member for member in members]
    takes_text = str in kinds or any(isinstance(kind, type) and issubclass(kind, Enum) for kind in kinds)

    if value in choices:
        return value
    if type(parsed) in (int, float) and math.isfinite(parsed):
        if int in kinds and parsed == int(parsed):
            return int(parsed)
        if float in kinds:
            return float(parsed)
    elif (
        not isinstance(parsed, str | float)
        and type(parsed) in kinds
        and not (parsed is None and list in kinds and takes_text)
    ):
        return parsed
    if takes_text and isinstance(value, str):
        return value
    wanted = [*map(str, choices), *(_DESCRIPTIONS[kind] for kind in kinds if kind in _DESCRIPTIONS)] or ["a name"]
    raise GraphpoolError(f"{key} cannot be {value!r}. It takes {' or '.join(wanted)}.")
