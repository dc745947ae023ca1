"""The folder that a run writes its results to. It is never overwritten by accident, and never holds half a model.

A run uses its folder in three steps:

1. `check` refuses a folder that is in the way, or finds the earlier run to resume.
2. `working` locks the folder, and keeps in its subfolder `work` whatever a stopped run resumes from.
3. `publish` moves the finished files into place, and lists them with their checksums in a manifest.

Only a file that still has its listed checksum is graphpool's own. No other file is ever replaced or removed.
"""

import logging
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from errno import EACCES, ENOTDIR
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..configuration.errors import GraphpoolError
from ..families import FAMILIES, PLAIN
from ..keywords import PathName
from ..migrations import EARLIER_COMPANIONS, EARLIER_WORK_ENTRIES, read_result, read_training_record
from ..modeling.companions import share_weights
from ..novelty.measure import NOVELTY_FILE, Novelty, save_novelty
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

RECORD_FILE = "training.json"
CARD_FILE = "README.md"
COMPARISON_FILE = "comparison.json"
COMPARISON_FILES = (COMPARISON_FILE, "comparison.md", "comparison.svg")
SEARCH_FILE = "trials.json"
SEARCH_FILES = (SEARCH_FILE, "recipe.toml")

_CONFIG_FILE = "config.json"
_MODEL_FILES = (_CONFIG_FILE, "model.safetensors", "tokenizer.json", "tokenizer_config.json")
# transformers would read these as part of any model beside them, so they clash with one.
_FILES_READ_WITH_A_MODEL = ("adapter_config.json", "added_tokens.json", "special_tokens_map.json")
_MANIFEST_FILE = ".graphpool.json"
_LOCK_FILE = ".graphpool.lock"
# This file in the work folder holds the identity of the unfinished run.
_RUN_FILE = "run.json"
# The patterns of all names that runs write in the work folder.
_WORK_ENTRIES = (r"run\.json", r"run-\d.*", r"checkpoint-\d+", r"study\.sqlite.*", "staged", "runs", "tuning")
# An entry that is still being written is hidden, as in ".run.json.4711.partial".
_WORK_ENTRY = re.compile(rf"\.?({'|'.join(_WORK_ENTRIES + EARLIER_WORK_ENTRIES)})(\.\d+\.partial)?")

# What must be the same for one run to continue another.
Identity = dict[str, Any]
# The checksum of each file, by its name.
Checksums = dict[str, int]


