"""The server under load, on loopback."""

import http.client
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import numpy as np
import psutil

import graphpool

from .measuring import GRAPHPOOL, Row, Setup, seconds

_CLIENTS, _REQUESTS, _WARM_UP, _PREDICTED = 16, 10_000, 1000, 400


def _send(port: int, texts: list[str]) -> None:
    def client(own: list[str]) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for text in own:
                connection.request("POST", "/predict", json.dumps({"inputs": text}).encode())
                response = connection.getresponse()
                assert response.read() and response.status == 200

    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(client, (texts[first::_CLIENTS] for first in range(_CLIENTS))))


def serving(setup: Setup) -> list[Row]:
    """The default recipe on runs of 30 words. The clients share the cores with the server."""
    words = " ".join(setup.texts("hyperpartisan")).split()
    texts = [" ".join(words[start : start + 30]) for start in range(0, 30 * _REQUESTS, 30)]
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"text": text, "label": str("the" in text.split())} for text in texts[:100]]
        predictor = graphpool.train(rows, output=folder)
        predictor.predict(texts[:10])
        with psutil.Popen([*GRAPHPOOL, "serve", folder, "--port=0"], stderr=subprocess.PIPE, text=True) as server:
            try:
                port = int(next(line for line in server.stderr if line.startswith("Serving")).rpartition(":")[2])
                _send(port, texts[:_WARM_UP])
                before, turns = server.memory_info().rss, []
                # In turns, so that a slow spell of the machine hits both.
                for some in (texts[first : first + _WARM_UP] for first in range(0, _REQUESTS, _WARM_UP)):
                    answered = seconds(partial(_send, port, some))
                    turns.append((answered, seconds(partial(predictor.predict, some[:_PREDICTED]))))
                after = server.memory_info().rss
            finally:
                server.terminate()
    answering, predicting = (_WARM_UP, _PREDICTED) / np.mean(turns, axis=0)
    return [
        Row(f"`serve`, {_CLIENTS} clients", answering, "`predict`", predicting, "texts/s"),
        Row(f"Its memory after {_REQUESTS:,} more requests", after / 1e6, f"after {_WARM_UP:,}", before / 1e6, "MB"),
    ]
