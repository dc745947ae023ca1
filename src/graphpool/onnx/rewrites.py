"""The operations of the graph layers that do not export, written again in ones that do."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

# A running maximum takes a step for each doubling of the length, and so covers 65,536 nodes.
_DOUBLINGS = 16


def _unfold(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    positions = torch.arange(0, x.shape[dim] - size + 1, step)[:, None] + torch.arange(size)
    windows = x[(slice(None),) * dim + (positions,)]
    # Tensor.unfold puts the positions within a window last.
    return windows.permute(*range(dim + 1), *range(dim + 2, x.ndim + 1), dim + 1)


def _cummax(x: Tensor, dim: int) -> Any:
    positions = torch.arange(x.shape[dim])
    for doubling in range(_DOUBLINGS):
        x = torch.maximum(x, x.index_select(dim, (positions - 2**doubling).clamp(min=0)))
    # No caller reads the indices.
    return torch.return_types.cummax((x, x))


def _self_attention(x: Tensor, *arguments: Any, **_: Any) -> tuple[Tensor, None]:
    """Attends within x [n, 1, dim]. The other arguments are those of torch's multi_head_attention_forward."""
    size, heads, in_weight, in_bias = arguments[2:6]
    out_weight, out_bias = arguments[10:12]
    head_size = size // heads
    query, key, value = F.linear(x, in_weight, in_bias).reshape(-1, 3, heads, head_size).permute(1, 2, 0, 3)
    mixed = (query @ key.transpose(1, 2) * head_size**-0.5).softmax(dim=-1) @ value
    return F.linear(mixed.transpose(0, 1).reshape(-1, 1, size), out_weight, out_bias), None


def _eye(n: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return (torch.arange(n)[:, None] == torch.arange(n)).to(dtype)


def _transpose(x: Tensor) -> Tensor:
    return x.transpose(-2, -1)


_REWRITES: dict[Any, Any] = {
    Tensor.unfold: _unfold,
    Tensor.cummax: _cummax,
    F.multi_head_attention_forward: _self_attention,
    torch.eye: _eye,
    Tensor.mT.__get__: _transpose,  # type: ignore[attr-defined]
}


class ExportableOperations(TorchFunctionMode):
    """Replaces those operations while it is entered."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _REWRITES.get(func, func)(*args, **(kwargs or {}))
