"""Timing, peak memory, and real text to measure on."""

import multiprocessing
import os
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil
import torch
import transformers
from torch import Tensor

from graphpool import load_data

Result = TypeVar("Result")
TWO_LAYER_BERT = "google/bert_uncased_L-2_H-128_A-2"
_MIN_SECONDS = 0.5


@dataclass(frozen=True)
class Setup:
    data: Path
    device: str

    def texts(self, name: str) -> list[str]:
        return load_data(self.data / name)["train"]["text"][:]

    def token_rows(self, tokenizer: Any, rows: int, length: int) -> Tensor:
        """input_ids [rows, length] of running news text, each row with its special tokens."""
        ids: list[int] = []
        for text in self.texts("hyperpartisan"):
            if len(ids) >= rows * length:
                break
            ids += tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        tokens = torch.tensor(ids[: rows * length]).view(rows, length)
        tokens[:, 0], tokens[:, -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
        return tokens.to(self.device)


@dataclass
class Row:
    """One measurement beside its peer's, in the same unit."""

    work: str
    value: float
    peer: str
    peer_value: float
    unit: str = "s"


def seconds(action: Callable[[], object]) -> float:
    def now() -> float:
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        return time.perf_counter()

    started = now()
    action()
    return now() - started


def median_seconds(*actions: Callable[[], object], repeats: int) -> list[float]:
    """After one warm-up, the actions take turns, so that a slow spell of the machine hits them all.

    Quick ones, as on a GPU, are repeated beyond `repeats`.
    """
    for action in actions:
        seconds(action)
    rounds: list[list[float]] = []
    started = time.perf_counter()
    while len(rounds) < repeats or time.perf_counter() - started < _MIN_SECONDS:
        rounds.append([seconds(action) for action in actions])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def peak_megabytes(device: str = "cpu") -> float:
    """The most memory that this process has held, or on a GPU the most that torch has allocated."""
    if device != "cpu":
        return torch.accelerator.max_memory_allocated() / 1e6
    if sys.platform == "linux":
        # ru_maxrss would start from the parent's peak.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def describe_machine(device: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    hardware = f"{os.cpu_count()} cores of {named[1] if named else platform.processor()}"
    if device.startswith("cuda"):
        hardware = f"{torch.cuda.get_device_name(device)} with {hardware}"
    return f"{hardware}, torch {torch.__version__}, transformers {transformers.__version__}, float32"
