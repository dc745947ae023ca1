"""Turns the flags that a user gave into the library's keywords, and keywords back into flags for messages."""

import shlex
from collections.abc import Mapping
from typing import Any

# These flags are settings too, so --set may give them instead.
_FLAGS_THAT_ARE_SETTINGS = (
    "model",
    "encoder",
    "freeze_encoder",
    "lora",
    "backend",
    "prefix",
    "label_names",
    "full_depth",
    "encode_all",
    "teacher",
    "revision",
)


def keywords(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the parameters that were given, with each --set KEY=VALUE as a keyword of its own.

    Args:
        parameters: All of a command's parameters, with None for those that were not given. The values of --set are
            under "assignments".
    """
    from graphpool import GraphpoolError

    flags = dict(parameters)
    settings = _parse_assignments(flags.pop("assignments", None) or [])
    given = {name: value for name, value in flags.items() if value is not None}
    for key in settings:
        if key in flags and key not in _FLAGS_THAT_ARE_SETTINGS:
            raise GraphpoolError(f"{key} cannot be set: use {as_flag(key, None)}.")
        if key in given:
            raise GraphpoolError(f"{as_flag(key, None)} and --set {key} are the same setting. Keep one.")
    return given | settings


def _parse_assignments(assignments: list[str]) -> dict[str, str]:
    """Returns the value of each KEY=VALUE by its key. The values stay text, which the library converts."""
    from graphpool import GraphpoolError

    settings: dict[str, str] = {}
    for assignment in assignments:
        key, equals_sign, value = (part.strip() for part in assignment.partition("="))
        if not key or not equals_sign:
            raise GraphpoolError(f"--set takes KEY=VALUE, such as --set seed=1, not {assignment!r}.")
        if key in settings and settings[key] != value:
            raise GraphpoolError(f"--set gives {key} twice, as {settings[key]} and as {value}. Keep one.")
        settings[key] = value
    return settings


def as_flag(name: str, value: object) -> str:
    """Returns a keyword as a user types it here, such as `--top-k 3`. Without a value, it is the flag alone."""
    flag = name.replace("_", "-")
    if value is False:
        return f"--no-{flag}"
    if value is None or value is True:
        return f"--{flag}"
    return f"--{flag} {shlex.quote(str(value))}"
