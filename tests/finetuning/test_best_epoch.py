"""Which epoch a run with Trainer keeps."""

import logging
import re

import graphpool
from tests import tiny


def test_of_epochs_that_tie_on_accuracy_the_one_with_the_least_loss_is_kept(encoder, caplog):
    rows = [
        {"text": f"{tiny.CUES[row['label']]} " * 4 + row["text"], "label": row["label"]}
        for row in tiny.labelled_rows(60)
    ]
    with caplog.at_level(logging.INFO, "graphpool"):
        predictor = graphpool.train(rows, model="vispool", encoder=encoder, epochs=8, learning_rate=3e-3)
    epochs = re.findall(r"Epoch (\d) of 8.*validation loss ([\d.]+), validation accuracy 1.0000", caplog.text)
    assert len(epochs) > 1
    least_loss = min(epochs, key=lambda epoch: float(epoch[1]))
    assert predictor.training["best_epoch"] == int(least_loss[0]) != int(epochs[0][0])
