"""Recipes: settings kept in TOML files, packaged or the user's own.

A file may hold a family. Its `[[axes]]` are tables of alternatives, and a member's name picks one from each, as in
`vispool-paper/albert/natural/rte`. An alternative's `with` table holds values for combinations with other axes.
"""

import itertools
import json
import tomllib
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import tomlkit

from ..configuration.errors import GraphpoolError, reject_unknown
from ..runtime.messages import option


@cache
def packaged_recipes() -> dict[str, dict[str, Any]]:
    recipes: dict[str, dict[str, Any]] = {}
    for file in sorted((resources.files(__package__) / "recipes").iterdir(), key=lambda file: file.name):
        recipes |= _members(file.name.removesuffix(".toml"), tomllib.loads(file.read_text(encoding="utf-8")))
    return recipes


def _members(family: str, content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    axes = content.pop("axes", [])
    members = {}
    for names in itertools.product(*axes):
        recipe = dict(content)
        chosen = [axis[name] for axis, name in zip(axes, names, strict=True)]
        for values in chosen:
            recipe |= values
        for values, name in itertools.product(chosen, names):
            recipe |= values.get("with", {}).get(name, {})
        recipe.pop("with", None)
        members["/".join([family, *names])] = recipe
    return members


def load_recipe(name: str | dict[str, Any]) -> dict[str, Any]:
    """The settings of a TOML or JSON file, of a packaged recipe, or of a dict."""
    if isinstance(name, dict):
        return dict(name)
    path = Path(name)
    if not path.is_file():
        if path.suffix in (".toml", ".json"):
            raise GraphpoolError(f"There is no recipe file {name!r}. Check the path.")
        reject_unknown([name], packaged_recipes(), option("recipe"), "`graphpool recipes` lists them.")
        return dict(packaged_recipes()[name])
    try:
        text = path.read_text(encoding="utf-8-sig")
        return json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
    except ValueError as error:
        raise GraphpoolError(f'{name} is not a valid recipe ({error}). Write lines such as model = "hipool".') from None


def format_recipe(recipe: dict[str, Any]) -> str:
    # TOML has no null; "none" is read back as one.
    return tomlkit.dumps({key: "none" if value is None else value for key, value in recipe.items()})
