"""Rewrites the tables and the plot of the README and the manual from results/.

    python scripts/tables.py

A page asks for a table with a line such as `<!-- benchmarks visibility padding -->`, and `<!-- end -->` below it. The
first word names a function of this file, and the other words are its arguments.
"""

import json
import re
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphpool.experiments.comparison_table import markdown_table, mean_and_spread
from graphpool.pages.cost_plot import plot_costs

ROOT = Path(__file__).resolve().parent.parent
PLOT = ROOT / "docs" / "images" / "cost.svg"
_PLOTTED_DATASET = "hyperpartisan"
_TABLE_BLOCK = re.compile(
    r"^(?P<request><!-- (?!end )(?P<table>\w+)(?P<arguments>.*?) -->\n).*?^(?=<!-- end -->)",
    flags=re.DOTALL | re.MULTILINE,
)
_MODEL_TITLES = {
    "default": "Default",
    "fast path": "With `--fast`",
    "fast recipe": "`--recipe fast`",
    "tfidf": "TF-IDF + SVM",
    "last layer": "Logistic regression on the last layer",
    "model2vec": "model2vec",
    "best": "`--recipe best`",
    "fine-tuned": "Fine-tuned, three epochs",
    "converged": "Fine-tuned to a plateau",
}
# What follows a dataset's name, to say how it is scored.
_METRIC_SUFFIXES = {"accuracy": "", "f1_micro": ", micro-F1", "pearson": ", Pearson's r"}
# For each dataset, other people's scores on the same split.
_PUBLISHED = {
    "hyperpartisan": "82.2, the shared task's best entry (Kiesel et al. 2019)",
    "20newsgroups": "85.3 for BERT, and 89.5 for RoBERTaGCN, which trains beside the test texts (Lin et al. 2021)",
    "reuters": "90.7 for BERT with a balanced loss (Huang et al. 2021)",
}


class _Choice(NamedTuple):
    """Two variants of a study in ablations.toml, and what the manual calls them."""

    study: str
    variant: str
    other_variant: str
    title: str
    other_title: str


_CHOICES = {
    "hipool": [
        _Choice("hipool", "one layer", "mean of chunks, rate 0.01", "The graph", "the mean of the chunks"),
        _Choice("hipool", "HiPool", "first 2 chunks", "The whole text", "its first 600 tokens"),
        _Choice("hipool", "HiPool", "readout sum", "The `mean` readout", "`sum`"),
        _Choice("hipool-recipe", "default recipe", "all-MiniLM-L6-v2", "e5-small-v2", "all-MiniLM-L6-v2"),
        _Choice("hipool-recipe", "default recipe", "chunk pooling cls", "`mean` chunk pooling", "`cls`"),
        _Choice("overlap", "no overlap", "overlap of half a chunk", "No overlap", "half a chunk, at twice the cost"),
    ],
    "vispool": [
        _Choice("vispool", "natural", "plain head", "The paper's model", "the plain head"),
        _Choice("vispool", "natural, skip connection", "natural", "With the skip connection", "without"),
        _Choice("vispool", "natural", "control: complete graph", "The visibility graph", "the complete graph"),
        _Choice("minilm", "natural, skip connection", "plain head", "The `vispool` recipe", "the `plain` recipe"),
        _Choice(
            "distilbert",
            "natural, K = 3, batches of 16, float32",
            "plain head, batches of 16, float32",
            "The paper's model",
            "the plain head",
        ),
    ],
}


def _read(folder: str, name: str) -> Any:
    path = ROOT / "results" / folder / f"{name}.json"
    return json.loads(path.read_text(encoding="utf-8"))


def _documents() -> Any:
    """Returns the results of the study `documents`, by dataset."""
    return _read("default", "documents")


def _rounded(value: float) -> str:
    if value >= 10:
        return f"{value:,.0f}"
    if value >= 0.1:
        return f"{value:.1f}"
    return f"{value:.2f}"


def _with_unit(value: float, unit: str) -> str:
    if unit == "%":
        return f"{value:.1f}%"
    if unit == "s" and value < 1:
        return f"{1000 * value:.3g} ms"
    if value >= 100:
        return f"{value:,.0f} {unit}"
    return f"{value:.3g} {unit}"


def _percent(score: float | None) -> str:
    return "" if score is None else f"{100 * score:.1f}"


