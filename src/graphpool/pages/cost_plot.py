"""Scores against time, as a picture that stands alone."""

import math

from .plots import Axis, Plot
from .rendering import render

_LINE_HEIGHT, _SHORTEST = 18, 0.01


def plot_costs(points: dict[str, tuple[float, float]], score_name: str) -> str:
    """An SVG of the seconds and the score of each name. The first is ours, and stands out."""
    marks = [(math.log10(max(seconds, _SHORTEST)), score, name) for name, (seconds, score) in points.items()]
    low = math.floor(min(mark[0] for mark in marks))
    high = max(math.ceil(max(mark[0] for mark in marks)), low + 1)
    ticks: dict[float, str] = {power: f"{10**power:,g}" for power in range(low, high + 1)}
    time = Axis("Seconds to train and predict, on a log scale", low, high, ticks)
    plot = Plot(score_name, "", time, Axis.around(score_name, [mark[1] for mark in marks]), marks)
    placed = sorted(plot.placed(), key=lambda point: point[1])
    heights = _apart([y for _, y, _ in placed], plot.down(plot.y.low))
    return render("costs.svg", plot=plot, rows=zip(placed, heights, strict=True), ours=marks[0][2])


def _apart(heights: list[float], bottom: float) -> list[float]:
    """Rising heights, moved so that their lines of text do not overlap."""
    for index in range(1, len(heights)):
        heights[index] = max(heights[index], heights[index - 1] + _LINE_HEIGHT)
    return [min(height, bottom - _LINE_HEIGHT * (len(heights) - number)) for number, height in enumerate(heights, 1)]
