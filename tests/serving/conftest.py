import pytest

from graphpool import Predictor
from tests.serving.servers import serving


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor.from_pretrained(trained)


@pytest.fixture(scope="module")
def client(predictor):
    with serving(predictor) as connected:
        yield connected