def _points(gain: float) -> str:
    return f"{100 * gain:+z.1f}"


def _rate(rate: float | None) -> str:
    """Returns a learning rate as people write it, such as 5e-5."""
    return "" if rate is None else np.format_float_scientific(rate, precision=1, trim="-", exp_digits=1)


def _with_interval(gain: float, interval: list[float]) -> str:
    low, high = interval
    return f"{_points(gain)} [{_points(low)}, {_points(high)}]"


def _machines(results: Iterable[dict[str, Any]]) -> str:
    """Names the hardware that the results were measured on, without the libraries' versions."""
    hardware = {result["machine"].partition(", torch")[0] for result in results}
    return ", or on ".join(sorted(hardware))


def _dataset(step: str) -> str:
    """Returns the dataset's title for the name of a study's step, which is DATASET[:TRAIN:TEST][@ARGUMENT]."""
    dataset, *sizes = step.partition("@")[0].split(":")
    return f"{dataset} (sample)" if sizes else dataset


def _argument(step: str) -> str:
    """Returns what follows the @ in the name of a study's step."""
    return step.partition("@")[2]


def _score(result: dict[str, Any], model: str) -> str:
    return _percent(result["models"][model]["score"])


def _lead(result: dict[str, Any], model: str) -> str:
    """Returns the default's lead over a model, with its interval if the result has one."""
    models = result["models"]
    lead = models["default"]["score"] - models[model]["score"]
    interval = models[model].get("interval")
    return _with_interval(lead, interval) if interval else _points(lead)


def _seconds(result: dict[str, Any], model: str) -> str:
    """Returns a model's seconds to train, plus its seconds to predict."""
    run = result["models"][model]
    return f"{_rounded(run['training_seconds'])} + {_rounded(run['prediction_seconds'])}"


def _titles(models: list[str]) -> list[str]:
    return [_MODEL_TITLES[model] for model in models]


def benchmarks(*names: str) -> str:
    """Returns one table of the named benchmarks. A row that is a score follows it as a sentence."""
    results = [_read("benchmarks", f"{name}-cpu") for name in names]
    rows = []
    notes = ""
    for result in results:
        for row in result["rows"]:
            ours = _with_unit(row["value"], row["unit"])
            theirs = _with_unit(row["peer_value"], row["unit"])
            if row["unit"] == "%":
                notes += f"{row['work']}: {ours}, beside {theirs} for {row['peer']}.\n"
                continue
            ratio = row["value"] / row["peer_value"]
            if row["unit"].endswith("/s"):
                # Every ratio is one of costs, and a higher rate is a lower cost.
                ratio = 1 / ratio
            rows.append([row["work"], ours, f"{row['peer']}: {theirs}", f"{ratio:.2f}"])
    table = markdown_table(["Work", "Measured", "Beside", "Cost ratio"], rows)
    return f"{table}\n{notes}On {_machines(results)}.\n"


def headline() -> str:
    """Returns the scores of the default, its cheaper forms and TF-IDF on each dataset, and their means."""
    models = ["default", "fast path", "fast recipe", "tfidf"]
    results = {_dataset(step) + _METRIC_SUFFIXES[result["metric"]]: result for step, result in _documents().items()}
    means = {
        model: {"score": statistics.fmean(result["models"][model]["score"] for result in results.values())}
        for model in models
    }
    results["Mean"] = {"models": means}
    rows = []
    for title, result in results.items():
        scores = [_score(result, model) for model in models]
        rows.append([title, *scores, _lead(result, "tfidf")])
    return markdown_table(["Test set", *_titles(models), "The default's lead"], rows)


def published() -> str:
    """Returns the default's scores beside other people's."""
    results = _documents()
    rows = []
    for dataset, theirs in _PUBLISHED.items():
        result = results[dataset]
        rows.append([dataset + _METRIC_SUFFIXES[result["metric"]], _score(result, "default"), theirs])
    return markdown_table(["Test set", "Default", "Published"], rows)


def _plotted_results() -> list[dict[str, Any]]:
    """Returns the results that hold the plot's models. Of the default's runs, the plot shows the last."""
    peers = [result for step, result in _read("default", "alternatives").items() if _dataset(step) == _PLOTTED_DATASET]
    best = _read("default", "timed")[_PLOTTED_DATASET]
    return [*peers, best | {"models": {"best": best["models"]["best"]}}]


