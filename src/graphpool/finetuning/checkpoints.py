"""Checkpoints that a stopped run resumes from: when they are saved, which are whole, and which are kept."""

import logging
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback, TrainingArguments

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from ..runtime.processes import is_launched, process_group
from ..runtime.storage import checksum, flush_to_disk, read_json, write_failed, write_json

logger = logging.getLogger(__name__)

# Written last, with the checksum of every other file.
_SEAL = "whole.json"


class RunStopped(KeyboardInterrupt):
    """Not an Exception, so that a loop over many runs does not take it for one failed run and go on."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(
            f"Stopped after step {step:,}, with a checkpoint saved. Add {option('resume', True)} to continue."
        )
        self.exit_code = 128 + signal_number


def checkpoint_path(folder: Path, step: int) -> Path:
    return folder / f"checkpoint-{step}"


def _steps(folder: Path) -> list[int]:
    names = (path.name.removeprefix("checkpoint-") for path in folder.glob("checkpoint-*"))
    return sorted((int(name) for name in names if name.isdigit()), reverse=True)


def _intact_seal(folder: Path, step: int) -> dict[str, Any] | None:
    checkpoint = checkpoint_path(folder, step)
    seal = read_json(checkpoint / _SEAL)
    files = {checkpoint / name: value for name, value in seal["files"].items()} if seal else {}
    return seal if all(path.is_file() and checksum(path) == value for path, value in files.items()) else None


def last_whole_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The seal of the newest checkpoint that is intact, and whose best checkpoint is. Newer ones are removed."""
    steps = _steps(folder)
    damaged = []
    for step in steps:
        seal = _intact_seal(folder, step)
        if seal and (seal["best_step"] == step or _intact_seal(folder, seal["best_step"])):
            break
        if (checkpoint_path(folder, step) / _SEAL).exists():
            damaged.append(checkpoint_path(folder, step))
    else:
        seal = None
    if damaged and seal is None:
        raise GraphpoolError(
            f"{damaged[0]} is damaged, and no earlier checkpoint is whole. "
            f"Start again with {option('overwrite', True)}."
        )
    if damaged:
        logger.warning(f"{damaged[0]} is damaged, so the run goes back to an earlier checkpoint.")
    for step in steps:
        if seal is None or step > seal["step"]:
            _remove(checkpoint_path(folder, step))
    return seal


def _remove(checkpoint: Path) -> None:
    # The seal first: a checkpoint that is half removed must not look damaged.
    (checkpoint / _SEAL).unlink(missing_ok=True)
    shutil.rmtree(checkpoint, ignore_errors=True)


class Checkpoints(TrainerCallback):
    """Saves after each evaluation, every so many seconds, and on Ctrl-C or SIGTERM. Seals and prunes what is saved."""

    def __init__(self, folder: Path, seconds: float, every_steps: float | None, keep: int) -> None:
        self._folder, self._seconds, self._every_steps, self._keep = folder, seconds, every_steps, keep
        self._last_save = time.monotonic()
        self._signal = 0
        self._stopping = 0
        self._saving_step: int | None = None
        self.last_seal: dict[str, Any] | None = None

    @contextmanager
    def guarding(self, resumable: bool) -> Iterator[None]:
        """While training: turn the first stop signal into a checkpoint, and a failed save into a message."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread and resumable else ()
        previous = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            yield
        except GraphpoolError:
            raise
        except Exception as error:  # torch and safetensors each report a full disk in their own way.
            if self._saving_step is None:
                raise
            path = checkpoint_path(self._folder, self._saving_step)
            _remove(path)
            raise write_failed(path, error, f"try again with {option('resume', True)}") from error
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, frame: Any) -> None:
        if self._signal == signal.SIGINT == number and not is_launched():
            raise KeyboardInterrupt
        self._signal = number

    def on_step_end(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        due = time.monotonic() - self._last_save >= self._seconds
        due = due or bool(self._every_steps and state.global_step % state.save_steps == 0)
        self._stopping = self._signal
        if args.world_size > 1:
            wishes = torch.tensor([due, self._signal], device=args.device)
            torch.distributed.all_reduce(wishes, torch.distributed.ReduceOp.MAX)
            due, self._stopping = wishes.tolist()
        # A checkpoint from just before an evaluation would resume without it, so those are saved after.
        evaluates_next = args.eval_strategy == "epoch" and (state.epoch % 1 == 0 or control.should_training_stop)
        evaluates_next = evaluates_next and args.eval_delay <= state.epoch
        control.should_evaluate |= control.should_training_stop and not evaluates_next
        control.should_save = bool(due or self._stopping) and not (evaluates_next or control.should_evaluate)
        if self._stopping:
            logger.info("Saving a checkpoint before stopping.")
        self._saving_step = state.global_step if control.should_save else None

    def on_epoch_end(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_save = False

    def on_evaluate(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_save = state.global_step > 0
        self._saving_step = state.global_step if control.should_save else None

    def on_save(self, args: TrainingArguments, state: Any, control: Any, **kwargs: Any) -> None:
        # Each process writes its own random state.
        process_group().wait_for_everyone()
        step = state.global_step
        self.last_seal = {
            "step": step,
            "best_step": state.best_global_step or step,
            "finished": control.should_training_stop,
        }
        if args.should_save:
            checkpoint = checkpoint_path(self._folder, step)
            files = [path for path in checkpoint.rglob("*") if path.is_file() and path.name != _SEAL]
            for path in files:
                flush_to_disk(path)
            checksums = {path.relative_to(checkpoint).as_posix(): checksum(path) for path in files}
            write_json(checkpoint / _SEAL, self.last_seal | {"files": checksums})
            self._prune()
        self._saving_step, self._last_save = None, time.monotonic()
        if self._stopping:
            process_group().wait_for_everyone()
            raise RunStopped(self._stopping, step)

    def _prune(self) -> None:
        steps = _steps(self._folder)
        seals = [read_json(checkpoint_path(self._folder, step) / _SEAL) for step in steps[: self._keep]]
        kept = {seal[key] for seal in seals if seal for key in ("step", "best_step")}
        for step in set(steps) - kept:
            _remove(checkpoint_path(self._folder, step))
