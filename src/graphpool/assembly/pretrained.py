"""Loads a trained classifier, with one clear message for each way in which that can fail."""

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

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@contextmanager
def explaining_load_errors(name: str) -> Iterator[None]:
    """Turns whatever goes wrong while loading the model `name` into one message."""
    if Path(name).is_dir():
        _check_holds_model(name)
    else:
        _check_hub_id(name)
    try:
        yield
    except GraphpoolError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise GraphpoolError(_load_error_message(name, error)) from error


def _check_holds_model(name: str) -> None:
    folder = Path(name)
    if (folder / "config.json").is_file() or (folder / "adapter_config.json").is_file():
        return
    if (folder / WORK_FOLDER).is_dir():
        raise GraphpoolError(f"{name} holds an unfinished run. Train again with {option('resume', True)}.")
    raise GraphpoolError(f"{name} holds no model: it has no config.json. Name the folder that train wrote.")


def _check_hub_id(name: str) -> None:
    """Refuses a name that is no Hub id, or whose model is neither in the cache nor within reach."""
    if Path(name).exists() or not _HUB_ID.fullmatch(name):
        raise GraphpoolError(f"There is no folder {name!r}. Name a model's folder or its Hub id.")
    try:
        # This asks the Hub once, where loading would retry for a minute.
        if try_to_load_from_cache(name, "config.json") is None:
            get_hf_file_metadata(hf_hub_url(name, "config.json"))
    except (HfHubHTTPError, ValueError):
        # The Hub is there or the name is at fault, and loading will give the better message.
        return
    except Exception as error:  # The HTTP library, and so the type, differs between versions of the client.
        raise GraphpoolError(_unreachable_message(name)) from error


def _load_error_message(name: str, error: Exception) -> str:
    reason = first_line(error)
    if Path(name).is_dir():
        return f"The model in {name} is damaged or incomplete ({reason}). Copy it again, or train it again."
    statuses = [cause.response.status_code for cause in _causes(error) if isinstance(cause, HfHubHTTPError)]
    if any(400 <= status < 500 for status in statuses):
        return (
            f"{name!r} is neither a folder here nor a model on the Hub that you may read. "
            "Check the name, and run `hf auth login` for a private model."
        )
    if re.search(r"connect|offline", str(error), flags=re.IGNORECASE):
        return _unreachable_message(name)
    return f"Cannot load {name!r} ({reason}). Check that it is a transformers model."


def _unreachable_message(name: str) -> str:
    return (
        f"{name!r} is not a folder here, is not in the cache, and the Hub cannot be reached. "
        "Check the name and the network, or name a local folder."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an error, and then each error that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def load_classifier(name: str) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Returns the trained model, or merged adapter, in a folder or on the Hub, and its tokenizer."""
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