def cost_plot() -> str:
    """Returns an SVG plot of each model's score against its time."""
    points = {}
    for result in _plotted_results():
        for model, run in result["models"].items():
            seconds = run["training_seconds"] + run["prediction_seconds"]
            points[_MODEL_TITLES[model].strip("`")] = (seconds, 100 * run["score"])
    return plot_costs(points, "Test accuracy")


def cost_caption() -> str:
    """Returns the sentence that says what the plot was measured on."""
    machines = _machines(_plotted_results())
    return f"Test scores of one run each on the news articles of `{_PLOTTED_DATASET}`, on {machines}.\n"


def costs() -> str:
    """Returns the times of the default, the fast recipe and TF-IDF on each dataset."""
    models = ["default", "fast recipe", "tfidf"]
    rows = []
    for step, result in _documents().items():
        sizes = "{train:,} + {test:,}".format_map(result["texts"])
        times = [_seconds(result, model) for model in models]
        rows.append([_dataset(step), sizes, *times])
    table = markdown_table(["Set", "Texts", *_titles(models)], rows)
    return f"{table}\nOn {_machines(_documents().values())}.\n"


def alternatives() -> str:
    """Returns each alternative beside the default. Every row has the default's time, as the machines may differ."""
    results = _read("default", "alternatives")
    rows = []
    for step, result in results.items():
        peer = _argument(step)
        times = [_seconds(result, peer), _seconds(result, "default")]
        rows.append([_dataset(step), _MODEL_TITLES[peer], _score(result, peer), _lead(result, peer), *times])
    header = ["Test set", "Peer", "Its accuracy", "The default's lead", "Its seconds", "The default's"]
    return f"{markdown_table(header, rows)}\nOn {_machines(results.values())}.\n"


def graph_term() -> str:
    """Returns the graph's weight in the blend on each dataset, and what the blend gains from it."""
    rows = []
    for step, result in _documents().items():
        graph = next((term for term in result["terms"] if term["name"] == "graph"), None)
        if graph is None:
            continue
        share = graph["weight"] / sum(term["weight"] for term in result["terms"])
        out_of_fold = _points(result["validation"] - graph["without"])
        rows.append([_dataset(step), f"{share:.0%}", out_of_fold, _lead(result, "without graph")])
    return markdown_table(["Set", "The graph's share of the weights", "Its gain out of fold", "Its gain on test"], rows)


def terms() -> str:
    """Returns what the blend gains from each of its terms on each test split. A blend may lack some terms."""
    results = _documents()
    most_terms = max((result["terms"] for result in results.values()), key=len)
    names = [term["name"] for term in most_terms]
    rows = []
    for step, result in results.items():
        score = result["models"]["default"]["score"]
        gains = {term["name"]: _points(score - term["test_without"]) for term in result["terms"]}
        rows.append([_dataset(step), *(gains.get(name, "") for name in names)])
    return markdown_table(["Test set", *names], rows)


def confidence() -> str:
    """Returns the calibration, and the effect of `--min-accuracy`. A regression has no row."""
    rows = [
        [
            _dataset(step),
            f"{result['calibration_error']:.3f}",
            f"{result['decided']:.0%}",
            _percent(result["decided_accuracy"]),
        ]
        for step, result in _documents().items()
        if "decided" in result
    ]
    header = ["Test set", "Calibration error", "Decided for 0.95", "Right, of those"]
    return markdown_table(header, rows)


def few() -> str:
    """Returns each model's score with few examples a class."""
    models = ["default", "last layer", "tfidf"]
    rows = []
    for step, result in _read("default", "few").items():
        scores = [mean_and_spread([draw[model]["score"] for draw in result["draws"]]) for model in models]
        rows.append([_dataset(step), _argument(step), *scores])
    return markdown_table(["Test set", "A class", *_titles(models)], rows)


def short() -> str:
    """Returns the blend beside a fine-tuned VISPool, for each task and number of training rows."""
    results = _read("default", "short")
    rows = []
    for step in sorted(results, key=lambda step: (_dataset(step), int(_argument(step)))):
        scores = [_percent(results[step][recipe]) for recipe in ("blend", "vispool")]
        rows.append([_dataset(step), f"{int(_argument(step)):,}", *scores])
    return markdown_table(["Task", "Training rows", "The blend", "Fine-tuned VISPool"], rows)


