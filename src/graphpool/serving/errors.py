"""Turns whatever goes wrong with a request into a status, and a body with `error` and `error_type`."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from ..configuration.errors import GraphpoolError

logger = logging.getLogger(__name__)


class RefusalError(Exception):
    """A reason to turn a request away. The class says how the client is told."""

    status: int
    error_type: str = "Validation"  # as Text Embeddings Inference names it
    headers: Mapping[str, str] = {}


class WrongKeyError(RefusalError):
    """The request lacks the server's API key."""

    status = 401
    headers: Mapping[str, str] = {"WWW-Authenticate": "Bearer"}


class StalledBodyError(RefusalError):
    """The client has stopped sending the request's body."""

    status = 408
    headers: Mapping[str, str] = {"Connection": "close"}


class TooLargeError(RefusalError):
    """The request has too many bytes or texts, or a text that is too long."""

    status = 413


class OverloadedError(RefusalError):
    """Too many requests are waiting for the model."""

    status = 429
    error_type = "Overloaded"
    headers: Mapping[str, str] = {"Retry-After": "1"}


def _error_response(
    status: int, message: str, error_type: str = "Validation", headers: Mapping[str, str] | None = None
) -> JSONResponse:
    # A message may quote half of a surrogate pair, which UTF-8 cannot encode.
    encodable = message.encode(errors="replace").decode()
    return JSONResponse({"error": encodable, "error_type": error_type}, status, headers)


async def _answer_refusal(_request: Request, error: RefusalError) -> JSONResponse:
    return _error_response(error.status, str(error), error.error_type, error.headers)


async def _answer_bad_input(_request: Request, error: Exception) -> JSONResponse:
    return _error_response(422, str(error))


async def _answer_departed_client(_request: Request, _error: ClientDisconnect) -> JSONResponse:
    """Nobody reads this answer, but the metrics count it. nginx has the same status for it."""
    return _error_response(499, "The client left before its answer was ready.")


async def _answer_invalid_body(_request: Request, error: RequestValidationError) -> JSONResponse:
    """Names the first thing that is wrong with a body. FastAPI's own answer would repeat the texts."""
    first = error.errors()[0]
    if first["type"] == "value_error":
        # A validator of ours raised this, and its message has the fix.
        return _error_response(422, str(first["ctx"]["error"]))
    message = first["msg"]
    if first["type"] == "model_attributes_type":
        # pydantic's own words are about Python's dictionaries.
        message = "Input should be an object"
    # A location such as ("body", "inputs", 0) has the field's name in second place.
    if len(first["loc"]) > 1:
        message = f"{first['loc'][1]}: {message}"
    return _error_response(422, f'{message}. Send JSON such as {{"inputs": "A text."}}.')


EXCEPTION_HANDLERS: dict[int | type[Exception], Callable[[Request, Any], Any]] = {
    RefusalError: _answer_refusal,
    GraphpoolError: _answer_bad_input,
    ClientDisconnect: _answer_departed_client,
    RequestValidationError: _answer_invalid_body,
}


class UnexpectedErrorMiddleware:
    """Answers any other error with 500, and logs only its class, because its message could hold a user's text.

    An exception handler cannot do this: Starlette raises the error again afterwards, and uvicorn logs all of it.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._app(scope, receive, send)
        except asyncio.CancelledError:
            # Only a server that stops cancels a request. The task ends here, so the error need not go further.
            response = _error_response(503, "The server stopped before the answer was ready. Try again.", "Unhealthy")
            await response(scope, receive, send)
        except Exception as error:
            error_name = type(error).__name__
            logger.error(f"A request to {scope.get('path')} failed with {error_name}.")
            response = _error_response(500, f"The model failed with {error_name}.", "Backend")
            await response(scope, receive, send)
