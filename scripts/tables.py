"""Rewrite the tables of the README and the manual from results/.

    python scripts/tables.py

A page asks for a table with a line such as `<!-- benchmarks visibility padding -->`, and `<!-- end -->` below it.
"""

import json
import re
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphpool.experiments.comparison_table import format_comparison, markdown_table, mean_and_spread

ROOT = Path(__file__).resolve().parent.parent
_BLOCK = re.compile(r"^(<!-- (?!end )(\w+)(.*?) -->\n).*?^(?=<!-- end -->)", flags=re.DOTALL | re.MULTILINE)


def _read(*parts: str) -> Any:
    return json.loads(ROOT.joinpath("results", *parts).with_suffix(".json").read_text(encoding="utf-8"))


def _amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        return f"{1000 * value:.3g} ms"
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def benchmarks(*names: str) -> str:
    rows, machines = [], set()
    for result in (_read("benchmarks", f"{name}-cpu") for name in names):
        machines.add(result["machine"])
        for row in result["rows"]:
            ratio = row["value"] / row["peer_value"]
            verdict = f"{1 / ratio:.1f}x as fast" if row["unit"] == "s" and ratio < 0.9 else f"{ratio:.2f}x"
            amounts = [_amount(row[key], row["unit"]) for key in ("value", "peer_value")]
            rows.append([row["work"], amounts[0], row["peer"], amounts[1], verdict])
    table = markdown_table(["Work", "Measured", "Beside", "Measured", "Ratio"], rows)
    return f"{table}\nOn {', or on '.join(sorted(machines))}.\n"


def comparison(name: str) -> str:
    return format_comparison(_read("comparisons", name))


def headline(*names: str) -> str:
    """One row for each comparison of a document model, with the verdict against each baseline."""
    marks = {"tie": "tie", "graph": "HiPool wins", "baseline": "HiPool loses"}
    rows = []
    for name in names:
        result = _read("comparisons", name)
        ours, *others = result["models"]
        cells = [f"{100 * row['score']:.1f} ({marks[row['verdict']]})" for row in others]
        rows.append([f"{name}, {result['metric']}", f"{100 * ours['score']:.1f}", *cells])
    return markdown_table(["Test set", "HiPool", "TF-IDF + SVM", "First 512 tokens", "Mean of chunks"], rows)


def _means(variant: dict[str, Any], split: str) -> list[float]:
    """For each seed, the mean score over the datasets."""
    seeds = zip(*(runs.values() for runs in variant["scores"].values()), strict=True)
    return [statistics.fmean(run[split] for run in seed) for seed in seeds]


def vispool_headline(*studies: str) -> str:
    """One row for each study. A cell has the test score of the variant that is best of its kind on validation."""
    rows = []
    for study in studies:
        variants = [one for one in _read("ablations", study).values() if "control_graph" not in one["settings"]]
        kinds: dict[tuple[str, bool], list[Any]] = {("vispool", True): [], ("vispool", False): [], ("plain", False): []}
        for one in variants:
            kinds[one["settings"]["model"], one["settings"].get("skip_connection", False)].append(one)
        best = [
            max(kind, key=lambda one: statistics.fmean(_means(one, "validation")), default=None)
            for kind in kinds.values()
        ]
        first = variants[0]
        cells = [mean_and_spread(_means(one, "test")) if one else "not run" for one in best]
        tasks = ", ".join(name.removeprefix("glue-") for name in first["scores"])
        rows.append([first["settings"]["encoder"].split("/")[-1], tasks, str(len(_means(first, "test"))), *cells])
    return markdown_table(["Encoder", "Tasks", "Seeds", "VISPool", "Without the skip connection", "Plain head"], rows)


def ablation(study: str) -> str:
    """The mean validation score over the datasets, which is what chooses; then test scores, also for each dataset."""
    results = _read("ablations", study)
    datasets = list(next(iter(results.values()))["scores"])
    shown = datasets if len(datasets) > 1 else []
    rows = []
    for name, variant in results.items():
        each = [[run["test"] for run in variant["scores"][dataset].values()] for dataset in shown]
        rows.append([name, *map(mean_and_spread, [_means(variant, "validation"), _means(variant, "test"), *each])])
    return markdown_table(["Variant", "Validation", "Test", *(f"{dataset} test" for dataset in shown)], rows)


def faithfulness() -> str:
    result = _read("faithfulness")
    rows = [
        [name, f"{result[f'{key}_drop']:.3f} ± {result[f'{key}_standard_error']:.3f}"]
        for key, name in (("top", "The top fifth by score"), ("random", "A random fifth"))
    ]
    table = markdown_table(["Deleted", "Drop in the predicted probability"], rows)
    return (
        f"{table}\nMean ± standard error over {result['texts']} texts of at least {result['min_words']:,} words, from "
        f"a mean probability of {result['probability']:.2f}.\n"
    )


TABLES: dict[str, Callable[..., str]] = {
    table.__name__: table for table in (benchmarks, comparison, headline, vispool_headline, ablation, faithfulness)
}


def with_current_tables(text: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + TABLES[block[2]](*block[3].split()), text)


if __name__ == "__main__":
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("model_cards/*.md")]:
        page.write_text(with_current_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
