"""Starts and stops the server. FastAPI and uvicorn are an extra, so they are imported only once it starts."""

import contextvars
import logging
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id

from ..configuration.errors import GraphpoolError
from ..jobs.promises import ReviewOptions
from ..keywords import PathName
from ..predictor import Predictor
from ..runtime.messages import at_level, option, reporting, require_counts
from ..runtime.processes import require_one_process
from .settings import ServerSettings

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
    min_accuracy: float | None = None,
    min_recall: Mapping[str, float] | None = None,
    max_novelty: float | None = None,
    name: PathName | None = None,
    max_body_bytes: int = 10_000_000,
    max_queue: int = 256,
    body_timeout: int = 20,
    shutdown_timeout: int = 25,
) -> None:
    """Answers HTTP requests with a trained model until Ctrl-C or SIGTERM, and then finishes those it has accepted.

    If the environment has GRAPHPOOL_API_KEY, a request must bring that key as a bearer token.

    Args:
        model: A model's folder or Hub id, or a `Predictor`. To choose the device or the back end, pass a `Predictor`.
        host: The address to listen on. The default lets only this machine in, and "0.0.0.0" lets others in too.
        port: The port to listen on. 0 takes a free one.
        fast: Runs a blend's encoder only where its cheap terms are unsure, as in `Predictor.predict`.
        min_accuracy: Marks answers for review, as in `Predictor.predict`. A request may give a value of its own.
        min_recall: As `min_accuracy`.
        max_novelty: As `min_accuracy`.
        name: What /info calls the model. By default, that is where it was loaded from. Of a path, clients see only
            the last part.
        max_body_bytes: The size of the largest body. A larger one gets the status 413.
        max_queue: With so many short requests waiting, or a quarter as many long ones, the next gets the status 429.
        body_timeout: A request whose body stalls for so many seconds gets the status 408.
        shutdown_timeout: So many seconds after Ctrl-C or SIGTERM, the unfinished requests get the status 503. A second
            signal has that effect at once.

    Example:
        graphpool.serve("my-model", port=8080)
    """
    try:
        from .app import create_app
        from .reviewing import limiting_notices
        from .stopping import StoppableServer, stopping_on_sigterm
    except ImportError as error:
        raise GraphpoolError(
            "Serving needs graphpool's extra, serve. Run: pip install fastapi uvicorn prometheus-client"
        ) from error
    require_one_process("serve")
    require_counts(
        max_body_bytes=max_body_bytes, max_queue=max_queue, body_timeout=body_timeout, shutdown_timeout=shutdown_timeout
    )
    predictor = model if isinstance(model, Predictor) else Predictor.from_pretrained(model)
    # A fast path or a promise that the model lacks is refused now, and not at the first request.
    predictor.predict([], fast=fast, min_accuracy=min_accuracy, min_recall=min_recall, max_novelty=max_novelty)
    if name is None:
        name = model.model.name_or_path if isinstance(model, Predictor) else model
    settings = ServerSettings(
        fast,
        max_body_bytes,
        max_queue,
        api_key=os.environ.get("GRAPHPOOL_API_KEY"),
        review=ReviewOptions(min_accuracy, min_recall, max_novelty),
        model_name=_public_name(os.fspath(name)),
        body_timeout=body_timeout,
    )

    server = StoppableServer(create_app(predictor, settings), shutdown_timeout)
    with (
        _listen(host, port) as listener,
        _keeping_texts_out_of_the_log(),
        limiting_notices(),
        stopping_on_sigterm(server),
    ):
        _announce(listener, host, has_key=bool(settings.api_key))
        # In a fresh context, messages name an option as a client sends it, even if a command started the server.
        contextvars.Context().run(server.run, [listener])


def _public_name(source: str) -> str | None:
    """Returns a Hub id as it is, and the last part of a path. A model that was never saved has no name."""
    if not source:
        return None
    if _is_hub_id(source):
        return source
    # This gives "." the name of its folder.
    return Path(source).resolve().name


def _is_hub_id(source: str) -> bool:
    try:
        validate_repo_id(source)
    except HFValidationError:
        return False
    return not Path(source).exists()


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
