import os
import uuid
from pathlib import Path

# Before the libraries read them. Two test workers share two cores.
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", HF_UPDATE_DOWNLOAD_COUNTS="0")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import pytest
import torch
from accelerate.state import AcceleratorState
from hypothesis import HealthCheck, settings

from graphpool.encoding.frozen_pass import FrozenPass
from tests import tiny
from tests.loopback_hub import LoopbackHub
from tests.processes import cli

pytest_plugins = ["tests.pages.browser"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a tiny random BERT and its tokenizer."""
    return tiny.save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(params=["vispool", "hipool"])
def kind(request):
    return request.param


@pytest.fixture(params=["vispool", "hipool", "vispool blend", "hipool blend"])
def variant(request):
    """What `tiny.model` builds: each kind, alone and as a blend."""
    return request.param


@pytest.fixture
def hub(tmp_path):
    with LoopbackHub(tmp_path / "hf-home") as server:
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def fresh_accelerate():
    """Accelerate keeps the settings of a stock Trainer for the whole process."""
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    os.environ.pop("ACCELERATE_MIXED_PRECISION", None)


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    os.environ["GRAPHPOOL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def cache(_session_cache, monkeypatch):
    """Each test has a cache folder of its own."""
    folder = Path(os.environ["GRAPHPOOL_CACHE"]) / uuid.uuid4().hex
    monkeypatch.setenv("GRAPHPOOL_CACHE", str(folder))
    return folder


# Enough for the tiny encoder to learn the cue words.
LEARNING = [
    "--epochs",
    12,
    "--set=learning_rate=3e-3",
    "--set=per_device_train_batch_size=8",
    "--set=metric_for_best_model=loss",
]


@pytest.fixture(scope="session")
def trained(encoder, tmp_path_factory):
    """The folder of a HiPool model that tells "bad" from "good" by the cue word."""
    folder = tmp_path_factory.mktemp("trained")
    data = tiny.write_jsonl(folder / "data.jsonl", tiny.labelled_rows(200, words=(2, 30)))
    graph = ["--model", "hipool", "--set=chunk_length=12", "--set=graph_hidden_size=16"]
    cli("train", data, "-o", folder / "model", "--encoder", encoder, *graph, *LEARNING)
    return folder / "model"


@pytest.fixture
def train(encoder, tmp_path):
    """The start of a quick train command on `rows`, which writes to tmp_path / "model"."""

    def command(rows=None, model="vispool", output="model"):
        data = tiny.write_jsonl(tmp_path / "data.jsonl", rows or tiny.labelled_rows(20))
        chosen = ["--model", model] * bool(model) + ["--set=chunk_length=12"] * (model == "hipool")
        return ["train", data, "--output", tmp_path / output, "--encoder", encoder, *chosen]

    return command


@pytest.fixture
def encoded(monkeypatch):
    """Grows by one for each text that a frozen encoder reads."""
    texts, encode = [], FrozenPass._encode
    monkeypatch.setattr(FrozenPass, "_encode", lambda *given: texts.extend(given[-1]["input_ids"]) or encode(*given))
    return texts
