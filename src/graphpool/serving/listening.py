"""Starts and stops the server. FastAPI and uvicorn are an extra, so they are imported only once it starts."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from ..configuration.errors import GraphpoolError
from ..keywords import PathName
from ..predictor import Predictor
from ..runtime.messages import at_level, option, reporting, require_counts
from ..runtime.processes import require_one_process
from .settings import ServerSettings

if TYPE_CHECKING:
    import uvicorn

logger = logging.getLogger(__name__)

_LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
# The warnings of these loggers are meant for whoever sent a text, and may quote it.
_LOGGERS_THAT_SEE_TEXTS = ("graphpool.data", "graphpool.readers", "graphpool.encoding.features")


@reporting()
def serve(
    model: PathName | Predictor,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    fast: bool = False,
    max_body_bytes: int = 10_000_000,
    max_queue: int = 256,
) -> None:
    """Answers HTTP requests with a trained model until Ctrl-C or SIGTERM, and then finishes those it has accepted.

    If the environment has GRAPHPOOL_API_KEY, a request must bring that key as a bearer token.

    Args:
        model: A model's folder or Hub id, or a `Predictor`. To choose the device or the back end, pass a `Predictor`.
        host: The address to listen on. The default lets only this machine in, and "0.0.0.0" lets others in too.
        port: The port to listen on. 0 takes a free one.
        fast: Runs a blend's encoder only where its cheap terms are unsure, as in `Predictor.predict`.
        max_body_bytes: The size of the largest body. A larger one gets the status 413.
        max_queue: With so many short requests waiting, or a quarter as many long ones, the next gets the status 429.

    Example:
        graphpool.serve("my-model", port=8080)
    """
    try:
        import uvicorn

        from .app import create_app
    except ImportError as error:
        raise GraphpoolError(
            "Serving needs graphpool's extra, serve. Run: pip install fastapi uvicorn prometheus-client"
        ) from error
    require_one_process("serve")
    require_counts(max_body_bytes=max_body_bytes, max_queue=max_queue)
    settings = ServerSettings(fast, max_body_bytes, max_queue, api_key=os.environ.get("GRAPHPOOL_API_KEY"))
    predictor = model if isinstance(model, Predictor) else Predictor.from_pretrained(model)
    # A model that has no fast path is refused now, and not at the first request.
    predictor.predict([], fast=fast)

    app = create_app(predictor, settings)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
    with _listen(host, port) as listener, _keeping_texts_out_of_the_log(), _stopping_on_sigterm(server):
        _announce(listener, host, has_key=bool(settings.api_key))
        server.run([listener])


def _is_ipv6(host: str) -> bool:
    return ":" in host


def _listen(host: str, port: int) -> socket.socket:
    """Returns a socket that listens at the address. Refuses an address that is taken or does not exist."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if _is_ipv6(host) else socket.AF_INET)
    except (OSError, OverflowError, TypeError) as error:
        raise GraphpoolError(
            f"Cannot listen on port {port} of {host} ({error}). Choose another {option('port')} or {option('host')}."
        ) from error
    # Without this, each answer would wait for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(listener: socket.socket, host: str, has_key: bool) -> None:
    """Says where the server listens, and warns if other machines can use it without a key."""
    address, port, *_ = listener.getsockname()
    if not has_key and address not in _LOOPBACK_ADDRESSES:
        logger.warning("Anyone who reaches this address may use the model. Set GRAPHPOOL_API_KEY to require a key.")
    host_in_url = f"[{host}]" if _is_ipv6(host) else host
    logger.info(f"Serving on http://{host_in_url}:{port}")


@contextmanager
def _keeping_texts_out_of_the_log() -> Iterator[None]:
    with ExitStack() as stack:
        for name in _LOGGERS_THAT_SEE_TEXTS:
            stack.enter_context(at_level(name, logging.ERROR))
        yield


@contextmanager
def _stopping_on_sigterm(server: "uvicorn.Server") -> Iterator[None]:
    """Makes SIGTERM a clean stop. uvicorn raises the signal again once it has stopped, which would end the process."""
    if threading.current_thread() is not threading.main_thread():
        # Only the main thread may handle signals.
        yield
        return

    def stop(*_: object) -> None:
        server.should_exit = True

    handler_before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler_before)