def copies() -> str:
    """Returns the reported and the test score, without and with near-copies in the training rows."""
    rows = []
    for step, result in _read("default", "copies").items():
        scores = [_percent(result[run][score]) for score in ("reported", "test") for run in ("clean", "with copies")]
        rows.append([_dataset(step), f"{result['texts']:,}", *scores])
    return markdown_table(["Set", "Rows", "Reported", "With copies", "On test", "With copies"], rows)


def prototypes() -> str:
    """Returns the blend's test score with and without its prototype term."""
    rows = []
    for step, result in _read("default", "prototypes").items():
        rows.append([_dataset(step), f"{result['texts']:,}", _percent(result["test"]), _percent(result["without"])])
    return markdown_table(["Training set", "Rows", "Default", "Without prototypes"], rows)


def outside() -> str:
    """Returns how well each measure finds the texts that fit no label."""
    (result,) = _read("default", "outside").values()
    rows = []
    for way, found in result.items():
        title = f"Novelty: {_MODEL_TITLES[way]}" if way in _MODEL_TITLES else "The default's top probability"
        shares = [_percent(found.get(name)) for name in ("caught", "passed_at_limit", "caught_at_limit")]
        rows.append([title, f"{found['auroc']:.3f}", *shares])
    return markdown_table(["Measure", "AUROC", "Caught while 95% pass", "Passed at 0.95", "Caught at 0.95"], rows)


def _promise_cells(outcome: dict[str, Any]) -> list[str]:
    kept = f"{outcome['kept']} of {outcome['draws']}"
    return [kept, str(outcome["all_reviewed"]), f"{outcome['reviewed']:.0%}", _percent(outcome["reached"])]


_PROMISE_COLUMNS = ["Kept in", "Draws with every row marked", "Marked", "Reached"]


def promises() -> str:
    """Returns how often each promise was kept, and how many texts that took to review."""
    rows = []
    for step, result in _read("default", "promises").items():
        name, recipe, _, _ = step.split("@")
        for promise, outcome in result["promises"].items():
            rows.append([f"{name}, `{recipe}`", promise, *_promise_cells(outcome)])
    return markdown_table(["Set and recipe", "Promise", *_PROMISE_COLUMNS], rows)


def calibrated() -> str:
    """Returns the scores and the promises of one model before and after it is calibrated."""
    (result,) = _read("default", "calibrated").values()
    scores = [[name.capitalize(), _percent(score)] for name, score in result["scores"].items()]
    rows = [[promise.capitalize(), *_promise_cells(outcome)] for promise, outcome in result["promises"].items()]
    score_table = markdown_table(["Model", result["metric"]], scores)
    return f"{score_table}\n{markdown_table(['Model and promise', *_PROMISE_COLUMNS], rows)}"


def int8() -> str:
    """Returns sentences that say how far the probabilities in int8 are from those in float32."""
    return "".join(
        f"On {result['texts']} test texts of `{dataset}`, a float32 probability lies {result['mean']:.3f} from the "
        f"int8 one on average, and {result['largest']:.3f} at most.\n"
        f"The label changes for {result['changed']} of them.\n"
        for dataset, result in _read("default", "int8").items()
    )


def audit() -> str:
    """Returns the share of the flipped labels that `audit` and cleanlab find."""
    rows = [
        [_dataset(step), mean_and_spread(result["ours"]), mean_and_spread(result["cleanlab"])]
        for step, result in _read("default", "audit").items()
    ]
    return markdown_table(["Training set", "`audit`", "cleanlab's ranking"], rows)


def _test_score(variant: dict[str, Any]) -> str:
    """Returns the mean and the spread, over the seeds, of a variant's mean score on the datasets."""
    runs_by_dataset = [runs.values() for runs in variant["scores"].values()]
    runs_by_seed = zip(*runs_by_dataset, strict=True)
    return mean_and_spread([statistics.fmean(run["test"] for run in runs) for runs in runs_by_seed])


