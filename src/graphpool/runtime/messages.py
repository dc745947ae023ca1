"""The library's messages: how they name an option, and how they reach standard error."""

import errno
import logging
import numbers
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from operator import itemgetter

from tqdm import tqdm
from transformers.utils import logging as transformers_logging

from ..configuration.errors import GraphpoolError
from .processes import is_main_process
from .progress import in_notebook, one_notebook_bar
from .shared_settings import SharedSetting

# A warning names this many labels, and counts the others.
FEW_LABELS = 5
# Every control character but the line feed.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def _as_keyword(name: str, value: object) -> str:
    """Spells an option as Python does: `top_k=` without a value, and `top_k=3` with one."""
    if value is None:
        return f"{name}="
    return f"{name}={value!r}"


# The function that spells an option. The command line replaces it with one that writes flags.
option_spelling: ContextVar[Callable[[str, object], str]] = ContextVar("option_spelling", default=_as_keyword)


def option(name: str, value: object = None) -> str:
    """Returns an option as the caller would type it: `top_k=3` in Python, and `--top-k 3` on the command line."""
    spell = option_spelling.get()
    return spell(name, value)


def require_counts(**counts: object) -> None:
    """Refuses any of these options whose value is not a whole number of at least 1."""
    for name, count in counts.items():
        if not isinstance(count, numbers.Integral) or int(count) < 1:
            raise GraphpoolError(f"{option(name)} takes a whole number of at least 1, not {count!r}.")


def printable(text: str) -> str:
    """Returns the text with its control characters escaped, so that a user's data cannot steer a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0]).strip("'"), text)


def first_line(error: BaseException) -> str:
    """Returns the first line of an error's message, or the name of its class if it has no message."""
    line, _, _ = str(error).strip().partition("\n")
    return line or type(error).__name__


def is_disk_full(error: BaseException) -> bool:
    """Returns whether a write failed for lack of space, on the disk or in the user's quota."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


@contextmanager
def _explaining_a_full_disk() -> Iterator[None]:
    """Names the temporary folder when a disk is full. Outputs and the cache have messages of their own."""
    try:
        yield
    except OSError as error:
        if not is_disk_full(error):
            raise
        raise GraphpoolError(
            f"Cannot write {error.filename or 'a file'} ({error.strerror}). Temporary files go to "
            f"{tempfile.gettempdir()}. Free some disk space or name another folder in TMPDIR, then try again."
        ) from error


class _StandardErrorHandler(logging.Handler):
    """A log handler that prints to standard error without tearing a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno >= logging.WARNING:
            message = f"Warning: {message}"
        tqdm.write(printable(message), file=sys.stderr)


# The warnings of the innermost call that is `reporting`. They are keys, so that each is there once.
_call_warnings: ContextVar[dict[str, None] | None] = ContextVar("call_warnings", default=None)


class _WarningRecorder(logging.Handler):
    """A log handler that keeps each warning for the call that gave it."""

    def emit(self, record: logging.LogRecord) -> None:
        warnings = _call_warnings.get()
        if warnings is not None and record.levelno >= logging.WARNING:
            warnings[record.getMessage()] = None


def warnings_so_far() -> list[str]:
    """Returns the warnings that the running call has given, in order, for a report that is to repeat them."""
    return list(_call_warnings.get() or ())


@contextmanager
def _recording_warnings() -> Iterator[None]:
    token = _call_warnings.set({})
    try:
        with _recorder_is_attached.changed_to(True):
            yield
    finally:
        _call_warnings.reset(token)


def _attach(handler: logging.Handler, is_wanted: bool) -> bool:
    """Adds the handler to the library's logger or removes it, and returns whether it was there."""
    was_attached = handler in _logger.handlers
    if is_wanted:
        _logger.addHandler(handler)
    else:
        _logger.removeHandler(handler)
    return was_attached


def _swap_level(name: str, level: int) -> int:
    logger = logging.getLogger(name)
    level_before = logger.level
    logger.setLevel(level)
    return level_before


_logger = logging.getLogger("graphpool")
_printer = _StandardErrorHandler()
_recorder = _WarningRecorder()
_printer_is_attached = SharedSetting[bool](partial(_attach, _printer), choose=any)
_recorder_is_attached = SharedSetting[bool](partial(_attach, _recorder), choose=any)
_progress_hook = SharedSetting[object](transformers_logging.set_tqdm_hook, choose=itemgetter(-1))
_levels: dict[str, SharedSetting[int]] = {}


def _level_of(name: str) -> SharedSetting[int]:
    return _levels.setdefault(name, SharedSetting(partial(_swap_level, name), choose=max))


@contextmanager
def at_level(name: str, level: int) -> Iterator[None]:
    """Sets the level of the named logger for the block. Where blocks overlap, the highest level holds."""
    with _level_of(name).changed_to(level):
        yield


def _program_has_handlers() -> bool:
    """Returns whether the library's messages reach a handler that is not its own."""
    if set(_logger.handlers) - {_printer, _recorder}:
        return True
    return _logger.propagate and logging.getLogger().hasHandlers()


@contextmanager
def reporting(always: bool = False) -> Iterator[None]:
    """Shows the library's messages during a call, unless the program has set up logging of its own.

    As a decorator, `@reporting()` keeps the signature of the function, also for type checkers. Where the function has
    overloads, decorate only the implementation.

    Args:
        always: Shows the messages even if the program has set up logging.
    """
    prints = always or not _program_has_handlers()
    own_level = _level_of(_logger.name).own_value(lambda: _logger.level)
    with ExitStack() as changes:
        # Some notebooks set up logging before their user does, so a handler there says nothing of the user's wishes.
        if own_level == logging.NOTSET and (prints or in_notebook()):
            changes.enter_context(at_level(_logger.name, logging.INFO if is_main_process() else logging.ERROR))
        changes.enter_context(_printer_is_attached.changed_to(prints))
        # This hides the bars for loading and saving weights. The bars for downloads stay.
        changes.enter_context(_progress_hook.changed_to(_invisible_bar))
        with one_notebook_bar(), _recording_warnings(), _explaining_a_full_disk():
            yield


def _invisible_bar(_factory: object, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """Returns a bar that draws nothing, in place of the one that transformers is about to make."""
    return transformers_logging.EmptyTqdm(*args, **kwargs)
