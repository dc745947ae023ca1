"""Runs one study of the default recipe. Each NAME is a step of the study, and finished steps are skipped.

    python scripts/default_recipe.py DATA STUDY [NAME ...] [--again] [--output results/default]

documents     Scores the blend, its cheaper forms, TF-IDF and the blend without each term. Measures its calibration.
alternatives  Compares the blend with model2vec, TF-IDF or the fine-tuned encoder. A step is like hyperpartisan@tfidf.
few           Trains on few examples a class, beside TF-IDF and logistic regression on the last layer.
short         Compares the blend with fine-tuning, on GLUE's validation splits.
evidence      Deletes the sentences that `explain` scores highest, and compares with LIME (pip install lime).
planted       Checks whether `explain` finds a sentence that was inserted to decide the label.
tuned         Checks the same for a fine-tuned HiPool, and for a blend on its encoder.
words         Deletes the words that `explain` scores highest, and compares with random words.
audit         Checks whether `audit` finds flipped labels, and compares with cleanlab (pip install cleanlab).
int8          Measures how far the probabilities in float32 are from those in int8.
copies        Adds near-copies of half the training rows, and compares the reported score and the test score.
prototypes    Scores the blend with and without its prototype term.
names         Adds the labels' names and unlabelled texts to a few examples or to none, with and without their graph.
harm          Adds unlabelled texts that are from another source, partly of no label, or skewed.
suggested     Labels the rows that `suggest` picks, and as many random ones.
outside       Measures how well novelty finds texts that fit no label.
promises      Tries min_accuracy and min_recall on 20 random draws.
calibrated    Calibrates on 200 test rows, and scores on the others.
depth         Scores the default beside a blend on all the encoder's layers.
taught        Trains the fast recipe with unlabelled texts, with and without the encoder as its teacher.
best          Scores the recipe `best` beside the default.
timed         Does the same from an empty cache, and times both. It needs an idle machine.
heads         Tunes the encoder through the graph and through the plain mean, and scores both on held-out rows.
uncapped      Runs SetFit on few examples, with no cap on its steps.
longer        Runs SetFit for more epochs than its default.
claim         Fine-tunes HiPool, the mean of chunks and truncation, with three seeds. A step is like imdb-long@1.
control       Fine-tunes the mean of chunks at the rate that HiPool chose there. A step is like imdb-long@1@5e-5.

A dataset that is written as NAME:TRAIN:TEST is cut to that many first rows of each split. A time includes the
encoding, also when the vectors came from the cache.

model2vec pins an older transformers, so install the alternatives without their dependencies:

    pip install --no-deps setfit model2vec model2vec-rs skeletoken
"""

import argparse
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from studies import accuracy, checking, few_labels, trust, tuning

from graphpool.runtime.messages import at_level
from graphpool.runtime.storage import read_json, write_json

_DOCUMENTS = [
    "hyperpartisan",
    "gnad-de",
    "thucnews-zh",
    "reuters",
    "movie-scale",
    "scotus-arguments",
    "imdb-long",
    "ecthr",
    "20newsgroups",
]
_ALTERNATIVES = [
    *(f"hyperpartisan@{peer}" for peer in ("fast recipe", "tfidf", "model2vec", "fine-tuned")),
    "sst5:3000:2210@converged",
]
_FEW = [f"{name}@{size}" for size in (8, 32, 128) for name in ("glue-sst2", "hyperpartisan")]
_SHORT = [f"glue-{name}@{size}" for size in (250, 1000) for name in ("mrpc", "stsb", "rte")]
_INTENTS = [f"{name}{size}@{name}" for size in ("-5", "") for name in ("banking77", "clinc150")]
_FEW_LABELS = [
    "banking77@banking77-5",
    "clinc150@clinc150-5",
    "sst5:3000:2210@8",
    "20newsgroups:1600:1000@8",
    "banking77@0",
    "20newsgroups:1600:1000@0",
]
_SUGGESTED = ["banking77@4000@77", "clinc150@5000@150", "20newsgroups:1600:1000@1400@20", "sst5:3000:2210@2000@20"]
_PROMISES = [
    "screening/AtypicalAntipsychotics@blend@1120@included",
    "glue-sst2@blend@900@0",
    "20newsgroups@fast@3000@sci.med",
]
_EIGHT_A_CLASS = [f"{name}@8@{draw}" for name in ("glue-sst2", "sst5") for draw in range(3)]
_SIXTY_FOUR_A_CLASS = [f"sst5@64@{draw}" for draw in range(3)]
_SAMPLES_FOR_DEPTH = ["hyperpartisan", "imdb-long:600:300", "20newsgroups:1200:600", "movie-scale:400:200"]
_PUBLISHED_SPLITS = ["banking77@banking77-5", "banking77@banking77-10", "clinc150@clinc150-5"]


