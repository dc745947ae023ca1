"""Plots scores against time, as a picture that stands alone."""

import math

from .plots import Axis, Plot, Point
from .rendering import render

_LINE_HEIGHT = 18
# A log scale has no place for zero.
_FEWEST_SECONDS = 0.01


def plot_costs(points: dict[str, tuple[float, float]], score_name: str) -> str:
    """Returns an SVG of each model's seconds and score, which are given by its name. The first model stands out."""
    marks = [Point(math.log10(max(seconds, _FEWEST_SECONDS)), score, name) for name, (seconds, score) in points.items()]
    lowest_power = math.floor(min(mark.x for mark in marks))
    highest_power = max(math.ceil(max(mark.x for mark in marks)), lowest_power + 1)
    ticks: dict[float, str] = {power: f"{10**power:,g}" for power in range(lowest_power, highest_power + 1)}
    time_axis = Axis("Seconds to train and predict, on a log scale", lowest_power, highest_power, ticks)
    score_axis = Axis.around(score_name, [mark.y for mark in marks])
    plot = Plot(score_name, "", time_axis, score_axis, marks)

    from_the_top = sorted(plot.placed(), key=lambda point: point.y)
    name_lines = _spread_out([point.y for point in from_the_top], bottom=plot.down(score_axis.low))
    return render("costs.svg", plot=plot, rows=zip(from_the_top, name_lines, strict=True), ours=marks[0].caption)


def _spread_out(positions: list[float], bottom: float) -> list[float]:
    """Returns positions of lines of text, from the top down, moved so that none overlaps another or the bottom."""
    spread = list(positions)
    for index in range(1, len(spread)):
        spread[index] = max(spread[index], spread[index - 1] + _LINE_HEIGHT)
    for index, position in enumerate(spread):
        lines_below = len(spread) - 1 - index
        spread[index] = min(position, bottom - _LINE_HEIGHT * lines_below)
    return spread
