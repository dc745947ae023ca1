"""Says where a pretrained model is, and how its files may be fetched."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from huggingface_hub import try_to_load_from_cache
from transformers.utils import cached_file

from ..configuration.errors import GraphpoolError
from ..runtime.storage import read_json

if TYPE_CHECKING:
    from ..settings.run_settings import Settings


@dataclass(frozen=True, repr=False)  # A repr would show the token.
class Location:
    """A folder or a Hub repository. The fields after `name` are the keywords of transformers' `from_pretrained`."""

    name: str
    revision: str | None = None
    token: str | bool | None = None
    cache_dir: str | os.PathLike[str] | None = None
    local_files_only: bool = False
    subfolder: str = ""
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        # The text "false" would count as true.
        if not isinstance(self.trust_remote_code, bool | None):
            raise GraphpoolError(f"trust_remote_code takes True or False, not {self.trust_remote_code!r}.")

    @classmethod
    def of_encoder(cls, settings: "Settings") -> Self:
        """Returns the location of a run's encoder."""
        return cls(settings.encoder, settings.revision, trust_remote_code=settings.trust_remote_code)

    def __str__(self) -> str:
        return f"{self.name}/{self.subfolder}" if self.subfolder else self.name

    @property
    def is_folder(self) -> bool:
        """This is true for a folder on this machine, and false for a Hub repository."""
        return Path(self.name).is_dir()

    def download_keywords(self) -> dict[str, Any]:
        """Returns the keywords with which transformers finds the files."""
        return {
            "revision": self.revision,
            "token": self.token,
            "cache_dir": self.cache_dir,
            "local_files_only": self.local_files_only,
            "subfolder": self.subfolder,
        }

    def loading_keywords(self) -> dict[str, Any]:
        """Returns the keywords of `from_pretrained`. With them, transformers never asks whether to run code."""
        return self.download_keywords() | {"trust_remote_code": bool(self.trust_remote_code)}

    def file(self, name: str) -> Path | None:
        """Returns the path of one of the model's files, which is downloaded if need be, or None if there is none."""
        path = cached_file(
            self.name,
            name,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **self.download_keywords(),
        )
        return Path(path) if path else None

    def read_json(self, name: str) -> Any:
        """Returns the content of one of the model's JSON files, or None if that is absent or damaged."""
        path = self.file(name)
        return None if path is None else read_json(path)

    def config_in_repository(self) -> str:
        """Returns the path of config.json from the top of the repository."""
        return f"{self.subfolder}/config.json" if self.subfolder else "config.json"

    def cached_commit(self) -> str | None:
        """Returns the commit that `revision` stood for when the config was last fetched, or None if it never was."""
        if self.is_folder:
            return None
        file = self.config_in_repository()
        path = try_to_load_from_cache(self.name, file, cache_dir=self.cache_dir, revision=self.revision)
        if not isinstance(path, str):
            return None
        # The cache keeps a file as snapshots/COMMIT/FILE.
        return Path(path).parts[-1 - len(Path(file).parts)]

    def pinned(self) -> Self:
        """Returns the location at `cached_commit`, if it has one. A commit's cached files need no request."""
        return replace(self, revision=self.cached_commit() or self.revision)

    def other(self, name: str, revision: str | None) -> Self:
        """Returns the location of another model, which is fetched with the same token and cache."""
        return replace(self, name=name, revision=revision, subfolder="")
