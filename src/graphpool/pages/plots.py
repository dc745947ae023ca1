"""Lays small plots of points out for an SVG template."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .figures import tick

# The edges of the plotting area, in the picture's units.
_LEFT = 52
_RIGHT = 384
_TOP = 10
_BOTTOM = 220

# The left edge moves right for a long tick: this far for each character, after the room for the axis's name.
_CHARACTER_WIDTH = 8
_NAME_WIDTH = 12

_MOST_STEPS = 5
# A value that is a tick but for rounding must not add another tick.
_ROUNDING = 1e-9


class Point(NamedTuple):
    """A point of a plot."""

    x: float
    y: float
    caption: str  # shown on hovering


class Axis(NamedTuple):
    """An axis from `low` to `high`, with the text that each of its ticks shows."""

    name: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def around(cls, name: str, values: Sequence[float], percent: bool = False) -> "Axis":
        """Returns an axis that holds all the finite values, and whose ticks are round numbers."""
        finite = [value for value in values if math.isfinite(value)]
        low = min(finite, default=0)
        high = max(finite, default=0)
        if low == high:
            low -= abs(low) / 10 if low else 1
        step = _round_step(high - low)
        first = math.floor(low / step + _ROUNDING)
        last = math.ceil(high / step - _ROUNDING)

        largest = max(abs(first), abs(last)) * step
        ticks = {}
        for number in range(first, last + 1):
            value = number * step
            ticks[value] = f"{100 * value:g}%" if percent else tick(value, largest)
        return cls(name, first * step, last * step, ticks)

    def share(self, value: float) -> float:
        """Returns how far along the axis a value is, from 0 at its low end to 1 at its high end."""
        return (value - self.low) / (self.high - self.low)


def _round_step(extent: float) -> float:
    """Returns the smallest of 1, 2 and 5 times a power of ten that covers the extent in few enough steps."""
    power_of_ten = 10.0 ** math.floor(math.log10(extent / _MOST_STEPS))
    for factor in (1, 2, 5):
        if extent / (power_of_ten * factor) <= _MOST_STEPS:
            return power_of_ten * factor
    return power_of_ten * 10


@dataclass
class Plot:
    """Points between two axes, under a title and a note."""

    title: str
    note: str
    x: Axis
    y: Axis
    points: list[Point]
    joined: bool = True  # a line runs through the points
    diagonal: bool = False  # a dashed line runs from corner to corner

    def across(self, value: float) -> float:
        """Returns how far from the picture's left edge a value of the x axis is."""
        left = max(_LEFT, _NAME_WIDTH + _CHARACTER_WIDTH * max(map(len, self.y.ticks.values())))
        return round(left + self.x.share(value) * (_RIGHT - left), 1)

    def down(self, value: float) -> float:
        """Returns how far from the picture's top edge a value of the y axis is."""
        return round(_BOTTOM - self.y.share(value) * (_BOTTOM - _TOP), 1)

    def placed(self) -> list[Point]:
        """Returns the points in the picture's units, without any whose y is not finite."""
        return [Point(self.across(x), self.down(y), caption) for x, y, caption in self.points if math.isfinite(y)]
