"""The processes that torchrun or `accelerate launch` started; alone, a command is a group of one."""

import gc
import os
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list

from ..configuration.errors import GraphpoolError

Result = TypeVar("Result")


def is_main_process() -> bool:
    return int(os.environ.get("RANK", 0)) == 0


def is_launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def require_one_process(command: str) -> None:
    if is_launched():
        raise GraphpoolError(f"{command} runs in one process. Start it without torchrun or `accelerate launch`.")


def uses_cpu() -> bool:
    return not torch.accelerator.is_available() or os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1")


def process_count() -> int:
    return process_group().num_processes if is_launched() else 1


def default_device() -> torch.device:
    if is_launched():
        return process_group().device
    return torch.device("cpu") if uses_cpu() else torch.accelerator.current_accelerator() or torch.device("cpu")


def check_device(name: str | torch.device | None) -> torch.device:
    try:
        return default_device() if name is None else torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise GraphpoolError(
            f"Cannot use the device {name!r} ({str(error).partition(chr(10))[0]}). Try 'cpu'."
        ) from error


def process_group() -> PartialState:
    on_cpu = uses_cpu()
    return PartialState(cpu=on_cpu, **({"backend": "gloo"} if on_cpu and is_launched() else {}))


def leave_process_group() -> None:
    """Stop the group's threads. One that is still at work when Python exits aborts the process."""
    if is_launched() and torch.distributed.is_initialized():
        # A discarded DDP wrapper would keep the group alive.
        gc.collect()
        torch.distributed.destroy_process_group()


def on_main(action: Callable[[], Result]) -> Result:
    """Run `action` in the main process alone, and give every process its result or its error."""
    if not is_launched():
        return action()
    outcome: list[Any] = [None, None]
    if process_group().is_main_process:
        try:
            outcome[0] = action()
        except GraphpoolError as error:
            outcome[1] = str(error)
    result, message = broadcast_object_list(outcome)
    if message is not None:
        raise GraphpoolError(message)
    return result


def wait_for_everyone() -> None:
    if is_launched():
        process_group().wait_for_everyone()
