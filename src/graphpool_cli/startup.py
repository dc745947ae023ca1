"""Imports the library for a command, without the work that torch and transformers would do in vain."""

import gc
import importlib
import sys
from unittest.mock import patch


def import_library() -> None:
    """Imports graphpool, unless this process has done so before.

    This changes the state of the whole process, which a command owns and a library does not.
    """
    if "graphpool" in sys.modules:
        return
    # Searching for cycles would take a fifth of the time, though nearly all that is made here lasts until the exit.
    gc.disable()
    try:
        # transformers would import SciPy's optimisers with its model classes, for the losses of object detection.
        with patch("transformers.utils.is_scipy_available", return_value=False):
            importlib.import_module("graphpool")
    finally:
        # No later search looks at these objects, not even the one when Python exits.
        gc.freeze()
        gc.enable()
