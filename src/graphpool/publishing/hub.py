"""Pushing a trained model to the Hugging Face Hub."""

import glob
import logging
from pathlib import Path

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils import validate_repo_id

from ..configuration.errors import GraphpoolError
from ..runtime.messages import first_line, option

logger = logging.getLogger(__name__)

_LOGIN = "Run `hf auth login` with a token that may write, or set HF_TOKEN."


def check_can_push(repository: str) -> str:
    """Fail now, not after hours of training. Returns the repository's id, with its owner where that is known."""
    try:
        validate_repo_id(repository)
    except HFValidationError as error:
        raise GraphpoolError(f"{option('push_to_hub')} takes a repository id such as owner/name. {error}") from None
    if get_token() is None:
        raise GraphpoolError(f"{option('push_to_hub')} needs a Hugging Face token. {_LOGIN}")
    try:
        account = HfApi().whoami()
    except Exception as error:  # The client raises many unrelated types.
        if isinstance(error, HfHubHTTPError) and error.response.status_code == 401:
            raise GraphpoolError(f"The Hub does not accept your token. {_LOGIN}") from None
        logger.warning("The Hub did not answer, so the token is unchecked. The push is tried after training.")
        return repository
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise GraphpoolError(f"Your token may only read. {_LOGIN}")
    return repository if "/" in repository else f"{account['name']}/{repository}"


def push(folder: Path, files: list[str], repository: str, private: bool) -> None:
    """Upload the model's own files in one commit, and nothing else that lies in the folder."""
    api = HfApi()
    try:
        created = api.create_repo(repository, private=private or None, exist_ok=True)
        api.upload_folder(
            repo_id=created.repo_id,
            folder_path=folder,
            allow_patterns=[glob.escape(name) for name in files],
            commit_message="Upload a model trained with graphpool",
        )
    except Exception as error:
        reason = first_line(error)
        raise GraphpoolError(
            f"The push to {repository} failed ({reason}). The model is whole in {folder}. To retry without training "
            f"again, repeat it with {option('resume', True)} (and without {option('overwrite', True)})."
        ) from error
    logger.info(f"Pushed to {created}")