class OutputFolder:
    """A folder that the caller named for a run's results.

    Attributes:
        path: The folder itself.
        work: The subfolder for what the run needs to resume. It is removed once the results are whole.
        cache: The cache folder that the run uses.
        is_scratch: Whether the folder is removed when the call ends.
    """

    is_scratch = False

    def __init__(
        self, path: PathName, resume: bool = False, overwrite: bool = False, cache: PathName | None = None
    ) -> None:
        if resume and overwrite:
            raise GraphpoolError(
                f"{option('resume', True)} continues a run and {option('overwrite', True)} starts it again. "
                "Pass one of them."
            )
        self.path = Path(path)
        self.work = self.path / WORK_FOLDER
        self.cache = cache_folder(cache)
        self._resume = resume
        self._overwrite = overwrite

    # Step 1: checking, which writes nothing.

    def check(self, result_file: str | None = None, may_hold_files: bool = False) -> dict[str, Any] | None:
        """Refuses a folder that is in the way.

        Args:
            result_file: The name of the record that a finished run of this kind leaves.
            may_hold_files: Accept a folder that is not empty, even without `overwrite`.

        Returns:
            The content of `result_file` when the run to resume has already finished, and otherwise None.
        """
        if self.path.exists() and not self.path.is_dir():
            raise GraphpoolError(f"{self.path} is a file. Name a folder with {option('output')}.")
        if self._unfinished_run() is not None:
            if self._resume or self._overwrite:
                return None
            raise GraphpoolError(
                f"{self.path} holds an unfinished run. Pass {option('resume', True)} to continue it, or "
                f"{option('overwrite', True)} to start again."
            )
        if self.work.is_file() or any(self.work.glob("*")):
            raise GraphpoolError(
                f"{self.work} holds files that graphpool did not write. Choose another {option('output')}."
            )
        if result_file is not None:
            finished = self.resumed_run(result_file)
            if finished is not None:
                return finished
        if not (self._overwrite or may_hold_files) and self._holds_visible_files():
            raise GraphpoolError(
                f"{self.path} is not empty. Choose another {option('output')}, or pass {option('overwrite', True)}."
            )
        if self._resume:
            logger.warning(f"{self.path} holds no run to resume, so a new one starts.")
        return None

    def resumed_run(self, result_file: str) -> dict[str, Any] | None:
        """Returns the stored record of the run to resume, whether stopped or finished, or None for a new run."""
        if not self._resume:
            return None
        return self._unfinished_run() or read_result(self.path / result_file)

    def check_same_run(self, earlier: Identity, identity: Identity) -> None:
        """Refuses to continue a run that had other data or settings."""
        changed = sorted(key for key in earlier.keys() | identity.keys() if earlier.get(key) != identity.get(key))
        if changed:
            raise GraphpoolError(
                f"The run in {self.path} differs from this one in: {', '.join(changed)}. "
                f"Resume it with the same data and settings, or start again with {option('overwrite', True)}."
            )

    def check_can_work(self, identity: Identity, files: Iterable[str]) -> None:
        """Refuses all that `working` would refuse, without creating the folder or anything in it."""
        self._check_can_write(files)
        if (self.path / _LOCK_FILE).exists():
            lock = FileLock(self.path / _LOCK_FILE)
            self._acquire(lock)
            lock.release()
        self._check_continues(identity)

    def _check_can_write(self, files: Iterable[str]) -> None:
        _refuse_clashes(self.path, files, _own_files(self.path))
        refuse_unwritable(self.path)

    def _check_continues(self, identity: Identity) -> None:
        unfinished = self._unfinished_run()
        if unfinished is not None and not self._overwrite:
            self.check_same_run(unfinished["identity"], identity)

    def _unfinished_run(self) -> dict[str, Any] | None:
        record = read_record(self.work / _RUN_FILE)
        if record is None or "identity" not in record:
            return None
        return record

    def _holds_visible_files(self) -> bool:
        return any(path != self.work for path in self.path.glob("[!.]*"))

    # Step 2: working.

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Spans all of a call's use of the folder. A folder that the caller named stays when the block ends."""
        yield

    def keep(self) -> None:
        """Makes the folder stay when the call ends, even if the caller did not name it."""
        self.is_scratch = False

    @contextmanager
    def working(self, identity: Identity, files: Iterable[str], keep: bool = False) -> Iterator[None]:
        """Holds the folder for one run, until the block ends.

        Args:
            identity: What must equal that of the stopped run, if there is one to resume.
            files: The names of the files that the run will publish.
            keep: Leave the work folder in place even when the run succeeds, so that a later run can add to it.
        """
        on_main(lambda: self._check_can_write(files))
        with self._locked():
            on_main(lambda: self._begin(identity))
            is_done = False
            try:
                yield
                is_done = not keep
            finally:
                # A run that failed before it had anything to lose leaves nothing in the way of the next.
                if is_main_process() and (is_done or not self._has_progress()):
                    self._discard_work()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keeps other runs out of the folder until the block ends, however it ends."""
        existed = self.path.exists()
        lock = FileLock(self.path / _LOCK_FILE)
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
            lock.acquire(timeout=0)
        except Timeout:
            raise GraphpoolError(
                f"Another run is writing to {self.path}. Wait for it, or choose another {option('output')}."
            ) from None
        except OSError as error:
            raise write_failed(self.path, error) from error

    def _begin(self, identity: Identity) -> None:
        self._check_continues(identity)
        if self._overwrite:
            self._discard_work()
        if self._unfinished_run() is None:
            write_record(self.work / _RUN_FILE, {"identity": identity})

    def _has_progress(self) -> bool:
        return any(path.is_file() and path.name != _RUN_FILE for path in self.work.rglob("*"))

    def _discard_work(self) -> None:
        """Removes what runs wrote in the work folder, and the folder too unless it holds something else."""
        discarded = self.path / ".graphpool-discarded"
        shutil.rmtree(discarded, ignore_errors=True)
        entries = list(self.work.glob("*"))
        own_entries = [path for path in entries if _WORK_ENTRY.fullmatch(path.name)]
        if own_entries == entries and self.work.is_dir() and not self.work.is_symlink():
            # It is renamed first, so that a stop in the middle leaves no half-removed checkpoint to resume from.
            self.work.rename(discarded)
            shutil.rmtree(discarded, ignore_errors=True)
            return
        # The run's own file goes last, as it marks the others as graphpool's.
        for path in sorted(own_entries, key=lambda path: path.name == _RUN_FILE):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    # Step 3: publishing.

    def publish(self, write: Callable[[Path], None]) -> None:
        """Has `write` fill an empty folder, then moves its files into place. Earlier results stay until then."""
        staged_files = self._stage(write)
        new = {path.name: checksum(path) for path in staged_files}
        own = _own_files(self.path)
        _refuse_clashes(self.path, new, own)
        # A stop from here on leaves a mix of old and new files, and the next run must know both as its own.
        _write_manifest(self.path, own, new)
        if _CONFIG_FILE in new:
            own = self._remove_model(own)
        for path in staged_files:
            path.replace(self.path / path.name)
        _write_manifest(self.path, own | new)

    def _stage(self, write: Callable[[Path], None]) -> list[Path]:
        """Returns the files that `write` made. Any config.json is last, as no model loads until that is in place."""
        staged = self.work / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        try:
            staged.mkdir(parents=True)
            write(staged)
            files = sorted(staged.iterdir(), key=lambda path: path.name == _CONFIG_FILE)
            for path in files:
                flush_to_disk(path)
        except Exception as error:  # tokenizers and safetensors each report a full disk in their own way.
            shutil.rmtree(staged, ignore_errors=True)
            advice = f"try again (train continues with {option('resume', True)})"
            raise write_failed(self.path, error, advice) from error
        return files

    def _remove_model(self, own: Checksums) -> Checksums:
        """Removes the earlier model's files, and returns the other own files, which stay."""
        staying = {name: own[name] for name in own if name in COMPARISON_FILES + SEARCH_FILES}
        # config.json goes first, so that what is left at any moment does not load.
        for name in sorted(own.keys() - staying.keys(), key=lambda name: name != _CONFIG_FILE):
            (self.path / name).unlink()
        return staying


