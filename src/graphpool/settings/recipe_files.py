"""A recipe is a set of settings in a file, which comes with the package or is the user's own.

A packaged file may hold many. Its `[[axes]]` are tables of alternatives, and a name picks one from each, as in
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
    """Returns every recipe that comes with the package, by name."""
    recipes: dict[str, dict[str, Any]] = {}
    for file in sorted((resources.files(__package__) / "recipes").iterdir(), key=lambda file: file.name):
        recipes |= _recipes_in_file(file.name.removesuffix(".toml"), tomllib.loads(file.read_text(encoding="utf-8")))
    return recipes


def _recipes_in_file(file_name: str, content: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns a recipe for each way to pick one alternative from each of the file's axes."""
    axes = content.pop("axes", [])
    recipes = {}
    for names in itertools.product(*axes):
        recipe = dict(content)
        chosen = [axis[name] for axis, name in zip(axes, names, strict=True)]
        for values in chosen:
            recipe |= values
        for values, name in itertools.product(chosen, names):
            recipe |= values.get("with", {}).get(name, {})
        recipe.pop("with", None)
        recipes["/".join([file_name, *names])] = recipe
    return recipes


def load_recipe(name: str | dict[str, Any]) -> dict[str, Any]:
    """Returns the settings of a TOML or JSON file, of a packaged recipe, or of a dict."""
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
    """Returns a recipe as the text of a TOML file."""
    # TOML has no null; "none" is read back as one.
    return tomlkit.dumps({key: "none" if value is None else value for key, value in recipe.items()})
