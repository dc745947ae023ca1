"""Keeps the process-wide settings that Trainer and Accelerate change from outliving a call."""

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

# Trainer and Accelerate set environment variables whose names start with these.
_VARIABLE_PREFIXES = ("ACCELERATE_", "CUDA_LAUNCH_", "CUBLAS_", "ASCEND_", "HCCL_", "FLASH_ATTENTION_")


@contextmanager
def isolated() -> Iterator[None]:
    """Restores the caller's random generators, determinism switches, log level and Accelerate state afterwards.

    As a decorator, `@isolated()` keeps the signature of the function, also for type checkers.
    """
    transformers_level = logging.getLogger("transformers").level
    with (
        _restoring_variables(),
        _restoring_determinism(),
        _restoring_random_generators(),
        _fresh_accelerate_state(),
        at_level("transformers", transformers_level),
    ):
        yield


@contextmanager
def _restoring_variables() -> Iterator[None]:
    """Restores the environment variables that Trainer and Accelerate set."""
    before = _training_variables()
    try:
        yield
    finally:
        for name in _training_variables():
            del os.environ[name]
        os.environ.update(before)


def _training_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_VARIABLE_PREFIXES)}


@contextmanager
def _restoring_determinism() -> Iterator[None]:
    """Restores torch's and cuDNN's switches for deterministic algorithms."""
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    warned_only = torch.is_deterministic_algorithms_warn_only_enabled()
    cudnn_deterministic = torch.backends.cudnn.deterministic
    cudnn_benchmark = torch.backends.cudnn.benchmark
    try:
        yield
    finally:
        # The setter imports torch's compiler, which is slow, so it is called only after a change.
        if torch.are_deterministic_algorithms_enabled() != was_deterministic:
            torch.use_deterministic_algorithms(was_deterministic, warn_only=warned_only)
        torch.backends.cudnn.deterministic = cudnn_deterministic
        torch.backends.cudnn.benchmark = cudnn_benchmark


@contextmanager
def _restoring_random_generators() -> Iterator[None]:
    """Restores the global random generators of Python, NumPy and torch."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    torch_state = RandomState([default_device()])
    try:
        yield
    finally:
        torch_state.restore()
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _fresh_accelerate_state() -> Iterator[None]:
    """Empties Accelerate's singletons for the block, and then gives the caller's back."""
    if is_launched():
        # The singletons hold the process group, which has to last.
        yield
        return
    states = [singleton._shared_state for singleton in (AcceleratorState, GradientState, PartialState)]
    saved_states = [dict(state) for state in states]
    try:
        for state in states:
            state.clear()
        yield
    finally:
        for state, saved in zip(states, saved_states, strict=True):
            state.clear()
            state.update(saved)
