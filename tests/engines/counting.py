"""A predictor that notes, in the folder that LOADS names, each time that a process loads it."""

import os
from pathlib import Path

from graphpool import Predictor


class CountedPredictor(Predictor):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.has_predicted = False

    def predict(self, *arguments, **keywords):
        # A copy that only passes through a process on its way to the workers is not counted.
        with (Path(os.environ["LOADS"]) / str(os.getpid())).open("a") as notes:
            print("reused" if self.has_predicted else "loaded", file=notes)
        self.has_predicted = True
        return super().predict(*arguments, **keywords)
