"""Loads the code that some encoders bring in an `auto_map`. It runs only once a caller has trusted it.

The config of such an encoder has the field `encoder_code`. That names its two classes, whose files are saved with
every checkpoint, and holds a digest of those files. The classes are not registered with transformers, because many of
them share their `model_type` with a stock architecture.
"""

import hashlib
import inspect
from pathlib import Path
from typing import Any, NamedTuple

from transformers.dynamic_module_utils import get_class_from_dynamic_module, get_relative_import_files

from .errors import GraphpoolError

_DOWNLOAD_KEYWORDS = ("cache_dir", "force_download", "local_files_only", "revision", "token")


class EncoderCode(NamedTuple):
    """Holds an encoder's own classes."""

    config_class: Any
    model_class: Any

    def own_classes(self) -> dict[str, Any]:
        """Returns the classes by their Auto class. A config class of transformers itself is left out."""
        classes = {"AutoConfig": self.config_class, "AutoModel": self.model_class}
        return {auto: own for auto, own in classes.items() if not own.__module__.startswith("transformers.")}

    def sources(self) -> dict[str, str]:
        """Returns the source of each file that the classes need, by file name."""
        paths = []
        for own in self.own_classes().values():
            path = inspect.getfile(own)
            paths += [path, *get_relative_import_files(path)]
        return {Path(path).name: Path(path).read_text(encoding="utf-8") for path in sorted(paths)}

    def as_field(self) -> dict[str, str]:
        """Returns the value of `encoder_code`, as in {"AutoModel": "modeling.NewModel", "digest": "5d41..."}."""
        field = {auto: f"{Path(inspect.getfile(own)).stem}.{own.__name__}" for auto, own in self.own_classes().items()}
        digest = hashlib.sha256(repr(sorted(self.sources().items())).encode())
        return field | {"digest": digest.hexdigest()[:32]}


# The code that was trusted in this process, by its digest.
_TRUSTED: dict[str, EncoderCode] = {}


def trust_code(name: str, references: dict[str, str], download: dict[str, Any]) -> dict[str, str]:
    """Runs the code that an `auto_map` or an `encoder_code` refers to, and returns the value of `encoder_code`."""
    keywords = {key: value for key, value in download.items() if key in _DOWNLOAD_KEYWORDS}
    if Path(name).is_dir():
        name = str(Path(name, download.get("subfolder") or ""))
    model_class = get_class_from_dynamic_module(references["AutoModel"], name, **keywords)
    config_class = model_class.config_class
    if "AutoConfig" in references:
        config_class = get_class_from_dynamic_module(references["AutoConfig"], name, **keywords)
    code = EncoderCode(config_class, model_class)
    # A checkpoint keeps its field, also where its user has since edited the code.
    field = references if "digest" in references else code.as_field()
    _TRUSTED[field["digest"]] = code
    return field


def trust_with_checkpoint(name: Any, field: dict[str, str], download: dict[str, Any]) -> None:
    """Trusts a checkpoint's encoder if this file is running as that checkpoint's own code, as it is trusted then."""
    if __name__.startswith("transformers_modules."):
        trust_code(str(name), field, download)


def trusted_code(field: dict[str, str]) -> EncoderCode:
    """Returns the classes that a value of `encoder_code` names, and refuses if their code has not been trusted."""
    if field["digest"] not in _TRUSTED:
        raise GraphpoolError(
            f"This model's encoder, {field['AutoModel']}, has code of its own. Read that, and then load the model "
            "with graphpool.Predictor.from_pretrained and trust_remote_code=True."
        )
    return _TRUSTED[field["digest"]]
