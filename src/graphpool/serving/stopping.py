"""Stops the server within a time limit, whatever its clients do."""

import asyncio
import logging
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import uvicorn
from fastapi import FastAPI

logger = logging.getLogger(__name__)


class StoppableServer(uvicorn.Server):
    """A server that finishes its requests after a signal, but only until the time is up or a second signal comes."""

    def __init__(self, app: FastAPI, shutdown_timeout: float) -> None:
        super().__init__(uvicorn.Config(app, log_config=None, access_log=False, lifespan="off"))
        self._shutdown_timeout = shutdown_timeout

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn itself heeds only a second Ctrl-C, and not a second SIGTERM.
        if self.should_exit:
            self.force_exit = True
        super().handle_exit(sig, frame)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self._shutdown_timeout
        # Since Python 3.12, uvicorn's shutdown waits for every connection to close, even after a second signal.
        finishing = asyncio.create_task(super().shutdown(sockets))
        while not finishing.done() and not self.force_exit and loop.time() < deadline:
            await asyncio.wait([finishing], timeout=0.1)
        # The event loop cancels these requests as it closes.
        if self.server_state.tasks:
            logger.warning(f"Stopping with {len(self.server_state.tasks):,} unfinished request(s).")


@contextmanager
def stopping_on_sigterm(server: uvicorn.Server) -> Iterator[None]:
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
