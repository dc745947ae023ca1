"""Clients that leave or stall, and a server that is told to stop."""

import http.client
import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import torch

from graphpool import serve
from tests.processes import GRAPHPOOL, environment
from tests.readers.documents import pdf
from tests.serving.servers import LONG, Gate, client_of, metric, ranked, serving, started, wait_until


def send(client, path, body, size=None):
    """Sends a request and returns its connection. With a `size` above the body's, the request stalls."""
    connection = http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=60)
    connection.request("POST", path, body, headers={"Content-Length": size or len(body)})
    return connection


@pytest.mark.parametrize("path", ["/predict", "/explain", "/document?name=a.txt"])
def test_the_work_for_clients_that_have_left_is_dropped(client, predictor, path):
    left_before = metric(client, "graphpool_requests_total", status="499")
    body = json.dumps({"inputs": LONG})
    with Gate(predictor.model) as gate:
        connections = [send(client, path, body)]
        wait_until(lambda: gate.entered)
        connections += [send(client, path, body), send(client, path, body)]
        wait_until(lambda: metric(client, "graphpool_waiting_requests", lane="long") == 2)
        for connection in connections:
            connection.close()
        wait_until(lambda: metric(client, "graphpool_requests_total", status="499") == left_before + 3)
        assert metric(client, "graphpool_waiting_requests") == 0
        gate.open()
        wait_until(lambda: not torch.nn.modules.module._global_forward_pre_hooks)
        assert (gate.entered, gate.passed) == (1, 0)
        assert client.post("/predict", json={"inputs": LONG}).json() == ranked(predictor.predict(LONG)[0])
        assert gate.passed


def test_a_client_that_leaves_disturbs_neither_its_batch_nor_the_other_lane(predictor):
    with serving(predictor) as client, ThreadPoolExecutor(2) as pool, Gate(predictor.model) as gate:
        first = pool.submit(client.post, "/predict", json={"inputs": "awful"})
        leaving = [send(client, "/predict", json.dumps({"inputs": LONG}))]
        wait_until(lambda: gate.entered == 2)
        leaving.append(send(client, "/predict", '{"inputs": "blue"}'))
        second = pool.submit(client.post, "/predict", json={"inputs": "superb"})
        wait_until(lambda: metric(client, "graphpool_waiting_requests") == 2)
        for connection in leaving:
            connection.close()
        wait_until(lambda: metric(client, "graphpool_requests_total", status="499") == 2)
        gate.open()
        answers = [first.result().json(), second.result().json()]
    assert answers == list(map(ranked, predictor.predict(["awful", "superb"])))


def test_a_body_that_stalls_is_refused(predictor):
    with serving(predictor, body_timeout=0.1) as client:
        for path in ("/predict", "/document?name=a.txt"):
            with closing(send(client, path, "{", size=100)) as connection:
                response = connection.getresponse()
                assert (response.status, response.will_close) == (408, True)
                assert "for 0.1 seconds" in json.load(response)["error"]


def test_a_stop_has_a_time_limit(predictor, caplog):
    with (
        started(lambda: serve(predictor, port=0, shutdown_timeout=1, body_timeout=600)) as client,
        Gate(predictor.model) as gate,
        closing(send(client, "/predict", "{", size=100)) as stalled,
        closing(send(client, "/predict", '{"inputs": "blue"}')) as running,
    ):
        wait_until(lambda: gate.entered)
        client.server.should_exit = True
        assert [stalled.getresponse().status, running.getresponse().status] == [503, 503]
        wait_until(lambda: torch.nn.modules.module._global_forward_pre_hooks)
        gate.open()
        wait_until(lambda: not torch.nn.modules.module._global_forward_pre_hooks)
    assert gate.passed == 0 and "2 unfinished request(s)" in caplog.text


@pytest.mark.slow
def test_sigterm_finishes_what_was_accepted_a_second_waits_for_nothing_and_no_text_is_logged(trained):
    command = [*GRAPHPOOL, "serve", str(trained), "--port=0", "--body-timeout=600", "--shutdown-timeout=600"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        try:
            port = re.fullmatch(r"Serving on http://127\.0\.0\.1:(\d+)\n", process.stderr.readline())[1]
            with client_of(port) as client, ThreadPoolExecutor() as pool:
                assert client.post("/document?name=a.pdf", content=pdf("private", None)).json()["notes"]
                stalled = send(client, "/document?name=a.txt", "private", size=100)
                pending = pool.submit(client.post, "/predict", json={"inputs": "private " * 30_000})
                wait_until(lambda: metric(client, "graphpool_batch_texts_count") == 2)
                process.send_signal(signal.SIGTERM)
                assert pending.result().is_success and process.poll() is None
                process.send_signal(signal.SIGTERM)
                assert stalled.getresponse().status == 503
            assert process.wait(60) == 0
            log = process.stderr.read()
            assert "private" not in log and ".pdf" not in log and "Traceback" not in log
        finally:
            process.kill()
