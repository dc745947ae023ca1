"""Writes numbers for people to read, whatever their size."""

import math

_SIGNIFICANT_DIGITS = 4
# Outside this range, a number is easier to read with an exponent than with all its zeros.
_SMALLEST_PLAIN = 1e-9
_LARGEST_PLAIN = 1e15
# These are in the units of a regression's target. Every other metric lies between -1 and 1.
_METRICS_WITH_UNITS = ("mse", "mae")


def quantity(value: float, beside: float = 0, sign: str = "") -> str:
    """Returns a number with at least four significant digits, such as "828,912", "3.500" or "0.001023".

    Args:
        value: The number.
        beside: A difference that must still show. 2001.52 is "2,002" alone, and "2,001.52" beside 0.25.
        sign: "+" writes the sign of a positive number too.
    """
    if value and not _SMALLEST_PLAIN <= abs(value) < _LARGEST_PLAIN:
        return f"{value:{sign}.{_SIGNIFICANT_DIGITS - 1}e}"
    decimals = _decimals(value, _SIGNIFICANT_DIGITS)
    # A float32 has seven digits, so any further ones would be noise.
    decimals = max(decimals, min(_decimals(beside, 2), _decimals(value, 7)))
    return f"{value:{sign},.{decimals}f}"


def _decimals(value: float, significant_digits: int) -> int:
    """Returns how many decimals show this many significant digits of a number."""
    if not value:
        return 0
    return max(significant_digits - 1 - math.floor(math.log10(abs(value))), 0)


def metric_value(metric: str, value: float, sign: str = "") -> str:
    """Returns a metric's score, or with the sign "+" the difference between two of its scores."""
    if metric in _METRICS_WITH_UNITS:
        return quantity(value, sign=sign)
    return f"{value:{sign}.3f}"


def tick(value: float, largest: float) -> str:
    """Returns a round number on an axis that reaches `largest`, as in "0.00005", "2,500" or "1.5M"."""
    if not value:
        return "0"
    if not _SMALLEST_PLAIN <= largest < _LARGEST_PLAIN:
        return f"{value:g}"
    for unit, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if largest >= max(unit, 1e4):
            return f"{value / unit:.10g}{suffix}"
    return f"{value:,.{_decimals(largest, 10)}f}".rstrip("0").rstrip(".")
