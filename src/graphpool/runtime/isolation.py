"""Keeping what Trainer and Accelerate set for the whole process from outliving a call."""

import logging
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from accelerate.state import AcceleratorState, GradientState, PartialState

from ..modeling.replay import RandomState
from .messages import at_level
from .processes import default_device, is_launched

_VARIABLES = ("ACCELERATE_", "CUDA_LAUNCH_", "CUBLAS_", "ASCEND_", "HCCL_", "FLASH_ATTENTION_")


@contextmanager
def isolated() -> Iterator[None]:
    """Put back the random generators, the determinism switches, the log level and Accelerate's state."""
    python_random, numpy_random = random.getstate(), np.random.get_state()
    deterministic = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    cudnn = torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark
    variables = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES)}
    # A launched job's process group has to last.
    states = [] if is_launched() else [kind._shared_state for kind in (AcceleratorState, GradientState, PartialState)]
    saved = [dict(state) for state in states]
    torch_random = RandomState([default_device()])
    try:
        with at_level("transformers", logging.getLogger("transformers").level):
            for state in states:
                state.clear()
            yield
    finally:
        torch_random.restore()
        random.setstate(python_random)
        np.random.set_state(numpy_random)
        if deterministic[0] != torch.are_deterministic_algorithms_enabled():
            torch.use_deterministic_algorithms(deterministic[0], warn_only=deterministic[1])
        torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = cudnn
        for name in [name for name in os.environ if name.startswith(_VARIABLES)]:
            del os.environ[name]
        os.environ.update(variables)
        for state, content in zip(states, saved, strict=True):
            state.clear()
            state.update(content)
