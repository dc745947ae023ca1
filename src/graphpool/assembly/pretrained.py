"""Loads a trained classifier, with one clear message for each way in which that can fail."""

import copy
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError, RevisionNotFoundError
from safetensors import SafetensorError
from transformers import (
    AutoModelForSequenceClassification,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..configuration.errors import GraphpoolError
from ..modeling.encoders import position_limit, quiet_loading, read_config, unmapped
from ..modeling.tokenization import load_stock_tokenizer, load_tokenizer
from ..runtime.messages import first_line, option
from ..runtime.storage import WORK_FOLDER
from .location import Location
from .lora import load_adapted
from .own_code import CLASSIFIER, ENCODER, OwnCode

logger = logging.getLogger(__name__)

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@contextmanager
def explaining_load_errors(location: Location) -> Iterator[None]:
    """Turns whatever goes wrong while loading a model into one message."""
    if location.is_folder:
        _check_holds_model(location)
    else:
        _check_hub_id(location)
    try:
        yield
    except GraphpoolError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise GraphpoolError(_load_error_message(location, error)) from error


def _check_holds_model(location: Location) -> None:
    folder = Path(location.name, location.subfolder)
    if (folder / "config.json").is_file() or (folder / "adapter_config.json").is_file():
        return
    if (folder / WORK_FOLDER).is_dir():
        raise GraphpoolError(f"{location} holds an unfinished run. Train again with {option('resume', True)}.")
    raise GraphpoolError(f"{location} holds no model: it has no config.json. Name the folder that train wrote.")


def _check_hub_id(location: Location) -> None:
    """Refuses a name that is no Hub id, or whose model is neither in the cache nor within reach."""
    name = location.name
    if Path(name).exists() or not _HUB_ID.fullmatch(name):
        raise GraphpoolError(f"There is no folder {name!r}. Name a model's folder or its Hub id.")
    try:
        # This asks the Hub once, where loading would retry for a minute.
        if not location.local_files_only and location.cached_commit() is None:
            url = hf_hub_url(name, location.config_in_repository(), revision=location.revision)
            get_hf_file_metadata(url, token=location.token)
    except RevisionNotFoundError as error:
        raise GraphpoolError(
            f"{name} has no branch, tag or commit {location.revision!r}. Check {option('revision')}."
        ) from error
    except (HfHubHTTPError, ValueError):
        # The Hub is there or the name is at fault, and loading will give the better message.
        return
    except Exception as error:  # The HTTP library, and so the type, differs between versions of the client.
        raise GraphpoolError(_unreachable_message(location)) from error


def _load_error_message(location: Location, error: Exception) -> str:
    reason = first_line(error)
    if isinstance(error, RuntimeError):
        unused_code = OwnCode(location, ENCODER).problem()
        if unused_code is not None:
            return f"The weights do not fit the stock architecture. {unused_code}"
    if location.is_folder:
        return f"The model in {location} is damaged or incomplete ({reason}). Copy it again, or train it again."
    if location.local_files_only and isinstance(error, OSError):
        return (
            f"{_with_revision(location)} is not a folder here, and the cache lacks its files. "
            f"Load it once without {option('local_files_only')}, or check {option('cache_dir')}."
        )
    statuses = [cause.response.status_code for cause in _causes(error) if isinstance(cause, HfHubHTTPError)]
    if any(400 <= status < 500 for status in statuses):
        return (
            f"{str(location)!r} is neither a folder here nor a model on the Hub that you may read. "
            "Check the name, and run `hf auth login` for a private model."
        )
    if re.search(r"connect|offline", str(error), flags=re.IGNORECASE):
        return _unreachable_message(location)
    return f"Cannot load {_with_revision(location)} ({reason}). Check that it is a transformers model."


def _unreachable_message(location: Location) -> str:
    return (
        f"{_with_revision(location)} is not a folder here, is not in the cache, and the Hub cannot be reached. "
        "Check the name and the network, or name a local folder."
    )


def _with_revision(location: Location) -> str:
    name = repr(str(location))
    return f"{name} at revision {location.revision}" if location.revision else name


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yields an error, and then each error that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def warn_of_unused_revision(location: Location) -> None:
    """Warns that a folder cannot be pinned, if a revision was given for one."""
    if location.revision is not None and location.is_folder:
        logger.warning(f"{option('revision')} has no effect, as {location.name} is a folder here. Leave it out.")


def load_config(location: Location) -> PreTrainedConfig:
    """Returns the config of any checkpoint."""
    with explaining_load_errors(location):
        OwnCode(location, ENCODER).admit()
        # That has just fetched the config.
        return read_config(location.name, **location.pinned().loading_keywords())


def stock_tokenizer(location: Location) -> PreTrainedTokenizerBase:
    """Returns a tokenizer that the caller may change, for a checkpoint whose config has been loaded."""
    with explaining_load_errors(location):
        if location.cached_commit() is None:
            return load_stock_tokenizer(location.name, **location.loading_keywords())
        return copy.deepcopy(_tokenizer_of_commit(location.pinned()))


# A run needs its encoder's tokenizer up to four times, and loading one sends several requests even for cached files.
@lru_cache(maxsize=1)
def _tokenizer_of_commit(location: Location) -> PreTrainedTokenizerBase:
    return load_stock_tokenizer(location.name, **location.loading_keywords())


def load_classifier(location: Location) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Returns the trained model, or merged adapter, in a folder or on the Hub, and its tokenizer."""
    warn_of_unused_revision(location)
    with explaining_load_errors(location), quiet_loading():
        if location.file("adapter_config.json"):
            model, base = load_adapted(location)
            source = location if location.file("tokenizer_config.json") else base
            return model, _tokenizer_for(model, source)
        own_code = OwnCode(location, CLASSIFIER)
        own_code.admit()
        own_code.warn_if_not_run()
        model, report = AutoModelForSequenceClassification.from_pretrained(
            location.name,
            output_loading_info=True,
            trust_remote_code=own_code.is_run,
            **unmapped(location.name),
            **location.download_keywords(),
        )
        tokenizer = _tokenizer_for(model, location)
    missing = sorted(report["missing_keys"])
    if any(key.startswith("classifier.") for key in missing):
        raise GraphpoolError(
            f"{location} has no trained classifier, so its predictions would be random. "
            "Train one with `graphpool train`, or fine-tune this checkpoint in a script."
        )
    if missing:
        raise GraphpoolError(f"The model in {location} lacks {missing[0]}. Copy it again, or train it again.")
    return model, tokenizer


def _tokenizer_for(model: PreTrainedModel, location: Location) -> PreTrainedTokenizerBase:
    """Returns the tokenizer at a location, with the limit on the length that suits a loaded classifier."""
    if not model.is_remote_code():
        return load_tokenizer(location.name, model.config, **location.loading_keywords())
    # `load_tokenizer` finds the limit by building the encoder again, which only the model's own code could do.
    tokenizer = load_stock_tokenizer(location.name, **location.loading_keywords())
    limit = position_limit(model.base_model)
    if limit is not None:
        tokenizer.model_max_length = min(tokenizer.model_max_length, limit)
    return tokenizer
