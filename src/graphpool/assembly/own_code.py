"""Decides what happens to the code that a checkpoint brings. graphpool's own classes are always the installed ones."""

import logging
from typing import Any

from transformers import CONFIG_MAPPING

from ..configuration.encoder_code import trust_code
from ..configuration.errors import GraphpoolError
from ..families import GRAPH_FAMILIES
from ..runtime.messages import option
from .location import Location

logger = logging.getLogger(__name__)

# The entries of an `auto_map` that name an encoder and a classifier.
ENCODER = "AutoModel"
CLASSIFIER = "AutoModelForSequenceClassification"


class OwnCode:
    """Describes the code that a checkpoint brings, for a caller who wants its class `ENCODER` or `CLASSIFIER`."""

    def __init__(self, location: Location, wanted: str) -> None:
        self._location = location
        self._wanted = wanted
        fields = location.read_json("config.json")
        # Where there is no config to read, loading the model says why.
        self._fields: dict[str, Any] = fields if isinstance(fields, dict) else {}
        self._model_type = self._fields.get("model_type")
        auto_map = {} if self._model_type in GRAPH_FAMILIES else self._fields.get("auto_map") or {}
        self._classes = [auto for auto in auto_map if auto.startswith("AutoModel")]

    @property
    def is_run(self) -> bool:
        """This is true if the wanted class is the checkpoint's own, and is trusted."""
        return bool(self._location.trust_remote_code) and self._wanted in self._classes

    def admit(self) -> None:
        """Refuses a checkpoint that needs code which will not run. Loads that of a graph model's encoder if it may."""
        location = self._location
        problem = self.problem()
        if problem is not None and self._model_type not in CONFIG_MAPPING:
            raise GraphpoolError(f"transformers lacks the architecture {self._model_type!r}. {problem}")
        encoder_code = (self._fields.get("text_config") or {}).get("encoder_code")
        if encoder_code is None:
            return
        if not location.trust_remote_code:
            raise GraphpoolError(f"The encoder of {location} has code of its own. {_advice()}")
        trust_code(location.name, encoder_code, location.download_keywords())

    def warn_if_not_run(self) -> None:
        """Warns if the checkpoint loads as a stock architecture, though it has code of its own."""
        problem = self.problem()
        if problem is not None:
            logger.warning(f"{problem} It loads as the stock {self._model_type}, which may compute something else.")

    def problem(self) -> str | None:
        """Says why the checkpoint's code is not run. The result is None if it is, or if there is none."""
        if not self._classes or self.is_run:
            return None
        if self._wanted not in self._classes:
            return f"{self._location} has code of its own, but its auto_map names no {self._wanted}."
        return f"{self._location} has code of its own, which is not run. {_advice()}"


def _advice() -> str:
    return f"To run that code, read it, and then pass {option('trust_remote_code', True)}."