def choices(model: str) -> str:
    """Returns the score of each of a model's design choices beside that of its alternative."""
    rows = []
    for study, variant, other_variant, title, other_title in _CHOICES[model]:
        results = _read("ablations", study)
        chosen = results[variant]
        other = results[other_variant]
        datasets = ", ".join(name.removeprefix("glue-") for name in chosen["scores"])
        encoder = chosen["settings"]["encoder"].split("/")[-1]
        setting = f"{datasets}; {encoder}"
        rows.append([title, _test_score(chosen), other_title, _test_score(other), setting, f"`{study}`"])
    return markdown_table(["Choice", "Its score", "In place of", "That score", "Data and encoder", "Study"], rows)


def faithfulness() -> str:
    """Returns two tables of what deleting the best sentences does: beside chance, and beside LIME."""
    beside_chance = []
    beside_lime = []
    for step, result in _read("default", "evidence").items():
        dataset, _, _ = step.partition(":")
        drops = [f"{result[key]['mean']:.3f} ± {result[key]['error']:.3f}" for key in ("top", "random")]
        ratio = result["top"]["mean"] / result["random"]["mean"]
        beside_chance.append([dataset, str(result["texts"]), *drops, f"{ratio:.1f}", f"{result['cost']:.1f}"])
        lime = result["lime"]
        drops = [f"{lime['our_drop']:.3f}", f"{lime['drop']:.3f}"]
        beside_lime.append([dataset, str(lime["texts"]), *drops, f"{lime['cost']:.0f}"])
    chance_header = ["Test set", "Texts", "Best tenth", "Random tenth", "Ratio", "Cost in predictions"]
    lime_header = ["Test set", "Texts", "Our best tenth", "LIME's", "LIME's cost in predictions"]
    return markdown_table(chance_header, beside_chance) + "\n" + markdown_table(lime_header, beside_lime)


def planted(study: str = "planted") -> str:
    """Returns how often each model of a study gets the label right, and finds the planted sentence."""
    rows = [
        [model, f"{result['right']} of {result['texts']}", f"{result['found']} of {result['texts']}"]
        for model, result in _read("default", study)["imdb-long"].items()
    ]
    return markdown_table(["Model", "Right label", "The top span is the planted sentence"], rows)


def words() -> str:
    """Returns what deleting the best words does to the label's probability, and what keeping only them does."""
    choices = {"fifth": "Best fifth", "quotation": "First quotation"}
    measures = {"drop": "Drop without them", "alone": "Probability with only them"}
    rows = []
    for step, result in _read("default", "words").items():
        for choice, choice_title in choices.items():
            for measure, measure_title in measures.items():
                ways = [result[choice][way][measure] for way in ("ours", "deletion alone", "random")]
                figures = [f"{way['mean']:.3f} ± {way['error']:.3f}" for way in ways]
                rows.append([step.partition(":")[0], choice_title, measure_title, *figures])
    return markdown_table(["Test set", "Words", "Measure", "`explain`", "Deletion alone", "Random"], rows)


def names() -> str:
    """Returns what the names, the unlabelled texts and the graph over those add to a few examples, or to none."""
    ways = {
        "examples alone": "Examples alone",
        "default": "With names",
        "without graph": "And unlabelled texts, without their graph",
        "unlabelled": "With it",
        "fast": "`fast`",
        "fast, unlabelled": "`fast`, with the texts",
    }
    rows = []
    for step, result in _read("default", "names").items():
        scores = [_score(result, way) if way in result["models"] else "" for way in ways]
        errors = [result["models"].get(way, {}).get("calibration_error") for way in ("default", "unlabelled")]
        calibration = " and ".join(f"{error:.2f}" for error in errors if error is not None)
        rows.append([_dataset(step), "{labelled:,} + {unlabelled:,}".format_map(result["texts"]), *scores, calibration])
    return markdown_table(["Test set", "Labelled + unlabelled", *ways.values(), "Calibration error"], rows)


def harm() -> str:
    """Returns the score without and with each kind of unsuitable unlabelled texts."""
    (result,) = _read("default", "harm").values()
    rows = [
        [case.capitalize(), _percent(scores["without"]), _percent(scores["with"])] for case, scores in result.items()
    ]
    return markdown_table(["The unlabelled texts", "Without them", "With them"], rows)


