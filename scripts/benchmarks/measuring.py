"""Timing, peak memory, and real text to measure on."""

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
from typing import Any, TypeVar

import psutil
import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from graphpool import load_data

Result = TypeVar("Result")
TWO_LAYER_BERT = "google/bert_uncased_L-2_H-128_A-2"
GRAPHPOOL = sys.executable, "-m", "graphpool_cli"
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


def stepper(model: Any, forward: Callable[..., Tensor] | None = None) -> Callable[[dict[str, Tensor]], None]:
    """A training step as Trainer takes it: backward pass, clipping and fused AdamW."""
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5, fused=True)

    def step(inputs: dict[str, Tensor]) -> None:
        inputs = {name: tensor.to(model.device) for name, tensor in inputs.items()}
        labels = torch.arange(len(inputs["input_ids"]), device=model.device) % 2
        F.cross_entropy(forward(**inputs) if forward else model(**inputs).logits, labels).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        model.zero_grad()

    return step


def print_rows(rows: list[Row]) -> list[Row]:
    for row in rows:
        measured = f"{row.work}: {row.value:.4g} {row.unit}; {row.peer}: {row.peer_value:.4g}"
        print(f"{measured}; ratio {row.value / row.peer_value:.3f}", flush=True)
    return rows


def run(*command: Any, **variables: Any) -> None:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


def watch(*command: Any, **variables: Any) -> tuple[float, float, int, str]:
    """A command's seconds, its peak private memory in MB, its exit status and its messages. Needs Linux."""
    environment, peak = os.environ | {name: str(value) for name, value in variables.items()}, 0
    with tempfile.TemporaryFile("w+") as messages:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, stderr=messages)
        while process.poll() is None:
            with suppress(psutil.Error):
                # Mapped files are left out: the system drops their pages when it needs them.
                peak = max(peak, (memory := process.memory_info()).rss - memory.shared)
            time.sleep(0.05)
        messages.seek(0)
        return time.perf_counter() - started, peak / 1e6, process.returncode, messages.read()


def write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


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
    if cpuinfo.exists() and (
        vectors := [one for one in ("avx2", "avx512f", "avx512_vnni") if one in cpuinfo.read_text()]
    ):
        hardware += f" ({vectors[-1].upper().replace('_', ' ')})"
    if device.startswith("cuda"):
        hardware = f"{torch.cuda.get_device_name(device)} with {hardware}"
    return f"{hardware}, torch {torch.__version__}, transformers {transformers.__version__}"
