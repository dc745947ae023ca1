"""Checks a request's key and then its size, before anything is parsed, and gives it up if its client leaves."""

import asyncio
import hmac
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection

from .errors import StalledBodyError, TooLargeError, WrongKeyError
from .settings import ServerSettings

_ANY_JSON: TypeAdapter[object] = TypeAdapter(Any)


class _ApiKey(HTTPBearer):
    """A dependency that refuses a request without the server's key. A server without a key lets every request in.

    The base class tells FastAPI how to describe the key. The header is parsed here, because what the base class
    accepts as a bearer token differs between versions.
    """

    async def __call__(self, request: HTTPConnection) -> None:
        settings: ServerSettings = request.app.state.settings
        if not settings.api_key:
            return
        # Starlette decodes headers as Latin-1, so this gives back the bytes that were sent.
        scheme, _, given = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        if scheme.lower() != b"bearer" or not given.strip():
            raise WrongKeyError("The API key is missing. Send it as Authorization: Bearer KEY.")
        if not _is_key(given.strip(), settings.api_key):
            raise WrongKeyError("The API key is wrong. Ask whoever runs this server for the right one.")


def _is_key(given: bytes, key: str) -> bool:
    """Says whether the bytes spell the key. curl sends an umlaut as UTF-8, and Python's requests as Latin-1."""
    # A key that comes from a file often ends in a line feed, which no header can hold.
    expected = key.encode(errors="surrogateescape").strip()
    return hmac.compare_digest(given, expected) or hmac.compare_digest(given.decode("latin-1").encode(), expected)


require_key = _ApiKey(scheme_name="ApiKey", description="The server's GRAPHPOOL_API_KEY.")


class _ReadRequest(Request):
    """A request whose body has been read."""

    def __init__(self, request: Request, content: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._content = content

    async def body(self) -> bytes:
        return self._content


class _JsonRequest(_ReadRequest):
    """A request whose body counts as JSON, whatever its content type says."""

    def __init__(self, request: Request, content: bytes) -> None:
        # `curl -d` calls every body a form, and a browser's `fetch` calls a string plain text.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request, content)
        try:
            # Python's own parser lets half of a surrogate pair through, on which a tokenizer fails.
            self._parsed = _ANY_JSON.validate_json(content)
        except ValidationError as error:
            raise RequestValidationError(error.errors(include_input=False)) from None

    async def json(self) -> object:
        return self._parsed


class UploadRoute(APIRoute):
    """A route that needs the key and takes a body. Its work is cancelled if the client leaves.

    FastAPI reads a declared body, whatever its size, before it runs any dependency. So this route checks the key and
    reads the body first, and then leaves the rest to FastAPI.
    """

    request_class = _ReadRequest

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def admit_and_handle(request: Request) -> Response:
            await require_key(request)
            content = await _read_body(request)
            return await _while_client_waits(request, handle(self.request_class(request, content)))

        return admit_and_handle


class JsonRoute(UploadRoute):
    """An `UploadRoute` whose body is JSON."""

    request_class = _JsonRequest


async def _read_body(request: Request) -> bytes:
    """Returns the request's body. Refuses one that stalls, and one that is too large as soon as that shows."""
    settings: ServerSettings = request.app.state.settings
    too_large = f"A request holds at most {settings.max_body_bytes:,} bytes. Send less at a time."
    if int(request.headers.get("content-length", 0)) > settings.max_body_bytes:
        raise TooLargeError(too_large)
    content = bytearray()
    pieces = request.stream()
    while len(content) <= settings.max_body_bytes:
        try:
            async with asyncio.timeout(settings.body_timeout):
                content += await anext(pieces)
        except StopAsyncIteration:
            return bytes(content)
        except TimeoutError:
            raise StalledBodyError(
                f"No more of the request arrived for {settings.body_timeout} seconds. Send it again."
            ) from None
    raise TooLargeError(too_large)


async def _while_client_waits(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    """Returns the response of the work, unless the client leaves first. The request's body must have been read."""
    answer = asyncio.create_task(work)
    # After the body, the only message that can come says that the connection is closed.
    departure = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, departure], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        answer.cancel()
        departure.cancel()
