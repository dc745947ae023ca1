"""Loading a trained classifier, with one clear message for each way that can fail."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError
from safetensors import SafetensorError
from transformers import AutoModelForSequenceClassification, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file, find_adapter_config_file

from ..configuration.errors import GraphpoolError
from ..modeling.encoders import quiet_loading, unmapped
from ..modeling.tokenization import load_tokenizer
from ..runtime.messages import first_line, option
from ..runtime.storage import WORK_FOLDER
from .lora import load_adapted


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _unreachable(name: str) -> str:
    return (
        f"{name!r} is not a folder here, is not in the cache, and the Hub cannot be reached. "
        "Check the name and the network, or name a local folder."
    )


def _check_reachable(name: str) -> None:
    """Ask the Hub once, where loading would retry for a minute."""
    try:
        if try_to_load_from_cache(name, "config.json") is None:
            get_hf_file_metadata(hf_hub_url(name, "config.json"))
    except (HfHubHTTPError, ValueError):
        return
    except Exception as error:  # The HTTP library, and so the type, differs between versions of the client.
        raise GraphpoolError(_unreachable(name)) from error


@contextmanager
def explaining_load_errors(name: str) -> Iterator[None]:
    """Turn whatever goes wrong while loading the model `name` into one message."""
    folder = Path(name)
    if folder.is_dir() and not (folder / "config.json").is_file() and not (folder / "adapter_config.json").is_file():
        if (folder / WORK_FOLDER).is_dir():
            raise GraphpoolError(f"{name} holds an unfinished run. Train again with {option('resume', True)}.")
        raise GraphpoolError(f"{name} holds no model: it has no config.json. Name the folder that train wrote.")
    if not folder.is_dir() and (folder.exists() or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name)):
        raise GraphpoolError(f"There is no folder {name!r}. Name a model's folder or its Hub id.")
    if not folder.is_dir():
        _check_reachable(name)
    try:
        yield
    except GraphpoolError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        reason = first_line(error)
        statuses = [cause.response.status_code for cause in _causes(error) if isinstance(cause, HfHubHTTPError)]
        if folder.is_dir():
            message = f"The model in {name} is damaged or incomplete ({reason}). Copy it again, or train it again."
        elif any(400 <= status < 500 for status in statuses):
            message = (
                f"{name!r} is neither a folder here nor a model on the Hub that you may read. "
                "Check the name, and run `hf auth login` for a private model."
            )
        elif re.search(r"connect|offline", str(error), flags=re.IGNORECASE):
            message = _unreachable(name)
        else:
            message = f"Cannot load {name!r} ({reason}). Check that it is a transformers model."
        raise GraphpoolError(message) from error


def load_classifier(name: str) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load a trained model and its tokenizer."""
    with explaining_load_errors(name), quiet_loading():
        if find_adapter_config_file(name):
            model, base = load_adapted(name)
            has_tokenizer = cached_file(name, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False)
            return model, load_tokenizer(name if has_tokenizer else base, model.config)
        model, report = AutoModelForSequenceClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True, **unmapped(name)
        )
        tokenizer = load_tokenizer(name, model.config)
    missing = sorted(report["missing_keys"])
    if any(key.startswith("classifier.") for key in missing):
        raise GraphpoolError(
            f"{name} has no trained classifier, so its predictions would be random. "
            "Train one with `graphpool train`, or fine-tune this checkpoint in a script."
        )
    if missing:
        raise GraphpoolError(f"The model in {name} lacks {missing[0]}. Copy it again, or train it again.")
    return model, tokenizer
