"""An output folder: never overwritten by accident, and never holding half a model that looks whole."""

import logging
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..modeling.companions import companion_files
from ..modeling.standalone_code import standalone_sources
from ..runtime.messages import option
from ..runtime.processes import is_main_process, on_main
from ..runtime.storage import (
    WORK_FOLDER,
    cache_folder,
    checksum,
    flush_to_disk,
    read_json,
    read_record,
    write_failed,
    write_record,
)
from .model_card import build_card

logger = logging.getLogger(__name__)

# The checksums that each file may have: two while it is being replaced.
_MANIFEST = ".graphpool.json"
RECORD_FILE, CARD_FILE = "training.json", "README.md"
COMPARISON_FILES = ("comparison.json", "comparison.md", "comparison.svg")
SEARCH_FILES = ("trials.json", "recipe.toml")
# transformers would read these as part of any model beside them.
MIXING_FILES = ("adapter_config.json", "added_tokens.json", "special_tokens_map.json")
_RUN_FILE = "run.json"
# What runs write in the work folder.
_WORK_ENTRY = re.compile(
    r"\.?(run\.json|run-\d.*|checkpoint-\d+|study\.sqlite.*|staged|runs|chunk-vectors)(\.\d+\.partial)?"
)


class OutputFolder:
    """A command's results, and under `work` what it needs to resume, which goes once the results are whole."""

    def __init__(
        self, path: str | os.PathLike[str], resume: bool = False, overwrite: bool = False, cache: Any = None
    ) -> None:
        if resume and overwrite:
            raise GraphpoolError(
                f"{option('resume', True)} continues a run and {option('overwrite', True)} starts it again. "
                "Pass one of them."
            )
        self.path, self.work = Path(path), Path(path) / WORK_FOLDER
        self.cache = cache_folder(cache)
        self.resume, self._overwrite = resume, overwrite
        self.is_scratch = False

    def resumes_first_release(self, result_file: str) -> bool:
        """Whether the run to resume, stopped or finished, is one that the first release began."""
        earlier = self.resume and (read_record(self.work / _RUN_FILE) or read_record(self.path / result_file))
        return bool(earlier and earlier["format_version"] == 1)

    def check(self, result_file: str | None = None, may_hold_files: bool = False) -> dict[str, Any] | None:
        """Refuse a folder that is in use. On resuming, return the `result_file` of a run that has finished."""
        if self.path.exists() and not self.path.is_dir():
            raise GraphpoolError(f"{self.path} is a file. Name a folder with {option('output')}.")
        unfinished = "identity" in (read_record(self.work / _RUN_FILE) or {})
        if not unfinished and (self.work.is_file() or any(self.work.glob("*"))):
            raise GraphpoolError(
                f"{self.work} holds files that graphpool did not write. Choose another {option('output')}."
            )
        if self._overwrite or (self.resume and unfinished):
            return None
        if unfinished:
            raise GraphpoolError(
                f"{self.path} holds an unfinished run. Pass {option('resume', True)} to continue it, or "
                f"{option('overwrite', True)} to start again."
            )
        if self.resume and result_file and (finished := read_record(self.path / result_file)):
            return finished
        if not may_hold_files and self.path.is_dir() and any(path != self.work for path in _visible(self.path)):
            raise GraphpoolError(
                f"{self.path} is not empty. Choose another {option('output')}, or pass {option('overwrite', True)}."
            )
        if self.resume:
            logger.warning(f"{self.path} holds no run to resume, so a new one starts.")
        return None

    @contextmanager
    def working(self, identity: dict[str, Any], files: Iterable[str], keep: bool = False) -> Iterator[None]:
        """Hold the folder for a run that will write `files`. `identity` must equal that of the run being resumed."""
        on_main(lambda: refuse_clashes(self.path, files))
        with self._locked():
            on_main(lambda: self._begin(identity))
            finished = False
            try:
                yield
                finished = not keep
            finally:
                # A run that failed before it had anything to lose leaves nothing in the way of the next.
                has_progress = any(path.is_file() and path.name != _RUN_FILE for path in self.work.rglob("*"))
                if is_main_process() and (finished or not has_progress):
                    self._discard_work()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps other runs out of the folder until the block ends, however it ends."""
        lock = FileLock(self.path / ".graphpool.lock", timeout=0)
        existed = self.path.exists()
        on_main(lambda: self._acquire(lock))
        try:
            yield
        finally:
            if is_main_process():
                # Windows removes no open file. There, releasing the lock removes it.
                with suppress(OSError):
                    Path(lock.lock_file).unlink(missing_ok=True)
                lock.release()
                if not existed and not any(self.path.iterdir()):
                    self.path.rmdir()

    def _acquire(self, lock: FileLock) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise GraphpoolError(
                f"Another run is writing to {self.path}. Wait for it, or choose another {option('output')}."
            ) from None
        except OSError as error:
            raise write_failed(self.path, error) from error

    def _begin(self, identity: dict[str, Any]) -> None:
        if self._overwrite:
            self._discard_work()
        earlier = read_record(self.work / _RUN_FILE)
        if earlier is None:
            write_record(self.work / _RUN_FILE, {"identity": identity})
        else:
            self.check_same_run(earlier["identity"], identity)

    def check_same_run(self, earlier: dict[str, Any], identity: dict[str, Any]) -> None:
        changed = sorted(key for key in earlier.keys() | identity.keys() if earlier.get(key) != identity.get(key))
        if changed:
            raise GraphpoolError(
                f"The run in {self.path} differs from this one in: {', '.join(changed)}. "
                f"Resume it with the same data and settings, or start again with {option('overwrite', True)}."
            )

    def _discard_work(self) -> None:
        # Renamed first, so that a stop in the middle leaves no half-removed checkpoint to resume from.
        discarded = self.path / ".graphpool-discarded"
        shutil.rmtree(discarded, ignore_errors=True)
        entries = list(self.work.glob("*"))
        own = [path for path in entries if _WORK_ENTRY.fullmatch(path.name)]
        if own == entries and self.work.is_dir() and not self.work.is_symlink():
            self.work.rename(discarded)
        else:
            for path in sorted(own, key=lambda path: path.name == _RUN_FILE):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.rmtree(discarded, ignore_errors=True)

    def publish(self, write: Callable[[Path], None]) -> None:
        """Have `write` fill a folder, then move its files into place. Earlier results stay until they are whole."""
        staged = self.work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        try:
            staged.mkdir(parents=True)
            write(staged)
            # Nothing loads without config.json, so it goes first and returns last.
            files = sorted(staged.iterdir(), key=lambda path: path.name == "config.json")
            for path in files:
                flush_to_disk(path)
        except Exception as error:  # tokenizers and safetensors each report a full disk in their own way.
            shutil.rmtree(staged, ignore_errors=True)
            raise write_failed(
                self.path, error, f"try again (train continues with {option('resume', True)})"
            ) from error
        new = {path.name: checksum(path) for path in files}
        own = refuse_clashes(self.path, new)
        claim(self.path, own, new)
        if "config.json" in new:
            for name in sorted(own.keys() - {*COMPARISON_FILES, *SEARCH_FILES}, key=lambda name: name != "config.json"):
                (self.path / name).unlink()
                del own[name]
        for path in files:
            path.replace(self.path / path.name)
        claim(self.path, own | new)


@contextmanager
def output_folder(path: Any, resume: bool, overwrite: bool, cache: Any) -> Iterator[OutputFolder]:
    """The folder that the caller named, or else one in the cache folder that goes when the call ends."""
    if path is not None:
        yield OutputFolder(path, resume, overwrite, cache)
        return
    if resume:
        raise GraphpoolError(f"{option('resume', True)} needs the {option('output')} folder of the stopped run.")
    parent = cache_folder(cache) / "runs"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        scratch = OutputFolder(on_main(lambda: tempfile.mkdtemp(dir=parent)), cache=cache)
    except OSError as error:
        raise write_failed(parent, error, f"try again, or name another folder with {option('cache')}") from error
    scratch.is_scratch = True
    try:
        yield scratch
    finally:
        if is_main_process() and scratch.is_scratch:
            shutil.rmtree(scratch.path, ignore_errors=True)


def _visible(folder: Path) -> Iterator[Path]:
    return (path for path in folder.iterdir() if not path.name.startswith("."))


def model_files(model_type: str) -> list[str]:
    """What saving a model and its tokenizer writes."""
    code = standalone_sources(model_type) if model_type in ("hipool", "vispool") else {}
    return ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", *code]


def own_files(folder: Path) -> dict[str, int]:
    """The checksum of each file that is as graphpool wrote it."""
    manifest = read_record(folder / _MANIFEST)
    # These names are common, so only the content tells.
    unchanged = {name: zlib.crc32(content.encode()) for name, content in companion_files("hipool").items()}
    companions = {
        name: one for name, one in unchanged.items() if (folder / name).is_file() and checksum(folder / name) == one
    }
    names = manifest["files"] if manifest else _named_by_results(folder)
    found = {path.name: checksum(path) for path in folder.glob("*") if path.name in names and path.is_file()}
    return companions | {
        name: value for name, value in found.items() if not manifest or value in manifest["files"][name]
    }


def _named_by_results(folder: Path) -> list[str]:
    """The files of a folder without a manifest: one from the first release, or a copy."""
    names: list[str] = []
    config, record = read_json(folder / "config.json"), read_record(folder / RECORD_FILE)
    if record and "identity" in record:
        names += record.get("files", [])
    elif isinstance(config, dict) and {"format_version", "auto_map", "model_type"} <= config.keys():
        names += model_files(config["model_type"])
    for files in (COMPARISON_FILES, SEARCH_FILES):
        if "metric" in (result := read_record(folder / files[0]) or {}):
            # The first release wrote two files, and did not list them.
            names += result.get("files", files[:2])
    return names


def refuse_clashes(folder: Path, names: Iterable[str]) -> dict[str, int]:
    """Refuse to write `names` over anyone else's files. Returns `own_files`."""
    own = own_files(folder)
    if clashes := sorted({name for name in names if name not in own and os.path.lexists(folder / name)}):
        raise GraphpoolError(
            f"{folder} holds files that graphpool did not write, or that were changed since, and that clash with "
            f"its own: {', '.join(clashes)}. Move them, or choose another folder."
        )
    return own


def claim(folder: Path, *states: dict[str, int]) -> None:
    """Record the files, by name and checksum, of each state that the folder may be found in."""
    names = sorted({name for state in states for name in state})
    files = {name: [state[name] for state in states if name in state] for name in names}
    write_record(folder / _MANIFEST, {"files": files})


def write_model(
    folder: Path,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    record: dict[str, Any] | None = None,
    repository: str | None = None,
) -> None:
    """Fill an empty folder. With the `record` of a training run, the card comes too."""
    encoder = model.config.get_text_config()
    if Path(encoder.name_or_path).exists():
        encoder.name_or_path = ""
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if record:
        build_card(record, model.config, repository).save(folder / CARD_FILE)
        record["files"] = sorted([RECORD_FILE, *(path.name for path in folder.iterdir())])
        write_record(folder / RECORD_FILE, record)


def files_to_write(model_type: str, trained: bool) -> list[str]:
    companions = companion_files(model_type) if model_type in ("hipool", "vispool") else {}
    return [*model_files(model_type), *companions, *MIXING_FILES, *([RECORD_FILE, CARD_FILE] if trained else [])]
