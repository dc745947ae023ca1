"""Choosing a few texts that together stand for as many uncertain texts as they can."""

import torch
from torch import Tensor

# Two texts are alike by exp((cosine - 1) / this).
_REACH = 0.2


def cover(units: Tensor, labelled: Tensor, weights: Tensor, count: int, wanted: list[Tensor]) -> list[int]:
    """Returns the positions of so many texts, the most useful first.

    A text is covered as far as it is like a labelled or a chosen one. Each choice adds the most cover, summed over
    all texts with their weights. A text that is like a chosen one adds next to nothing, so the choices are varied.

    Args:
        units: The unit vectors [texts, dim] of the texts to choose from.
        labelled: Those [labelled, dim] of the texts that already have a label.
        weights: How much [texts] it matters to cover each text.
        count: How many to choose.
        wanted: Masks [texts] that do not overlap. One text of each is chosen before any other.
    """
    likeness = _likeness(units, units)
    covered = torch.zeros(len(units))
    for part in labelled.split(len(units)) if len(labelled) else ():
        covered = covered.maximum(_likeness(units, part).amax(dim=1))
    gains = weights @ (likeness - covered[:, None]).clamp_(min=0)

    is_free = torch.ones(len(units), dtype=torch.bool)
    unmet = [mask for mask in wanted if mask.any()]
    chosen = []
    for _ in range(min(count, len(units))):
        is_allowed = torch.stack(unmet).any(dim=0) if unmet else is_free
        choice = int(gains.masked_fill(~is_allowed, -torch.inf).argmax())
        chosen.append(choice)
        is_free[choice] = False
        unmet = [mask for mask in unmet if not mask[choice]]

        # Only the texts that the choice covers better change what the others would add.
        changed = (likeness[choice] > covered).nonzero()[:, 0]
        before = covered[changed, None]
        after = likeness[choice, changed, None]
        gains -= weights[changed] @ (likeness[changed].clamp_(before, after) - before)
        covered[changed] = after[:, 0]
    return chosen


def _likeness(first: Tensor, second: Tensor) -> Tensor:
    """Returns how alike [first, second] each two of the unit vectors [first, dim] and [second, dim] are."""
    return (first @ second.T).sub_(1).div_(_REACH).exp_()
