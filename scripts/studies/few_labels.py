"""The studies of what label names, unlabelled texts and `suggest` add to a few labelled rows, or to none."""

import statistics
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import graphpool
from graphpool.data.loading import read_training_data
from graphpool.evaluation.breakdowns import calibration
from graphpool.evaluation.scoring import Evaluation
from graphpool.readers.table import ReadOptions

from .runs import trained

Row = dict[str, Any]

_DRAWS = 3
_ROUNDS = 5
_FOREIGN_TEXTS = 4000
_SKEW = 20
# A model wrote these from the groups' names, without reading any of their texts.
_NEWSGROUPS = {
    "alt.atheism": "atheism, and arguments against the existence of God",
    "comp.graphics": "computer graphics, image formats and 3D rendering",
    "comp.os.ms-windows.misc": "the Microsoft Windows operating system, its programs and drivers",
    "comp.sys.ibm.pc.hardware": "IBM PC hardware: motherboards, disk drives and controllers",
    "comp.sys.mac.hardware": "Apple Macintosh hardware",
    "comp.windows.x": "the X Window System: X11, Motif, widgets and window managers",
    "misc.forsale": "items for sale, with prices and shipping",
    "rec.autos": "cars, engines and dealers",
    "rec.motorcycles": "motorcycles, and riding bikes",
    "rec.sport.baseball": "baseball games, teams and pitchers",
    "rec.sport.hockey": "ice hockey games, NHL teams and playoffs",
    "sci.crypt": "cryptography, encryption keys and privacy",
    "sci.electronics": "electronics, circuits and components",
    "sci.med": "medicine, diseases, doctors and treatments",
    "sci.space": "space flight, NASA, orbits and astronomy",
    "soc.religion.christian": "Christian faith, the church and the Bible",
    "talk.politics.guns": "gun control, firearms and the right to bear arms",
    "talk.politics.mideast": "Middle East politics: Israel, the Arabs, Turkey and Armenia",
    "talk.politics.misc": "politics, government, taxes and civil rights",
    "talk.religion.misc": "religion, morality and cults",
}
_DESCRIPTIONS = {"20newsgroups": _NEWSGROUPS}


@dataclass(frozen=True)
class Pool:
    """A dataset's training rows, of which only some show their label, and the rows to score on."""

    name: str
    rows: list[Row]
    held: list[Row]
    labelled: tuple[Row, ...] = ()

    @property
    def labels(self) -> dict[str, str | None]:
        """Every label, with its description if the dataset has them."""
        descriptions = _DESCRIPTIONS.get(self.name, {})
        return {label: descriptions.get(label) for label in sorted({row["label"] for row in self.rows})}

    @property
    def unlabelled(self) -> list[str]:
        """The texts of the other training rows."""
        known = {row["text"] for row in self.labelled}
        return [row["text"] for row in self.rows if row["text"] not in known]

    def with_examples(self, each: int, draw: int) -> "Pool":
        """Returns the pool with so many random rows of each label labelled."""
        shuffled = [self.rows[row] for row in _shuffled(self, draw)]
        by_label = [[row for row in shuffled if row["label"] == label][:each] for label in self.labels]
        return replace(self, labelled=tuple(row for rows in by_label for row in rows))

    def answers(self, unlabelled: list[str] | None, labels: Any, **settings: Any) -> Evaluation:
        """Trains on the labelled rows and these unlabelled texts, and returns the answers for the held rows."""
        train = [*self.labelled, *({"text": text, "label": None} for text in unlabelled or [])]
        data = read_training_data({"train": train, "test": self.held}, ReadOptions(), labels)
        if "recipe" not in settings:
            # By default, the number of texts would choose the back end, and the runs would differ in that too.
            settings["backend"] = "int8"
        return trained(data, **settings).evaluations["test"]


def _shuffled(pool: Pool, draw: int) -> list[int]:
    return np.random.default_rng(draw).permutation(len(pool.rows)).tolist()


def _rows(folder: Path, split: str) -> list[Row]:
    rows = graphpool.load_data(folder)[split]
    names = rows.features["label"].names
    return [{"text": text, "label": names[label]} for text, label in zip(rows["text"], rows["label"], strict=True)]


def read_pool(folder: Path, split: str = "test") -> Pool:
    """Returns the pool of a folder that is named as DATASET or DATASET:TRAIN:TEST. It is scored on `split`."""
    name, *sizes = folder.name.split(":")
    rows = _rows(folder.with_name(name), "train")
    train_rows, held_rows = map(int, sizes) if sizes else (len(rows), None)
    has_split = (folder.with_name(name) / f"{split}.jsonl.gz").exists()
    # A dataset without a validation split gives the training rows that its sample leaves out.
    held = _rows(folder.with_name(name), split) if has_split else rows[train_rows:]
    return Pool(name, rows[:train_rows], held[:held_rows])


