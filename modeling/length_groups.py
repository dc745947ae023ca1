"""Grouping of sequences by length, so that little work goes into padding."""

from collections.abc import Sequence

import torch
from torch import Tensor


def group_by_length(lengths: Sequence[int], budget: int, padding: float = 1 / 16) -> list[list[int]]:
    """Indices in groups, longest first.

    Padded, a group has at most `budget` positions, unless it is one sequence. At most that share of them is padding.
    """
    groups: list[list[int]] = []
    width = filled = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        filled += lengths[index]
        positions = (len(groups[-1]) + 1) * width if groups else budget + 1
        if positions <= budget and positions - filled <= padding * positions:
            groups[-1].append(index)
        else:
            groups.append([index])
            width = filled = lengths[index]
    return groups


def ungroup(rows: Tensor, groups: list[list[int]]) -> Tensor:
    """Put rows [sequences, ...], which follow `groups`, back in their original order."""
    order = torch.tensor([index for group in groups for index in group])
    return rows[order.argsort().to(rows.device)]
