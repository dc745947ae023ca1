"""Measures time and peak memory for the benchmarks, and gives them real text to work on."""

import json
import multiprocessing
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil
import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from graphpool import load_data

Result = TypeVar("Result")
TWO_LAYER_BERT = "google/bert_uncased_L-2_H-128_A-2"
GRAPHPOOL = [sys.executable, "-m", "graphpool_cli"]
# Quick actions are repeated until they have run for this long together.
_MIN_SECONDS = 0.5


@dataclass(frozen=True)
class Setup:
    """Every benchmark gets the folder of the datasets, and the device to run on."""

    data: Path
    device: str

    def texts(self, name: str) -> list[str]:
        """Returns the training texts of a dataset."""
        return load_data(self.data / name)["train"]["text"][:]

    def token_rows(self, tokenizer: Any, rows: int, length: int) -> Tensor:
        """Returns input_ids [rows, length] of running news text. Each row has its special tokens."""
        ids: list[int] = []
        for text in self.texts("hyperpartisan"):
            if len(ids) >= rows * length:
                break
            ids += tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        tokens = torch.tensor(ids[: rows * length]).view(rows, length)
        tokens[:, 0] = tokenizer.cls_token_id
        tokens[:, -1] = tokenizer.sep_token_id
        return tokens.to(self.device)


@dataclass
class Row:
    """A row holds one of our measurements, and that of a peer to compare it with, in the same unit."""

    work: str
    value: float
    peer: str
    peer_value: float
    unit: str = "s"


def seconds(action: Callable[[], object]) -> float:
    """Returns how long an action takes, including the work that it leaves queued on a GPU."""

    def now() -> float:
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        return time.perf_counter()

    started = now()
    action()
    return now() - started


def median_seconds(*actions: Callable[[], object], repeats: int) -> list[float]:
    """Returns the median time of each action, after one warm-up.

    The actions take turns, so that a slow spell of the machine hits them all. Quick ones, as on a GPU, are repeated
    beyond `repeats`.
    """
    for action in actions:
        seconds(action)
    rounds: list[list[float]] = []
    started = time.perf_counter()
    while len(rounds) < repeats or time.perf_counter() - started < _MIN_SECONDS:
        rounds.append([seconds(action) for action in actions])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def stepper(model: Any) -> Callable[[dict[str, Tensor]], None]:
    """Returns a function that takes one training step as Trainer does, with clipping and fused AdamW."""
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5, fused=True)

    def step(inputs: dict[str, Tensor]) -> None:
        inputs = {name: tensor.to(model.device) for name, tensor in inputs.items()}
        labels = torch.arange(len(inputs["input_ids"]), device=model.device) % 2
        F.cross_entropy(model(**inputs).logits, labels).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        model.zero_grad()

    return step


def print_rows(rows: list[Row]) -> None:
    for row in rows:
        measured = f"{row.work}: {row.value:.4g} {row.unit}; {row.peer}: {row.peer_value:.4g}"
        print(f"{measured}; ratio {row.value / row.peer_value:.3f}", flush=True)


def _environment(variables: dict[str, Any]) -> dict[str, str]:
    return os.environ | {name: str(value) for name, value in variables.items()}


def run(*command: Any, **variables: Any) -> None:
    """Runs a command with these environment variables added, and raises its messages if it fails."""
    done = subprocess.run(list(map(str, command)), env=_environment(variables), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


class WatchedCommand(NamedTuple):
    """This is what a command cost, and how it ended."""

    seconds: float
    megabytes: float  # its peak private memory
    status: int
    messages: str


def watch(*command: Any, **variables: Any) -> WatchedCommand:
    """Runs a command, and samples its memory meanwhile. This needs Linux."""
    peak = 0
    with tempfile.TemporaryFile("w+") as messages:
        started = time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)), env=_environment(variables), stdout=subprocess.DEVNULL, stderr=messages
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                # Mapped files are left out: the system drops their pages when it needs them.
                peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.05)
        messages.seek(0)
        return WatchedCommand(time.perf_counter() - started, peak / 1e6, process.returncode, messages.read())


def write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    """Writes the rows as JSON Lines, and returns the path."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def peak_megabytes(device: str = "cpu") -> float:
    """Returns the most memory that this process has held, or on a GPU the most that torch has allocated."""
    if device != "cpu":
        return torch.accelerator.max_memory_allocated() / 1e6
    if sys.platform == "linux":
        # ru_maxrss would start from the parent's peak.
        status = Path("/proc/self/status").read_text()
        kibibytes = int(status.split("VmHWM:")[1].split()[0])
        return kibibytes * 1024 / 1e6
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function in a fresh process, so that earlier work does not affect its memory or its threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def describe_machine(device: str) -> str:
    """Names the processor, its widest vector instructions, any GPU, and the versions of torch and transformers."""
    cpuinfo_file = Path("/proc/cpuinfo")
    cpuinfo = cpuinfo_file.read_text() if cpuinfo_file.exists() else ""
    model_name = re.search(r"model name\s*: (.*)", cpuinfo)
    processor = model_name[1] if model_name else platform.processor()
    hardware = f"{os.cpu_count()} cores of {processor}"
    instructions = [name for name in ("avx2", "avx512f", "avx512_vnni") if name in cpuinfo]
    if instructions:
        hardware += f" ({instructions[-1].upper().replace('_', ' ')})"
    if device.startswith("cuda"):
        hardware = f"{torch.cuda.get_device_name(device)} with {hardware}"
    return f"{hardware}, torch {torch.__version__}, transformers {transformers.__version__}"
