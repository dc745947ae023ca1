"""`reporting` and `isolated`, which wrap every public call."""

import inspect
import logging
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from transformers.utils.logging import set_tqdm_hook

from graphpool.runtime.isolation import isolated
from graphpool.runtime.messages import at_level, reporting


def draw():
    return random.random(), np.random.random(), torch.rand(1).item()


def seed_everything(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@pytest.mark.parametrize("decorator", [reporting, isolated])
def test_a_decorated_function_keeps_its_signature_and_its_docstring(decorator):
    def repeat(text: str, *, times: int = 2) -> str:
        """Returns the text several times."""
        return text * times

    decorated = decorator()(repeat)
    assert str(inspect.signature(decorated)) == "(text: str, *, times: int = 2) -> str"
    assert decorated.__doc__ == "Returns the text several times."
    assert decorated("a") == "aa"
    assert decorated("a", times=3) == "aaa"


def test_a_failed_call_leaves_the_process_as_it_was(monkeypatch):
    monkeypatch.setenv("ACCELERATE_KEPT", "before")

    @isolated()
    def fail():
        seed_everything(7)
        os.environ.update(ACCELERATE_KEPT="after", ACCELERATE_ADDED="1")
        torch.backends.cudnn.deterministic = True
        raise RuntimeError("stop")

    seed_everything(1)
    expected = draw()
    seed_everything(1)
    with pytest.raises(RuntimeError, match="stop"):
        fail()
    assert draw() == expected
    assert os.environ["ACCELERATE_KEPT"] == "before"
    assert "ACCELERATE_ADDED" not in os.environ
    assert not torch.backends.cudnn.deterministic


def test_calls_that_overlap_in_threads_all_print_and_leave_logging_as_it_was(monkeypatch, capsys):
    logger = logging.getLogger("graphpool")
    monkeypatch.setattr(logger, "propagate", False)
    first, second, quiet = reporting(), reporting(), at_level("graphpool", logging.WARNING)
    with ThreadPoolExecutor(1) as other_thread:
        first.__enter__()
        quiet.__enter__()
        other_thread.submit(second.__enter__).result()
        logger.warning("once")
        quiet.__exit__(None, None, None)
        first.__exit__(None, None, None)
        other_thread.submit(logger.info, "still shown").result()
        other_thread.submit(second.__exit__, None, None, None).result()
    assert capsys.readouterr().err == "Warning: once\nstill shown\n"
    assert (logger.level, logger.handlers, set_tqdm_hook(None)) == (logging.NOTSET, [], None)