def work() -> str:
    """Returns how much the encoder does for the default and for `--fast`, and what `--fast` loses."""
    rows = []
    for step, result in _documents().items():
        encoded = result["encoded"]
        if not encoded["layers"]:
            rows.append([_dataset(step), "0", "", "", "", ""])
            continue
        texts = f"{encoded['texts']:,} of {result['texts']['train']:,}"
        # Chunks repeat the special tokens, so a path that reads them all has read a little more than the texts hold.
        shares = [f"{share:.0%}" for share in (result["fast_share"], min(result["read"], 1))]
        rows.append([_dataset(step), str(encoded["layers"]), texts, *shares, _lead(result, "fast path")])
    header = ["Set", "Layers", "Training texts encoded", "Test texts on the fast path", "Tokens that `--fast` encodes"]
    return markdown_table([*header, "What `--fast` loses"], rows)


def depth() -> str:
    """Returns the default beside a blend on all the layers."""
    rows = []
    for step, result in _read("default", "depth").items():
        title = _dataset(step) + _METRIC_SUFFIXES[result["metric"]]
        texts = "{train:,} + {test:,}".format_map(result["texts"])
        rows.append([title, texts, str(result["encoded"]["layers"]), _lead(result, "all layers")])
    return markdown_table(["Test set", "Texts", "Layers", "The default's lead over all layers"], rows)


def _by_data(results: dict[str, Any]) -> dict[str, list[Any]]:
    """Gathers a study's results under the titles of their data. The random draws of one size share a title."""
    gathered: dict[str, list[Any]] = {}
    for step, result in results.items():
        choice, _, draw = _argument(step).partition("@")
        title = f"{_dataset(step)}, {choice} a class" if draw else choice or _dataset(step)
        gathered.setdefault(title, []).append(result)
    return gathered


_BEST_COLUMNS = ["Training set", "`best`", "Default", "The lead", "SetFit", "Tuned encoder kept", "Calibration error"]


def _best_rows() -> list[dict[str, str]]:
    """Returns the cells, by their headings, that set the recipe `best` beside the default and SetFit."""
    setfit = _by_data(_read("default", "uncapped"))
    rows = []
    for title, draws in _by_data(_read("default", "best") | _read("default", "timed")).items():
        models = [draw["models"] for draw in draws]
        scores = [mean_and_spread([one[name]["score"] for one in models]) for name in ("best", "default")]
        gain = statistics.fmean(one["best"]["score"] - one["default"]["score"] for one in models)
        lead = _with_interval(gain, models[0]["default"]["interval"]) if len(draws) == 1 else _points(gain)
        kept = f"{sum(draw['tuning']['kept'] for draw in draws)} of {len(draws)}"
        error = statistics.fmean(one["best"]["calibration_error"] for one in models)
        peer = mean_and_spread([draw["score"] for draw in setfit[title]]) if title in setfit else "not run"
        cells = [title + _METRIC_SUFFIXES[draws[0]["metric"]], *scores, lead, peer, kept, f"{error:.2f}"]
        rows.append(dict(zip(_BEST_COLUMNS, cells, strict=True)))
    return rows


def best() -> str:
    """Returns the recipe `best` beside the default, and beside SetFit where that was run."""
    return markdown_table(_BEST_COLUMNS, [list(row.values()) for row in _best_rows()])


def best_headline() -> str:
    """Returns only the scores of that table, without the samples of sets that it has whole."""
    header = ["Training set", "Default", "`best`", "SetFit"]
    rows = _best_rows()
    repeats = {f"{row['Training set']} (sample)" for row in rows}
    shown = [row for row in rows if row["Training set"] not in repeats]
    return markdown_table(header, [[row[heading] for heading in header] for row in shown])


def best_times() -> str:
    """Returns the mean seconds that `best`, the default and SetFit take to train."""
    setfit = _by_data(_read("default", "uncapped"))
    rows = []
    for title, draws in _by_data(_read("default", "timed")).items():
        times = [[draw["models"][name]["training_seconds"] for draw in draws] for name in ("best", "default")]
        times.append([draw["seconds"] for draw in setfit.get(title, [])])
        cells = [_with_unit(statistics.fmean(one), "s") if one else "not run" for one in times]
        rows.append([title, *cells, _machines([*draws, *setfit.get(title, [])])])
    return markdown_table(["Training set", "`best`", "Default", "SetFit", "On"], rows)


