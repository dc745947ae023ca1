"""The command that calibrates a trained model on the user's own held-out rows."""

from typing import Any

from . import flags
from .console import command, print_result


@command(flags.OVERWRITE, *flags.LOADING, *flags.READING_LABELLED_DATA, flags.SPLIT)
def calibrate(model: flags.Checkpoint, data: flags.Data, output: flags.OutputFolder, **options: Any) -> None:
    """Refit a model's probabilities, thresholds and promises on labelled texts that it was not trained on."""
    from graphpool import Predictor

    predictor = Predictor.from_pretrained(model, **flags.take(options, flags.LOADING))
    calibrated = predictor.calibrate(data, output=output, **options)
    print_result(calibrated.training["calibration"])
