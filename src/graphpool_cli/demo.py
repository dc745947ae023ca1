"""The sample that `graphpool train --demo` trains on, and the predictions that it ends with."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from .console import print_result

if TYPE_CHECKING:
    from graphpool import Predictor

logger = logging.getLogger("graphpool.demo")

# Synthetic and model-labelled: a language model wrote these support messages and their labels.
DEMO_DATA = str(Path(__file__).with_name("synthetic_support_messages.jsonl"))
_NEW_MESSAGES = (
    "My card was billed twice for the March subscription.",
    "The courier says delivered, but there is no parcel at my door.",
    "The app closes as soon as I open the camera.",
    "I forgot my password and the reset link has expired.",
)


def free_folder() -> Path:
    """Returns the first of graphpool-demo, graphpool-demo-2 and so on that does not exist yet."""
    folder = Path("graphpool-demo")
    number = 1
    while folder.exists():
        number += 1
        folder = Path(f"graphpool-demo-{number}")
    return folder


def show_predictions(predictor: "Predictor") -> None:
    """Prints the label, the score and the evidence for a few messages that are not in the sample."""
    logger.info("The sample is synthetic and model-labelled, so its scores say nothing about real data. Predictions:")
    for text, record in zip(_NEW_MESSAGES, predictor.predict(_NEW_MESSAGES, evidence=2), strict=True):
        evidence = [quotation["text"] for quotation in record["evidence"]]
        print_result({"text": text, "label": record["label"], "score": round(record["score"], 3), "evidence": evidence})
    logger.info("Next, train on your own file: graphpool train texts.csv --output my-model")