class ScratchFolder(OutputFolder):
    """A folder inside the cache folder, for a call that named none. It exists only while it is in use."""

    is_scratch = True

    def __init__(self, cache: PathName | None) -> None:
        name = on_main(lambda: uuid.uuid4().hex)
        super().__init__(cache_folder(cache) / "runs" / name, cache=cache)
        self._advice = f"try again, or name another folder with {option('cache')}"
        on_main(lambda: refuse_unwritable(self.path.parent, self._advice))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Creates the folder, and removes it when the block ends unless `keep` was called."""
        on_main(self._create)
        try:
            yield
        finally:
            if is_main_process() and self.is_scratch:
                shutil.rmtree(self.path, ignore_errors=True)

    def _create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise write_failed(self.path.parent, error, self._advice) from error


def choose_folder(output: PathName | None, resume: bool, overwrite: bool, cache: PathName | None) -> OutputFolder:
    """Returns the folder that the caller named, or else a scratch folder. Neither is created yet."""
    if output is not None:
        return OutputFolder(output, resume, overwrite, cache)
    if resume:
        raise GraphpoolError(f"{option('resume', True)} needs the {option('output')} folder of the stopped run.")
    return ScratchFolder(cache)


def refuse_unwritable(folder: Path, advice: str = "try again") -> None:
    """Refuses a folder that cannot be created or written in, without trying either."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise write_failed(folder, OSError(ENOTDIR, f"{nearest} is not a folder"), advice)
    if not os.access(nearest, os.W_OK):
        raise write_failed(folder, OSError(EACCES, os.strerror(EACCES)), advice)


# What a model puts in a folder.


