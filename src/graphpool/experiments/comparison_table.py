"""Shows a comparison as a Markdown table with what it means in plain words, and as a plot."""

import statistics
from collections.abc import Sequence
from typing import Any

from ..evaluation.metrics import LOWER_IS_BETTER
from ..pages.cost_plot import plot_costs
from ..pages.tables import html_table


class Comparison(dict[str, Any]):
    """A comparison is the content of comparison.json. It prints as a table, and a notebook also shows its plot.

    `compare` returns it. Its "models" hold a dict for each row, with the graph model first.

    Example:
        comparison = graphpool.compare("reviews.csv")
        print(comparison)
        scores = {row["name"]: row["score"] for row in comparison["models"]}
    """

    def __str__(self) -> str:
        return format_comparison(self)

    def _repr_html_(self) -> str:
        header = _header(self)
        rows = [dict(zip(header, cells, strict=True)) for cells in _table_rows(self)]
        return html_table(rows, _notes(self)) + plot_comparison(self)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Returns a Markdown table whose cells are padded, so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)


def mean_and_spread(scores: Sequence[float], scale: float = 100, digits: int = 1) -> str:
    """Returns the scaled mean and standard deviation of some scores, as in "91.2 ± 0.4". One score has no spread."""
    mean = f"{scale * statistics.fmean(scores):.{digits}f}"
    if len(scores) == 1:
        return mean
    return f"{mean} ± {scale * statistics.stdev(scores):.{digits}f}"


def format_comparison(result: dict[str, Any]) -> str:
    """Returns the content of comparison.json as a Markdown table, with notes below it."""
    return f"{markdown_table(_header(result), _table_rows(result))}\n{_notes(result)}\n"


def plot_comparison(result: dict[str, Any]) -> str:
    """Returns an SVG plot of each model's score against its time."""
    metric = result["metric"]
    scale, _ = _scale_and_digits(metric)
    direction = "lower" if metric in LOWER_IS_BETTER else "higher"
    points = {
        row["name"]: (row["training_seconds"] + row["prediction_seconds"], scale * row["score"])
        for row in result["models"]
    }
    return plot_costs(points, f"Test {metric}; {direction} is better")


def _scale_and_digits(metric: str) -> tuple[int, int]:
    """Returns how to show a score. Errors are in the targets' units, and all other scores in points out of 100."""
    return (1, 3) if metric in LOWER_IS_BETTER else (100, 1)


def _header(result: dict[str, Any]) -> list[str]:
    graph_name = result["models"][0]["name"]
    return ["Model", result["metric"], f"{graph_name} minus it", "Verdict", "Training", "Prediction"]


def _table_rows(result: dict[str, Any]) -> list[list[str]]:
    graph = result["models"][0]
    scale, digits = _scale_and_digits(result["metric"])
    verdicts = {"tie": "tie: within noise", "graph": f"{graph['name']} wins", "baseline": "baseline wins"}

    def signed(value: float) -> str:
        return f"{scale * value:+.{digits}f}"

    rows = []
    for model in result["models"]:
        difference = ""
        verdict = ""
        if model is not graph:
            low, high = model["interval"]
            difference = f"{signed(model['difference'])} [{signed(low)}, {signed(high)}]"
            verdict = verdicts[model["verdict"]]
        score = mean_and_spread(model["scores"], scale, digits)
        times = [f"{model['training_seconds']:,.1f} s", f"{model['prediction_seconds']:,.1f} s"]
        rows.append([model["name"], score, difference, verdict, *times])
    return rows


def _notes(result: dict[str, Any]) -> str:
    """Returns what the table shows, in sentences, and how it was measured."""
    graph, *baselines = result["models"]
    openings = {
        "baseline": f"A baseline beats {graph['name']} on this data",
        "tie": "The difference is within noise, so this data does not show which is better, for",
        "graph": f"{graph['name']} is better than",
    }
    findings = []
    for verdict, opening in openings.items():
        names = [baseline["name"] for baseline in baselines if baseline["verdict"] == verdict]
        if names:
            findings.append(f"{opening}: {'; '.join(names)}.")
    procedure = (
        f"Mean ± standard deviation over {len(result['seeds'])} seed(s) on {result['texts']['test']:,} test texts, "
        f"with 95% paired bootstrap intervals.\nEach model had {result['trials']} trial(s) on "
        f"{result['texts']['validation']:,} validation texts. Times are for one run, encoding included."
    )
    # A comparison of an earlier release has no count of groups.
    groups = result.get("test_groups", result["texts"]["test"])
    if groups == 1 < result["texts"]["test"]:
        procedure += "\nThe test texts are all of one group, so the intervals hold for that group alone."
    elif groups < result["texts"]["test"]:
        procedure += f"\nThe test texts are in {groups:,} groups, and the intervals draw whole groups."
    return "\n".join(findings) + "\n\n" + procedure
