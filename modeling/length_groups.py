"""Grouping of sequences by length, so that little work goes into padding."""

from collections.abc import Sequence

import torch
from torch import Tensor


def group_by_length(lengths: Sequence[int], budget: int, padding: float = 1 / 16) -> list[list[int]]:
    """Returns the sequences' indices in groups, longest first.

    When padded, a group has at most `budget` positions, unless it is one sequence. At most the share `padding` of
    those positions is padding.
    """
    groups: list[list[int]] = []
    width = 0  # of the last group
    filled = 0  # the real positions in it
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if groups:
            positions = (len(groups[-1]) + 1) * width
            padded = positions - filled - lengths[index]
            if positions <= budget and padded <= padding * positions:
                groups[-1].append(index)
                filled += lengths[index]
                continue
        groups.append([index])
        width = filled = lengths[index]
    return groups


def ungroup(rows: Tensor, groups: list[list[int]]) -> Tensor:
    """Puts rows [sequences, ...], which follow `groups`, back in their original order."""
    order = torch.tensor([index for group in groups for index in group])
    return rows[order.argsort().to(rows.device)]
