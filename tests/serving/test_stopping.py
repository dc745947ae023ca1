"""Clients that leave."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.serving.servers import LONG, Gate, metric, ranked, serving, wait_until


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
