"""Small plots of points, laid out for an SVG template."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 384, 10, 220


class Axis(NamedTuple):
    name: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def around(cls, name: str, values: Sequence[float], percent: bool = False) -> "Axis":
        """From one round number to another."""
        finite = [value for value in values if math.isfinite(value)] or [0]
        low, high = min(finite), max(finite)
        low -= (low == high) * (abs(low) / 10 or 1)
        unit = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 5)
        ticks = [number * step for number in range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)]
        return cls(name, ticks[0], ticks[-1], {one: f"{100 * one:g}%" if percent else f"{one:g}" for one in ticks})

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


@dataclass
class Plot:
    title: str
    note: str
    x: Axis
    y: Axis
    points: list[tuple[float, float, str]]  # each with the words that show on hovering
    joined: bool = True
    diagonal: bool = False

    def across(self, value: float) -> float:
        return round(_LEFT + self.x.share(value) * (_RIGHT - _LEFT), 1)

    def down(self, value: float) -> float:
        return round(_BOTTOM - self.y.share(value) * (_BOTTOM - _TOP), 1)

    def placed(self) -> list[tuple[float, float, str]]:
        return [(self.across(x), self.down(y), words) for x, y, words in self.points if math.isfinite(y)]
