"""Manages the checkpoints that a stopped run resumes from: when they are saved, which are whole, and which are kept."""

import logging
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, TypedDict

import torch
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..configuration.errors import GraphpoolError
from ..runtime.messages import option
from ..runtime.processes import is_launched, process_group
from ..runtime.storage import checksum, flush_to_disk, read_json, write_failed, write_json

logger = logging.getLogger(__name__)

# This file is written last. It holds a checkpoint's seal, and under "files" the checksum of every other file.
_SEAL_FILE = "whole.json"
_NO_SIGNAL = 0


class Seal(TypedDict):
    """A seal says that a checkpoint was written to its end, and how far the run had come."""

    step: int
    best_step: int  # that of the checkpoint with the best validation score so far
    finished: bool


class RunStopped(KeyboardInterrupt):
    """Ends a run that was told to stop. It is no Exception, so a loop over many runs does not catch it and go on."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(
            f"Stopped after step {step:,}, with a checkpoint saved. Add {option('resume', True)} to continue."
        )
        self.exit_code = 128 + signal_number


def checkpoint_path(folder: Path, step: int) -> Path:
    """Returns the folder in which Trainer saves the checkpoint of a step."""
    return folder / f"checkpoint-{step}"


def last_whole_checkpoint(folder: Path) -> Seal | None:
    """Returns the seal of the newest checkpoint that a run can resume from, and removes any newer checkpoints."""
    newer = []
    seal = None
    for step in _steps_newest_first(folder):
        seal = _resumable_seal(folder, step)
        if seal is not None:
            break
        newer.append(checkpoint_path(folder, step))

    # A checkpoint without a seal was being written when the run stopped, which is no damage.
    damaged = [checkpoint for checkpoint in newer if (checkpoint / _SEAL_FILE).exists()]
    if damaged and seal is None:
        raise GraphpoolError(
            f"{damaged[0]} is damaged, and no earlier checkpoint is whole. "
            f"Start again with {option('overwrite', True)}."
        )
    if damaged:
        logger.warning(f"{damaged[0]} is damaged, so the run goes back to an earlier checkpoint.")
    for checkpoint in newer:
        _remove(checkpoint)
    return seal


def _steps_newest_first(folder: Path) -> list[int]:
    names = (path.name.removeprefix("checkpoint-") for path in folder.glob("checkpoint-*"))
    return sorted((int(name) for name in names if name.isdigit()), reverse=True)


def _resumable_seal(folder: Path, step: int) -> Seal | None:
    """Returns a checkpoint's seal, if both that checkpoint and the best one that it names are intact."""
    seal = _intact_seal(folder, step)
    if seal is None or seal["best_step"] == step:
        return seal
    return seal if _intact_seal(folder, seal["best_step"]) else None


def _intact_seal(folder: Path, step: int) -> Seal | None:
    """Returns a checkpoint's seal, if it has one and every file still has its checksum."""
    checkpoint = checkpoint_path(folder, step)
    seal = read_json(checkpoint / _SEAL_FILE)
    if not seal:
        return None
    for name, expected in seal["files"].items():
        if not (checkpoint / name).is_file() or checksum(checkpoint / name) != expected:
            return None
    return seal


def _best_step(args: TrainingArguments, state: TrainerState) -> int:
    """Returns the step with the best validation score, or the current one while there is no score."""
    key = f"eval_{args.metric_for_best_model}"
    ties = [entry for entry in state.log_history if key in entry and entry[key] == state.best_metric]
    # Trainer would keep the first of these, whose probabilities may still be nearly even.
    if not ties:
        return state.global_step
    return int(min(ties, key=lambda entry: entry["eval_loss"])["step"]) or state.global_step


def _write_seal(checkpoint: Path, seal: Seal) -> None:
    files = [path for path in checkpoint.rglob("*") if path.is_file() and path.name != _SEAL_FILE]
    for path in files:
        flush_to_disk(path)
    checksums = {path.relative_to(checkpoint).as_posix(): checksum(path) for path in files}
    write_json(checkpoint / _SEAL_FILE, {**seal, "files": checksums})


