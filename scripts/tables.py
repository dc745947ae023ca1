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
    table = markdown_table(["Work", "Ours", "Beside", "That", "Ratio"], rows)
    return f"{table}\nOn {', or on '.join(sorted(machines))}.\n"


def comparison(name: str) -> str:
    return format_comparison(_read("comparisons", name))


def _percent(score: float | None) -> str:
    return "" if score is None else f"{100 * score:.1f}"


def headline() -> str:
    full, cheap, rows = _read("default", "documents"), _read("default", "cheap"), []
    for name, one in full.items():
        scores = one["test"], one["fast_path"], cheap[name]["fast"], cheap[name]["tfidf"]
        rows.append([f"{name}, {cheap[name]['metric']}", *map(_percent, scores)])
    return markdown_table(["Test set", "Default", "With `--fast`", "`--recipe fast`", "TF-IDF + SVM"], rows)


def cheap_alone() -> str:
    """The sets that the default was not run on, and the mean over all."""
    full, cheap = _read("default", "documents"), _read("default", "cheap")
    rows: Any = [
        [f"{name}, {one['metric']}", one["fast"], one["tfidf"]] for name, one in cheap.items() if name not in full
    ]
    rows.append(
        [
            f"Mean of all {len(cheap)} sets",
            *(statistics.fmean(one[key] for one in cheap.values()) for key in ("fast", "tfidf")),
        ]
    )
    return markdown_table(
        ["Test set", "`--recipe fast`", "TF-IDF + SVM"], [[row[0], *map(_percent, row[1:])] for row in rows]
    )


def graph_term() -> str:
    rows = []
    for name, one in _read("default", "documents").items():
        graph, share = one["terms"][0], one["terms"][0]["weight"] / sum(term["weight"] for term in one["terms"])
        rows.append([name, *map(_percent, (one["validation"], graph["without"], graph["score"])), f"{share:.0%}"])
    return markdown_table(
        ["Training set", "The blend", "Without the graph", "The graph alone", "Its share of the weights"], rows
    )


def confidence() -> str:
    rows = [
        [
            name,
            f"{one['calibration_error']:.3f}",
            f"{one['fast_share']:.0%}",
            f"{one['decided']:.0%}",
            _percent(one["decided_accuracy"]),
        ]
        for name, one in _read("default", "documents").items()
    ]
    return markdown_table(
        ["Test set", "Calibration error", "On the fast path", "Decided for 0.95", "Right, of those"], rows
    )


def few() -> str:
    means = {
        name: [statistics.fmean(one[key]) for key in ("blend", "last_layer", "tfidf")]
        for name, one in _read("default", "few").items()
    }
    means["Mean"] = list(map(statistics.fmean, zip(*means.values(), strict=True)))
    rows = [[name, *map(_percent, scores)] for name, scores in means.items()]
    return markdown_table(["Test set", "Default", "Logistic regression on the last layer", "TF-IDF + SVM"], rows)


def short() -> str:
    results = sorted(
        (name.split(":")[0], int(name.split(":")[1]), one) for name, one in _read("default", "short").items()
    )
    rows = [[name, f"{size:,}", _percent(one["blend"]), _percent(one["vispool"])] for name, size, one in results]
    return markdown_table(["Task", "Training rows", "The blend", "Fine-tuned VISPool"], rows)


def int8() -> str:
    return "".join(
        f"On {one['texts']} test texts of `{name}`, a float32 probability lies {one['mean']:.3f} from the int8 one on "
        f"average, and {one['largest']:.3f} at most.\nThe label changes for {one['changed']} of them.\n"
        for name, one in _read("default", "int8").items()
    )


def audit() -> str:
    rows = [
        [name, *(mean_and_spread(one[key]) for key in ("ours", "cleanlab"))]
        for name, one in _read("default", "audit").items()
    ]
    return markdown_table(["Training set", "`audit`", "cleanlab's ranking"], rows)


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
    ours, lime = [], []
    for name, one in _read("default", "evidence").items():
        drops = [f"{one[key]['mean']:.3f} ± {one[key]['error']:.3f}" for key in ("top", "random")]
        ours.append(
            [name, str(one["texts"]), *drops, f"{one['top']['mean'] / one['random']['mean']:.1f}", f"{one['cost']:.1f}"]
        )
        peer = one["lime"]
        lime.append([name, str(peer["texts"]), f"{peer['our_drop']:.3f}", f"{peer['drop']:.3f}", f"{peer['cost']:.0f}"])
    first = markdown_table(["Test set", "Texts", "Best tenth", "Random tenth", "Ratio", "Cost in predictions"], ours)
    return (
        first
        + "\n"
        + markdown_table(["Test set", "Texts", "Our best tenth", "LIME's", "LIME's cost in predictions"], lime)
    )


def planted() -> str:
    results = _read("default", "planted")["imdb-long"]
    rows = [
        [f"`{name}`", *(f"{one[key]} of {one['texts']}" for key in ("right", "found"))] for name, one in results.items()
    ]
    return markdown_table(["Recipe", "Right label", "The top span is the planted sentence"], rows)


_OF_THE_DEFAULT = (headline, cheap_alone, graph_term, confidence, few, short, int8, audit, faithfulness, planted)
TABLES: dict[str, Callable[..., str]] = {
    table.__name__: table for table in (benchmarks, comparison, vispool_headline, ablation, *_OF_THE_DEFAULT)
}


def with_current_tables(text: str) -> str:
    return _BLOCK.sub(lambda block: block[1] + TABLES[block[2]](*block[3].split()), text)


if __name__ == "__main__":
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("model_cards/*.md")]:
        page.write_text(with_current_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
