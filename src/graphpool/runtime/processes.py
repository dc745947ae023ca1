"""The processes that torchrun or `accelerate launch` started. Without a launcher, there is a group of one."""

import gc
import os
from collections.abc import Callable
from typing import TypeVar, cast

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list

from ..configuration.errors import GraphpoolError

Result = TypeVar("Result")


def is_main_process() -> bool:
    """Returns whether this is the process that prints and writes files."""
    return int(os.environ.get("RANK", 0)) == 0


def is_launched() -> bool:
    """Returns whether a launcher started this process together with others."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def require_one_process(command: str) -> None:
    """Refuses to run the named command in several processes."""
    if is_launched():
        raise GraphpoolError(f"{command} runs in one process. Start it without torchrun or `accelerate launch`.")


def uses_cpu() -> bool:
    """Returns whether work runs on the CPU, because there is no accelerator or Accelerate was told to ignore it."""
    if not torch.accelerator.is_available():
        return True
    return os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1")


def process_count() -> int:
    """Returns how many processes share the work."""
    if is_launched():
        return process_group().num_processes
    return 1


def process_index() -> int:
    """Returns this process's number among those that share the work, from 0 up."""
    if is_launched():
        return process_group().process_index
    return 0


def sum_over_processes(values: torch.Tensor) -> None:
    """Replaces values of any shape, in every process, with their sum over the processes."""
    if is_launched():
        torch.distributed.all_reduce(values)


def has_quick_bf16(device: torch.device) -> bool:
    """Returns whether a device is known to have instructions that make bfloat16 quicker than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not hasattr(torch.cpu, "get_capabilities"):
        return False
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def default_device() -> torch.device:
    """Returns the device that this process uses unless the caller names another."""
    if is_launched():
        return process_group().device
    if uses_cpu():
        return torch.device("cpu")
    return torch.accelerator.current_accelerator() or torch.device("cpu")


def check_device(name: str | torch.device | None) -> torch.device:
    """Returns the named device, or the default one for None. Refuses a device that torch cannot use."""
    try:
        if name is None:
            return default_device()
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason, _, _ = str(error).partition("\n")
        raise GraphpoolError(f"Cannot use the device {name!r} ({reason}). Try 'cpu'.") from error


def process_group() -> PartialState:
    """Returns Accelerate's view of the processes. The first call joins their group."""
    on_cpu = uses_cpu()
    if on_cpu and is_launched():
        return PartialState(cpu=True, backend="gloo")
    return PartialState(cpu=on_cpu)


def leave_process_group() -> None:
    """Stops the group's threads, because one that is still at work when Python exits aborts the process."""
    if is_launched() and torch.distributed.is_initialized():
        # A discarded DDP wrapper would keep the group alive.
        gc.collect()
        torch.distributed.destroy_process_group()


def on_main(action: Callable[[], Result]) -> Result:
    """Runs `action` in the main process alone. Every process returns its result, or raises its `GraphpoolError`."""
    if not is_launched():
        return action()
    result: Result | None = None
    error_message: str | None = None
    if process_group().is_main_process:
        try:
            result = action()
        except GraphpoolError as error:
            error_message = str(error)
    result, error_message = broadcast_object_list([result, error_message])
    if error_message is not None:
        raise GraphpoolError(error_message)
    return cast(Result, result)


def wait_for_everyone() -> None:
    """Waits until every process has come to this point."""
    if is_launched():
        process_group().wait_for_everyone()
