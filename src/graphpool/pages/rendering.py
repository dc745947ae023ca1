"""Fills in the templates. Every value is escaped, so that a user's text stays text."""

from functools import cache

import jinja2

from .figures import quantity


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader(__package__, "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["quantity"] = quantity
    environment.filters["thousands"] = "{:,}".format
    return environment


def render(name: str, **values: object) -> str:
    """Returns the template of this name, such as "report.html", filled in with the values."""
    return _environment().get_template(f"{name}.jinja").render(**values)
