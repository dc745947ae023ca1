"""Uploads a trained model to the Hugging Face Hub."""

import glob
import logging
from contextlib import suppress
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id

from ..configuration.errors import GraphpoolError
from ..runtime.messages import first_line, option
from .output_folder import OutputFolder

logger = logging.getLogger(__name__)

_LOGIN_ADVICE = "Run `hf auth login` with a token that may write, or set HF_TOKEN."


def check_can_push(repository: str, private: bool) -> str:
    """Refuses an upload that is sure to fail, so that it does not fail after hours of training. It creates nothing.

    Returns:
        The repository's id, with its owner where that is known.
    """
    try:
        validate_repo_id(repository)
    except HFValidationError as error:
        raise GraphpoolError(f"{option('push_to_hub')} takes a repository id such as owner/name. {error}") from None
    if get_token() is None:
        raise GraphpoolError(f"{option('push_to_hub')} needs a Hugging Face token. {_LOGIN_ADVICE}")
    try:
        account = HfApi().whoami()
    except Exception as error:  # The client raises many unrelated types.
        if isinstance(error, HfHubHTTPError) and error.response.status_code == 401:
            raise GraphpoolError(f"The Hub does not accept your token. {_LOGIN_ADVICE}") from None
        logger.warning("The Hub did not answer, so the token is unchecked. The push is tried after training.")
        return repository
    token_role = account.get("auth", {}).get("accessToken", {}).get("role")
    if token_role == "read":
        raise GraphpoolError(f"Your token may only read. {_LOGIN_ADVICE}")
    if "/" not in repository:
        repository = f"{account['name']}/{repository}"
    # A repository that does not exist yet will be created as asked, and any other fault shows when pushing.
    with suppress(HfHubHTTPError):
        _check_privacy(repository, private)
    return repository


def _check_privacy(repository: str, private: bool) -> None:
    """Refuses a public repository where a private one was asked for. `create_repo` would leave it public."""
    if private and not HfApi().repo_info(repository).private:
        raise GraphpoolError(
            f"{repository} exists and is public. Make it private in its settings, choose another name, "
            f"or leave {option('private', True)} out."
        )


def push(folder: Path, files: list[str], repository: str, private: bool, advice: str) -> None:
    """Uploads the named files of a folder in one commit, and no other. If that fails, the error ends with `advice`."""
    api = HfApi()
    try:
        # None leaves the choice to the owner's default on the Hub.
        created = api.create_repo(repository, private=private or None, exist_ok=True)
        _check_privacy(created.repo_id, private)
        api.upload_folder(
            repo_id=created.repo_id,
            folder_path=folder,
            allow_patterns=[glob.escape(name) for name in files],
            commit_message="Upload a model trained with graphpool",
        )
    except Exception as error:
        raise GraphpoolError(f"The push to {repository} failed ({first_line(error)}). {advice}") from error
    logger.info(f"Pushed to {created}")


def push_trained(folder: OutputFolder, files: list[str], repository: str, private: bool) -> None:
    """Uploads the model that a run has just saved. If that fails, the folder stays even if it is a scratch folder."""
    if folder.is_scratch:
        retry = "Load it with Predictor.from_pretrained, and call push_to_hub."
    else:
        retry = (
            f"To retry without training again, repeat it with {option('resume', True)} "
            f"(and without {option('overwrite', True)})."
        )
    try:
        push(folder.path, files, repository, private, advice=f"The model is whole in {folder.path}. {retry}")
    except BaseException:
        folder.keep()
        raise
