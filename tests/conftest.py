import logging
import os

# Before the libraries read them. Two test workers share two cores.
os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false", HF_UPDATE_DOWNLOAD_COUNTS="0")

import pytest
import torch
from accelerate.state import AcceleratorState
from hypothesis import HealthCheck, settings

from tests import tiny
from tests.loopback_hub import LoopbackHub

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


@pytest.fixture
def hub(tmp_path):
    with LoopbackHub(tmp_path / "hf-home") as server:
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def fresh_accelerate():
    """Accelerate keeps the first Trainer's settings for the whole process, and the CLI adds a log handler."""
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    os.environ.pop("ACCELERATE_MIXED_PRECISION", None)
    logging.getLogger("graphpool").handlers.clear()
