"""Finds `min_accuracy`, `min_recall` and `max_novelty` in a request, wherever its client has put them.

The values are passed on as they came, so that the library judges them, and its messages name them.
"""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from fastapi import Request
from starlette.datastructures import QueryParams

from ..configuration.errors import GraphpoolError
from ..jobs.promises import ReviewOptions
from ..jobs.recall_assignments import recalls_by_label
from .bodies import SHARE_SCHEMA

_NAMES = [field.name for field in fields(ReviewOptions)]
# The options of the query, as OpenAPI describes them. FastAPI does not know of them, as they are read here.
REVIEW_QUERY = [
    {"name": "min_accuracy", "in": "query", "schema": SHARE_SCHEMA},
    {
        "name": "min_recall",
        "in": "query",
        "description": "A label and its recall, as LABEL=SHARE. It may be repeated.",
        "schema": {"type": "array", "items": {"type": "string"}},
    },
    {"name": "max_novelty", "in": "query", "schema": SHARE_SCHEMA},
]


async def review_of_json_request(request: Request) -> ReviewOptions:
    """Returns the server's options, with those of the query, the body and its `parameters` in their place."""
    return _over_defaults(request, _requested(request.query_params, await request.json()))


async def review_of_upload(request: Request) -> ReviewOptions:
    """Returns the server's options, with those of the query in their place."""
    return _over_defaults(request, _requested(request.query_params, body=None))


async def refuse_review_options(request: Request) -> None:
    """Refuses the options on a route that classifies nothing."""
    names = list(_requested(request.query_params, await request.json()))
    if names:
        raise GraphpoolError(f"This route gives no answer to review. Leave {names[0]} out, or send it to /predict.")


def _over_defaults(request: Request, requested: dict[str, Any]) -> ReviewOptions:
    options: ReviewOptions = replace(request.app.state.settings.review, **requested)
    # Checking them before they wait keeps a bad value out of the batch of a good one that equals it, as true and 1 do.
    options.check(request.app.state.service.task)
    return options


def _requested(query: QueryParams, body: object) -> dict[str, Any]:
    """Returns the options that a request gives, by name. Refuses one that has two values."""
    requested: dict[str, Any] = {}
    for name, value in [*_in_query(query), *_in_body(body)]:
        if name in requested and requested[name] != value:
            raise GraphpoolError(f"The request gives {name} twice, with different values. Keep one.")
        requested[name] = value
    return requested


def _in_query(query: QueryParams) -> Iterator[tuple[str, object]]:
    for name in ("min_accuracy", "max_novelty"):
        for text in query.getlist(name):
            try:
                yield name, float(text)
            except ValueError:
                raise GraphpoolError(f"{name} takes a share, such as 0.95, not {text!r}.") from None
    if "min_recall" in query:
        yield "min_recall", recalls_by_label(query.getlist("min_recall"))


def _in_body(body: object) -> list[tuple[str, object]]:
    if not isinstance(body, dict):
        return []
    _refuse_in_inputs(body.get("inputs"))
    return [*_in_object(body), *_in_object(body.get("parameters"))]


def _refuse_in_inputs(inputs: object) -> None:
    """Refuses an option that stands beside a text, as in {"inputs": {"text": "A text.", "min_accuracy": 0.9}}."""
    items = inputs if isinstance(inputs, list) else [inputs]
    for item in items:
        for name, _ in _in_object(item):
            raise GraphpoolError(f"{name} applies to a whole request. Move it from inputs to parameters.")


def _in_object(value: object) -> list[tuple[str, object]]:
    """Returns the options in a JSON object. Many clients send null for what is not set, so that counts as absent."""
    if not isinstance(value, dict):
        return []
    return [(name, value[name]) for name in _NAMES if value.get(name) is not None]