def read_draws(folder: Path, split: str = "test") -> list[Pool]:
    """Returns the pools of DATASET@EXAMPLES. That is a number for each label, or the name of a published sample."""
    name, examples = folder.name.split("@")
    pool = read_pool(folder.with_name(name), split)
    if not examples.isdigit():
        return [replace(pool, labelled=tuple(_rows(folder.with_name(examples), "train")))]
    if examples == "0":
        return [pool]
    return [pool.with_examples(int(examples), draw) for draw in range(_DRAWS)]


def _mean_scores(draws: list[dict[str, Evaluation]]) -> dict[str, Any]:
    return {
        way: {
            "score": statistics.fmean(float(draw[way].is_right().mean()) for draw in draws),
            "calibration_error": statistics.fmean(calibration(draw[way])[1] for draw in draws),
        }
        for way in draws[0]
    }


def names(folder: Path) -> dict[str, Any]:
    """Adds the names and then the unlabelled texts to a few examples. The folder is as in `read_draws`."""
    draws = []
    for pool in read_draws(folder):
        answers = {}
        if pool.labelled:
            answers["examples alone"] = pool.answers(None, None, label_names=False)
            answers["default"] = pool.answers(None, None)
            answers["fast"] = pool.answers(None, None, recipe="fast")
        answers["unlabelled"] = pool.answers(pool.unlabelled, pool.labels)
        with mock.patch("graphpool.blending.spreading._SPREADING_STEPS", 0):
            answers["without graph"] = pool.answers(pool.unlabelled, pool.labels)
        answers["fast, unlabelled"] = pool.answers(pool.unlabelled, pool.labels, recipe="fast")
        draws.append(answers)
    counts = {"labelled": len(pool.labelled), "unlabelled": len(pool.unlabelled), "test": len(pool.held)}
    return {"texts": counts, "draws": len(draws), "models": _mean_scores(draws)}


def suggested(folder: Path, split: str = "test") -> dict[str, Any]:
    """Labels five rounds of suggested rows, and as many random ones. The folder is named as DATASET@ROWS@COUNT.

    Each draw has so many random rows of the dataset, of which COUNT get their label in each round.
    """
    name, size, count = folder.name.split("@")
    whole = read_pool(folder.with_name(name), split)
    draws = []
    for draw in range(_DRAWS):
        pool = replace(whole, rows=[whole.rows[row] for row in _shuffled(whole, draw)[: int(size)]])
        table = [{"text": row["text"], "label": None} for row in pool.rows]
        for _ in range(_ROUNDS):
            for record in graphpool.suggest(table, labels=whole.labels, count=int(count), seed=draw, backend="int8"):
                table[record["row"]] = pool.rows[record["row"]]
        chosen = {"suggested": [row for row in table if row["label"]], "random": pool.rows[: _ROUNDS * int(count)]}
        pools = {way: replace(pool, labelled=tuple(rows)) for way, rows in chosen.items()}
        draws.append({way: one.answers(one.unlabelled, whole.labels) for way, one in pools.items()})
    leads = [float(draw["suggested"].is_right().mean() - draw["random"].is_right().mean()) for draw in draws]
    return {"texts": int(size), "labelled": _ROUNDS * int(count), "models": _mean_scores(draws), "leads": leads}


def taught(folder: Path) -> dict[str, Any]:
    """Gives the fast recipe unlabelled texts, without and with its teacher. The folder is as in `read_draws`."""
    draws = []
    for pool in read_draws(folder):
        train = partial(pool.answers, pool.unlabelled, pool.labels, recipe="fast")
        draws.append({"alone": train(teacher=False), "taught": train()})
    return {
        "models": _mean_scores(draws),
        "texts": {"labelled": len(pool.labelled), "unlabelled": len(pool.unlabelled)},
    }


def harm(folder: Path, split: str = "test") -> dict[str, Any]:
    """Scores with and without unsuitable unlabelled texts. The folder is named as DATASET@EXAMPLES@OTHER_DATASET."""
    name, _, other = folder.name.rpartition("@")
    (pool,) = read_draws(folder.with_name(name), split)
    labels = list(pool.labels)
    foreign = [row["text"] for row in _rows(folder.with_name(other), "train")[:_FOREIGN_TEXTS]]

    known = set(labels) - set(labels[::3])
    narrowed = replace(
        pool,
        held=[row for row in pool.held if row["label"] in known],
        labelled=tuple(row for row in pool.labelled if row["label"] in known),
    )

    def skewed(rows: list[Row]) -> list[Row]:
        return [row for number, row in enumerate(rows) if row["label"] in labels[::2] or number % _SKEW == 0]

    lopsided = replace(pool, rows=skewed(pool.rows), held=skewed(pool.held))
    cases = {
        "another source": (pool, foreign),
        "a third of no label": (narrowed, pool.unlabelled),
        "skewed": (lopsided, lopsided.unlabelled),
    }
    return {
        case: {"without": one.answers(None, None).main_score(), "with": one.answers(texts, None).main_score()}
        for case, (one, texts) in cases.items()
    }