class Study(NamedTuple):
    """A study has a function that measures one step, and the steps that it runs by default."""

    measure: Callable[[Path], dict[str, Any]]
    steps: list[str]


STUDIES = {
    "documents": Study(accuracy.documents, _DOCUMENTS),
    "alternatives": Study(accuracy.alternatives, _ALTERNATIVES),
    "few": Study(accuracy.few, [*_FEW, "imdb-long@8", "20newsgroups:1600:1000@8"]),
    "short": Study(accuracy.short, [*_SHORT, "glue-mrpc@3668", "glue-stsb@5749", "glue-cola@8551"]),
    "evidence": Study(checking.evidence, ["imdb-long:400:400", "ecthr:200:500"]),
    "planted": Study(checking.planted, ["imdb-long"]),
    "tuned": Study(checking.tuned, ["imdb-long"]),
    "words": Study(checking.words, ["banking77:1000:300", "glue-sst2:1000:200"]),
    "audit": Study(checking.audit, ["20newsgroups:1600:1000"]),
    "int8": Study(accuracy.int8, ["hyperpartisan"]),
    "copies": Study(trust.copies, ["banking77:1500:1500", "sst5:1000:1000", "20newsgroups:400:400"]),
    "prototypes": Study(trust.prototypes, _INTENTS),
    "names": Study(few_labels.names, _FEW_LABELS),
    "harm": Study(few_labels.harm, ["banking77@banking77-5@clinc150"]),
    "suggested": Study(few_labels.suggested, _SUGGESTED),
    "outside": Study(trust.outside, ["clinc150-5@clinc150@clinc150-outside"]),
    "promises": Study(trust.promises, _PROMISES),
    "calibrated": Study(trust.calibrated, ["ecthr:700:500"]),
    "depth": Study(accuracy.depth, _SAMPLES_FOR_DEPTH),
    "taught": Study(few_labels.taught, ["banking77@banking77-5", "sst5:3000:2210@8"]),
    "best": Study(tuning.best, [*_PUBLISHED_SPLITS, *_SIXTY_FOUR_A_CLASS, "sst5:3000:2210", "reuters", "imdb-long"]),
    "timed": Study(tuning.timed, [*_EIGHT_A_CLASS, "hyperpartisan", "imdb-long:1500:300"]),
    "heads": Study(tuning.heads, _SIXTY_FOUR_A_CLASS),
    "uncapped": Study(tuning.uncapped, [*_EIGHT_A_CLASS, *_SIXTY_FOUR_A_CLASS]),
    "longer": Study(tuning.longer, [f"glue-sst2@8@{draw}" for draw in range(3)]),
    "claim": Study(tuning.claim, ["hyperpartisan@2", "imdb-long:1500:1000@1"]),
    "control": Study(tuning.control, ["hyperpartisan@2@5e-5"]),
}


def _saved_results(path: Path) -> dict[str, Any]:
    return read_json(path) or {}


@at_level("graphpool", logging.ERROR)
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("names", nargs="*", help="datasets; by default, all of the study's")
    parser.add_argument("--again", action="store_true", help="replace the results that are there")
    parser.add_argument("--output", type=Path, default=Path("results/default"))
    arguments = parser.parse_args(argv)
    study = STUDIES[arguments.study]
    path = arguments.output / f"{arguments.study}.json"
    for step in arguments.names or study.steps:
        if step in _saved_results(path) and not arguments.again:
            continue
        result = study.measure(arguments.data / step)
        # The file is read again, as another process may have added a step meanwhile.
        write_json(path, _saved_results(path) | {step: result})
        print(step, result, flush=True)


if __name__ == "__main__":
    main()