def _remove(checkpoint: Path) -> None:
    # The seal goes first, as a checkpoint that is half removed must not look damaged.
    (checkpoint / _SEAL_FILE).unlink(missing_ok=True)
    shutil.rmtree(checkpoint, ignore_errors=True)


class Checkpoints(TrainerCallback):
    """Saves after each evaluation, every so many seconds, and on Ctrl-C or SIGTERM. Seals and prunes what is saved."""

    def __init__(self, folder: Path, seconds: float, every_steps: float | None, keep: int) -> None:
        self._folder = folder
        self._seconds = seconds
        self._every_steps = every_steps
        self._keep = keep
        self._last_save = time.monotonic()
        self._received_signal = _NO_SIGNAL  # by this process
        self._stop_signal = _NO_SIGNAL  # the one that all processes have agreed to stop for
        self._saving_step: int | None = None
        self.last_seal: Seal | None = None

    @contextmanager
    def guarding(self, resumable: bool) -> Iterator[None]:
        """Turns the first stop signal into a checkpoint, and a failed save into a message, while training runs."""
        previous_handlers = {}
        # Only the main thread may handle signals.
        if resumable and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous_handlers[number] = signal.signal(number, self._on_signal)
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
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # A second Ctrl-C stops at once. A launcher passes the first one on, so its processes get that one twice.
        if number == signal.SIGINT and self._received_signal == signal.SIGINT and not is_launched():
            raise KeyboardInterrupt
        self._received_signal = number

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        is_due = time.monotonic() - self._last_save >= self._seconds
        if self._every_steps and state.global_step % state.save_steps == 0:
            is_due = True
        self._stop_signal = self._received_signal
        if args.world_size > 1:
            # If one process saves or stops, all must.
            wishes = torch.tensor([is_due, self._received_signal], device=args.device)
            torch.distributed.all_reduce(wishes, torch.distributed.ReduceOp.MAX)
            is_due, self._stop_signal = wishes.tolist()

        ends_epoch = state.epoch % 1 == 0 or control.should_training_stop
        evaluates_at_epoch_end = args.eval_strategy == "epoch" and ends_epoch and args.eval_delay <= state.epoch
        if control.should_training_stop and not evaluates_at_epoch_end:
            # The last step always gets a score.
            control.should_evaluate = True
        # A checkpoint from just before an evaluation would resume without it, so that one is saved afterwards.
        evaluates_next = evaluates_at_epoch_end or control.should_evaluate
        control.should_save = bool(is_due or self._stop_signal) and not evaluates_next
        if self._stop_signal:
            logger.info("Saving a checkpoint before stopping.")
        self._saving_step = state.global_step if control.should_save else None

    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        control.should_save = False

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        control.should_save = state.global_step > 0
        self._saving_step = state.global_step if control.should_save else None

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any) -> None:
        # Each process writes its own random state.
        process_group().wait_for_everyone()
        step = state.global_step
        self.last_seal = Seal(step=step, best_step=_best_step(args, state), finished=control.should_training_stop)
        if args.should_save:
            _write_seal(checkpoint_path(self._folder, step), self.last_seal)
            self._prune()
        self._saving_step = None
        self._last_save = time.monotonic()
        if self._stop_signal:
            process_group().wait_for_everyone()
            raise RunStopped(self._stop_signal, step)

    def _prune(self) -> None:
        """Removes all but the newest checkpoints, and the best ones that those name."""
        steps = _steps_newest_first(self._folder)
        kept = set()
        for step in steps[: self._keep]:
            seal = read_json(checkpoint_path(self._folder, step) / _SEAL_FILE)
            if seal:
                kept.update([seal["step"], seal["best_step"]])
        for step in set(steps) - kept:
            _remove(checkpoint_path(self._folder, step))
