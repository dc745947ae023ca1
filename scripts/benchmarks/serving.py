"""Measures the server under load, with its clients on the same machine."""

import http.client
import json
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psutil

import graphpool

from .measuring import GRAPHPOOL, Row, Setup, seconds

_CLIENTS = 16
_WORDS_PER_TEXT = 30
_REQUESTS = 10_000
# The server and `predict` take turns, so that a slow spell of the machine hits both.
_REQUESTS_PER_TURN = 1000
_PREDICTIONS_PER_TURN = 400


def _send(port: int, texts: list[str]) -> None:
    """Sends each text in a request of its own, from several clients at once."""

    def client(share: list[str]) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for text in share:
                connection.request("POST", "/predict", json.dumps({"inputs": text}).encode())
                response = connection.getresponse()
                assert response.read() and response.status == 200

    with ThreadPoolExecutor(_CLIENTS) as pool:
        list(pool.map(client, (texts[first::_CLIENTS] for first in range(_CLIENTS))))


def serving(setup: Setup) -> list[Row]:
    """Measures the server's throughput beside that of `predict`, and how far its memory grows.

    The model is the default recipe's. The clients share the cores with the server.
    """
    words = " ".join(setup.texts("hyperpartisan")).split()
    starts = range(0, _WORDS_PER_TEXT * _REQUESTS, _WORDS_PER_TEXT)
    texts = [" ".join(words[start : start + _WORDS_PER_TEXT]) for start in starts]
    server_seconds = []
    predict_seconds = []
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"text": text, "label": str("the" in text.split())} for text in texts[:100]]
        predictor = graphpool.train(rows, output=folder)
        predictor.predict(texts[:10])
        with psutil.Popen([*GRAPHPOOL, "serve", folder, "--port=0"], stderr=subprocess.PIPE, text=True) as server:
            try:
                announcement = next(line for line in server.stderr if line.startswith("Serving"))
                port = int(announcement.rpartition(":")[2])
                _send(port, texts[:_REQUESTS_PER_TURN])
                memory_before = server.memory_info().rss / 1e6
                for first in range(0, _REQUESTS, _REQUESTS_PER_TURN):
                    turn = texts[first : first + _REQUESTS_PER_TURN]
                    server_seconds.append(seconds(partial(_send, port, turn)))
                    predict_seconds.append(seconds(partial(predictor.predict, turn[:_PREDICTIONS_PER_TURN])))
                memory_after = server.memory_info().rss / 1e6
            finally:
                server.terminate()
    server_rate = _REQUESTS_PER_TURN / statistics.fmean(server_seconds)
    predict_rate = _PREDICTIONS_PER_TURN / statistics.fmean(predict_seconds)
    memory_work = f"Its memory after {_REQUESTS:,} more requests"
    return [
        Row(f"`serve`, {_CLIENTS} clients", server_rate, "`predict`", predict_rate, "texts/s"),
        Row(memory_work, memory_after, f"after {_REQUESTS_PER_TURN:,}", memory_before, "MB"),
    ]
