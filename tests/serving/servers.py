"""Servers on loopback, and what tests ask of them."""

import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from graphpool.serving.app import create_app
from graphpool.serving.settings import ServerSettings
from tests.pages.browser import program
from tests.processes import free_port

LONG = "blue " * 2000
_SETTINGS = {"fast": False, "max_body_bytes": 20_000, "max_queue": 256, "api_key": None}


def client_of(port, path=""):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=60)


@contextmanager
def serving(predictor, **settings):
    """Runs the application in a thread, and yields a client of it."""
    app = create_app(predictor, ServerSettings(**_SETTINGS | settings))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        pool.submit(server.run, [listener])
        try:
            with client_of(listener.getsockname()[1]) as client:
                yield client
        finally:
            server.should_exit = True


@contextmanager
def started(start):
    """Calls `start`, which serves on a free port, in a thread. Yields a client, whose `server` is that server."""
    running = []
    run = uvicorn.Server.run

    def note_and_run(server, sockets):
        running.append((server, sockets[0].getsockname()[1]))
        run(server, sockets)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.setattr(uvicorn.Server, "run", note_and_run)
        result = pool.submit(start)
        wait_until(lambda: running or result.done())
        assert running, result.result()
        server, port = running[0]
        try:
            with client_of(port) as client:
                client.server = server
                yield client
        finally:
            server.should_exit = True


@contextmanager
def nginx(folder, locations):
    """Runs nginx with these `location` blocks, and yields its port."""
    port = free_port()
    temporary = [f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")]
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} "
        f"http {{ access_log off; {' '.join(temporary)} server {{ listen 127.0.0.1:{port}; {locations} }} }}"
    )
    command = [program("nginx", "/usr/sbin/nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            # nginx writes this file once it listens.
            wait_until(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            assert process.poll() is None
            yield port
        finally:
            process.kill()


class Gate:
    """Holds each call of a model at its first layer until `open`, and counts the calls that reach its last one."""

    def __init__(self, model):
        self.entered = 0
        self.passed = 0
        self._is_open = threading.Event()
        last_layer = [module for name, module in model.named_modules() if name.endswith("output.dense")][-1]
        self._hooks = [
            model.get_input_embeddings().register_forward_hook(self._enter),
            last_layer.register_forward_hook(self._pass),
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.open()
        for hook in self._hooks:
            hook.remove()

    def open(self):
        self._is_open.set()

    def _enter(self, *_):
        self.entered += 1
        self._is_open.wait(60)

    def _pass(self, *_):
        self.passed += 1


def ranked(record):
    best_first = sorted(record["scores"].items(), key=lambda item: -item[1])
    return [{"label": label, "score": pytest.approx(score, abs=1e-5)} for label, score in best_first]


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
