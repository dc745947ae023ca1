"""Starting and stopping the server."""

import logging
import os
import signal
import socket
import threading
from contextlib import ExitStack

from ..configuration.errors import GraphpoolError
from ..predictor import PathName, Predictor
from ..runtime.messages import at_level, option, reporting, require_counts
from ..runtime.processes import require_one_process

logger = logging.getLogger(__name__)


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
    """Answer over HTTP until Ctrl-C or SIGTERM, and then finish what was accepted.

    With GRAPHPOOL_API_KEY in the environment, requests need it as a bearer token.

    Args:
        model: A `Predictor`, or a model's folder or Hub id.
        host: The address to listen on. The default lets only this machine in.
        port: 0 takes a free one.
        fast: As in `Predictor.predict`.
        max_body_bytes: A larger request gets 413.
        max_queue: With so many short requests waiting, or a quarter as many long ones, the next gets 429.
    """
    try:
        import uvicorn

        from .routes import create_app
    except ImportError as error:
        raise GraphpoolError(
            "Serving needs graphpool's extra, serve. Run: pip install fastapi uvicorn prometheus-client"
        ) from error
    require_one_process("serve")
    require_counts(max_body_bytes=max_body_bytes, max_queue=max_queue)
    predictor = model if isinstance(model, Predictor) else Predictor.from_pretrained(model)
    predictor.predict([], fast=fast)
    app = create_app(predictor, fast, api_key := os.environ.get("GRAPHPOOL_API_KEY"), max_body_bytes, max_queue)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port))
        if not api_key and listener.getsockname()[0] not in ("127.0.0.1", "::1"):
            logger.warning("Anyone who reaches this address may use the model. Set GRAPHPOOL_API_KEY to require a key.")
        logger.info(f"Serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        # Their notices are for whoever sent the text, and may name it.
        for name in ("graphpool.data", "graphpool.readers", "graphpool.encoding.features"):
            stack.enter_context(at_level(name, logging.ERROR))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
        if threading.current_thread() is threading.main_thread():
            # uvicorn raises the signal again once it has stopped, which would make a clean stop look like a failure.
            previous = signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise GraphpoolError(
            f"Cannot listen on port {port} of {host} ({error}). Choose another {option('port')} or {option('host')}."
        ) from error
    # Or each answer would wait for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
