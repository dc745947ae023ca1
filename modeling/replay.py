"""Training in bounded memory: run the encoder without a graph, and again piece by piece in the backward pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from transformers.integrations import is_deepspeed_zero3_enabled

Piece = Callable[[], Tensor]


def needs_single_call(encoder: nn.Module) -> bool:
    """Says whether the encoder must be called exactly once, and without replay.

    Sharded parameters are gathered in each call, so all ranks must make as many. A DataParallel replica lists no
    parameters, so a replay would not train it.
    """
    marks = ("_is_replica", "_is_fsdp_managed_module")
    marked = any(module.__dict__.get(mark) for module in (encoder, *encoder.children()) for mark in marks)
    return marked or is_deepspeed_zero3_enabled()


def run_with_replay(pieces: Sequence[Piece], encoder: nn.Module) -> Tensor:
    """Concatenates the results of `pieces`, which call `encoder`, and holds one piece's activations at a time."""
    trainable = [parameter for parameter in encoder.parameters() if parameter.requires_grad]
    if not (trainable and torch.is_grad_enabled()):
        return torch.cat([piece() for piece in pieces])
    return _run_uncompiled(pieces, trainable)


# A compiled first pass would draw other dropout masks than its eager replay.
@torch.compiler.disable
def _run_uncompiled(pieces: Sequence[Piece], trainable: list[nn.Parameter]) -> Tensor:
    return _Replay.apply(pieces, *trainable)


class RandomState:
    """Holds the state of the random generators of the CPU and of some devices.

    torch's own helpers need a `device` function, which Apple's module lacks.
    """

    def __init__(self, devices: Iterable[torch.device]) -> None:
        self._cpu = torch.get_rng_state()
        self._others = {
            device: torch.get_device_module(device).get_rng_state(device) for device in devices if device.type != "cpu"
        }

    def restore(self) -> None:
        """Puts the generators back in this state."""
        torch.set_rng_state(self._cpu)
        for device, state in self._others.items():
            torch.get_device_module(device).set_rng_state(state, device)

    @contextmanager
    def revisited(self) -> Iterator[None]:
        """Puts the generators in this state for a block, and afterwards in the state that they had before it."""
        present = RandomState(self._others)
        self.restore()
        try:
            yield
        finally:
            present.restore()


class _Replay(torch.autograd.Function):
    """Takes the parameters as inputs, so that each gets one gradient however many pieces there are, as DDP needs."""

    @staticmethod
    def forward(ctx: Any, pieces: Sequence[Piece], *parameters: Tensor) -> Tensor:
        device_type = parameters[0].device.type
        ctx.pieces = pieces
        ctx.parameters = parameters
        ctx.random_state = RandomState({parameter.device for parameter in parameters})
        # A cast cached during this pass has no gradient, and must not be reused by a later one.
        ctx.autocast = {
            "device_type": device_type,
            "enabled": torch.is_autocast_enabled(device_type),
            "dtype": torch.get_autocast_dtype(device_type),
            "cache_enabled": False,
        }
        with torch.autocast(**ctx.autocast):
            results = [piece() for piece in pieces]
        ctx.sizes = [len(result) for result in results]
        return torch.cat(results)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        totals: list[Tensor | None] = [None] * len(ctx.parameters)
        with ctx.random_state.revisited():
            for piece, piece_gradient in zip(ctx.pieces, gradient.split(ctx.sizes), strict=True):
                with torch.enable_grad(), torch.autocast(**ctx.autocast):
                    result = piece()
                _accumulate(totals, torch.autograd.grad(result, ctx.parameters, piece_gradient, allow_unused=True))
        return None, *totals


def _accumulate(totals: list[Tensor | None], gradients: Sequence[Tensor | None]) -> None:
    for index, (total, gradient) in enumerate(zip(totals, gradients, strict=True)):
        if gradient is not None:
            # Copy the first: autograd may hand the same tensor to several parameters.
            totals[index] = gradient.clone() if total is None else total.add_(gradient)
