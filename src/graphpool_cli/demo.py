"""The sample that `graphpool train --demo` trains on, and the predictions that it ends with."""

import itertools
import logging
from pathlib import Path
from typing import Any

from .console import print_result

logger = logging.getLogger("graphpool.demo")

# Synthetic and model-labelled: a language model wrote these support messages and their labels.
TRAINING_FILE = str(Path(__file__).with_name("synthetic_support_messages.jsonl"))
_NEW_MESSAGES = (
    "My card was billed twice for the March subscription.",
    "The courier says delivered, but there is no parcel at my door.",
    "The app closes as soon as I open the camera.",
    "I forgot my password and the reset link has expired.",
)


def free_folder() -> Path:
    names = itertools.chain(["graphpool-demo"], (f"graphpool-demo-{number}" for number in itertools.count(2)))
    return next(Path(name) for name in names if not Path(name).exists())


def show_predictions(predictor: Any) -> None:
    logger.info("The sample is synthetic and model-labelled, so its scores say nothing about real data. Predictions:")
    for text, record in zip(_NEW_MESSAGES, predictor.predict(_NEW_MESSAGES, evidence=2), strict=True):
        evidence = [quotation["text"] for quotation in record["evidence"]]
        print_result({"text": text, "label": record["label"], "score": round(record["score"], 3), "evidence": evidence})
    logger.info("Next, train on your own file: graphpool train texts.csv --output my-model")