def files_to_write(model_type: str, trained: bool) -> list[str]:
    """Returns the names that must be free for a model of this type. A trained one also has a record and a card."""
    family = FAMILIES.get(model_type, PLAIN)
    names = [*_MODEL_FILES, *family.code_files(), *family.companion_files(), *_FILES_READ_WITH_A_MODEL]
    if trained:
        names += [RECORD_FILE, CARD_FILE, NOVELTY_FILE]
    return names


def write_model(
    folder: Path,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    record: dict[str, Any] | None = None,
    repository: str | None = None,
    novelty: Novelty | None = None,
    is_outdated: bool = False,
) -> None:
    """Saves a model and its tokenizer in an empty folder.

    With the `record` of a training run, it also writes that, the card and any measures of `novelty`, and lists the
    files in `record["files"]`. The card's example then loads the model from `repository`, if there is one. If the
    record `is_outdated`, because the model has changed since, the card gives none of its scores.
    """
    encoder_config = model.config.get_text_config()
    if Path(encoder_config.name_or_path).exists():
        # A local path is not saved.
        encoder_config.name_or_path = ""
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    if record:
        if novelty:
            save_novelty(novelty, folder / NOVELTY_FILE)
        build_card(record, model.config, repository, is_outdated).save(folder / CARD_FILE)
        record["files"] = sorted([RECORD_FILE, *(path.name for path in folder.iterdir())])
        write_record(folder / RECORD_FILE, record)
    share_weights(folder, "*.safetensors")


# Which files in a folder are graphpool's own.


def _refuse_clashes(folder: Path, names: Iterable[str], own: Checksums) -> None:
    """Refuses to write `names` over any file that is not among `own`."""
    clashes = sorted({name for name in names if name not in own and os.path.lexists(folder / name)})
    if clashes:
        raise GraphpoolError(
            f"{folder} holds files that graphpool did not write, or that were changed since, and that clash with "
            f"its own: {', '.join(clashes)}. Move them, or choose another folder."
        )


def _write_manifest(folder: Path, *states: Checksums) -> None:
    """Lists the checksums that each file may have, given each state in which the folder may be found."""
    names = sorted({name for state in states for name in state})
    files = {name: [state[name] for state in states if name in state] for name in names}
    write_record(folder / _MANIFEST_FILE, {"files": files})


def _own_files(folder: Path) -> Checksums:
    """Returns the files in the folder that are as graphpool wrote them."""
    manifest = read_record(folder / _MANIFEST_FILE)
    if manifest is None:
        own = _checksums(folder, _files_named_by_results(folder))
    else:
        listed = manifest["files"]
        own = {name: found for name, found in _checksums(folder, listed).items() if found in listed[name]}
    return _unchanged_companions(folder) | own


def _files_named_by_results(folder: Path) -> list[str]:
    """Returns the names of graphpool's files in a folder that has no manifest, such as a copy or a download."""
    names: list[str] = []
    record = read_training_record(folder / RECORD_FILE)
    config = read_json(folder / _CONFIG_FILE)
    if record and ("identity" in record or "calibration" in record):
        names += record.get("files", [])
    elif isinstance(config, dict) and {"format_version", "auto_map", "model_type"} <= config.keys():
        # This is a graph model that `init` or a script saved.
        names += [*_MODEL_FILES, *FAMILIES.get(config["model_type"], PLAIN).code_files()]
    comparison = read_result(folder / COMPARISON_FILE)
    if comparison and "metric" in comparison:
        names += comparison["files"]
    search = read_result(folder / SEARCH_FILE)
    if search and "metric" in search:
        names += SEARCH_FILES
    return names


def _unchanged_companions(folder: Path) -> Checksums:
    """Returns the companion files, such as requirements.txt. Their names are common, so only the content tells."""
    unchanged = {}
    for family in FAMILIES.values():
        for name, content in family.companion_files().items():
            if not (folder / name).is_file():
                continue
            found = checksum(folder / name)
            if found in (zlib.crc32(content.encode()), EARLIER_COMPANIONS.get(name)):
                unchanged[name] = found
    return unchanged


def _checksums(folder: Path, names: Iterable[str]) -> Checksums:
    # The names come from stored files. Listing the folder keeps a name such as "../x" from reaching outside it.
    wanted = set(names)
    return {path.name: checksum(path) for path in folder.glob("*") if path.name in wanted and path.is_file()}