def heads() -> str:
    """Returns the held-out score and loss of the frozen encoder, and after tuning through the graph and the mean."""
    rows = []
    for title, draws in _by_data(_read("default", "heads")).items():
        cells = []
        for way in ("frozen", "graph", "mean"):
            loss = statistics.fmean(draw[way]["loss"] for draw in draws)
            cells.append(f"{mean_and_spread([draw[way]['score'] for draw in draws])}, loss {loss:.3f}")
        rows.append([title, str(len(draws)), *cells])
    return markdown_table(["Training set", "Draws", "Frozen", "Tuned through VISPool", "Through the plain mean"], rows)


def longer() -> str:
    """Returns SetFit's score after more epochs than its default."""
    rows = []
    for title, draws in _by_data(_read("default", "longer")).items():
        for epochs in draws[0]:
            rows.append([title, epochs, mean_and_spread([draw[epochs]["score"] for draw in draws])])
    return markdown_table(["Training set", "SetFit's epochs", "Its accuracy"], rows)


def claim() -> str:
    """Returns a fine-tuned HiPool beside the other models of its comparison, and beside any control."""
    controls = _read("default", "control")
    rows = []
    for step, result in _read("default", "claim").items():
        for model in result["models"]:
            rate = model["tuned"].get("learning_rate")
            lead = _with_interval(model["difference"], model["interval"]) if "interval" in model else ""
            rows.append([_dataset(step), model["name"], _rate(rate), mean_and_spread(model["scores"]), lead])

        hipool = result["models"][0]
        rate = hipool["tuned"]["learning_rate"]
        control = controls.get(f"{step}@{_rate(rate)}")
        if control:
            lead = _points(hipool["score"] - statistics.fmean(control["test"]))
            title = "Mean of chunks, at HiPool's rate"
            rows.append([_dataset(step), title, _rate(rate), mean_and_spread(control["test"]), lead])
    return markdown_table(["Test set", "Model", "Learning rate", "Accuracy", "HiPool's lead"], rows)


def taught() -> str:
    """Returns the fast recipe's score with unlabelled texts, without and with its teacher."""
    rows = []
    for step, result in _read("default", "taught").items():
        texts = "{labelled:,} + {unlabelled:,}".format_map(result["texts"])
        rows.append([_dataset(step), texts, _score(result, "alone"), _score(result, "taught")])
    return markdown_table(["Test set", "Labelled + unlabelled", "`--no-teacher`", "With the teacher"], rows)


def suggested() -> str:
    """Returns the score after labelling suggested rows, beside that after as many random ones."""
    rows = []
    for step, result in _read("default", "suggested").items():
        scores = [_score(result, way) for way in ("suggested", "random")]
        leads = ", ".join(map(_points, result["leads"]))
        rows.append([_dataset(step), f"{result['labelled']:,} of {result['texts']:,}", *scores, leads])
    return markdown_table(["Test set", "Rows labelled", "Suggested", "Random", "The lead in each draw"], rows)


TABLES: dict[str, Callable[..., str]] = {
    "alternatives": alternatives,
    "audit": audit,
    "benchmarks": benchmarks,
    "best": best,
    "best_headline": best_headline,
    "best_times": best_times,
    "claim": claim,
    "depth": depth,
    "longer": longer,
    "heads": heads,
    "taught": taught,
    "choices": choices,
    "confidence": confidence,
    "cost_caption": cost_caption,
    "costs": costs,
    "faithfulness": faithfulness,
    "few": few,
    "graph_term": graph_term,
    "headline": headline,
    "copies": copies,
    "prototypes": prototypes,
    "names": names,
    "harm": harm,
    "suggested": suggested,
    "outside": outside,
    "promises": promises,
    "calibrated": calibrated,
    "int8": int8,
    "planted": planted,
    "published": published,
    "short": short,
    "terms": terms,
    "words": words,
    "work": work,
}


def with_current_tables(text: str) -> str:
    """Returns a page's text with every table that it asks for written afresh."""

    def rewritten(block: re.Match[str]) -> str:
        write_table = TABLES[block["table"]]
        return block["request"] + write_table(*block["arguments"].split())

    return _TABLE_BLOCK.sub(rewritten, text)


def main() -> None:
    PLOT.write_text(cost_plot(), encoding="utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("model_cards/*.md")]:
        page.write_text(with_current_tables(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
