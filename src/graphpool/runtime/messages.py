"""How the library speaks: options in the caller's own spelling, and messages on standard error."""

import logging
import numbers
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm
from transformers.utils import logging as transformers_logging

from ..configuration.errors import GraphpoolError
from .processes import is_main_process
from .progress import in_notebook, one_notebook_bar


def _as_keyword(name: str, value: object) -> str:
    return f"{name}={'' if value is None else repr(value)}"


# The command line puts its own spelling here.
option_spelling: ContextVar[Callable[[str, object], str]] = ContextVar("option_spelling", default=_as_keyword)


def option(name: str, value: object = None) -> str:
    """An option, with or without a value, as the caller would type it."""
    return option_spelling.get()(name, value)


def require_counts(**counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, numbers.Integral) or int(count) < 1:
            raise GraphpoolError(f"{option(name)} takes a whole number of at least 1, not {count!r}.")


def printable(text: str) -> str:
    """Users' text without the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(printable(prefix + record.getMessage()), file=sys.stderr)


@contextmanager
def at_level(name: str, level: int) -> Iterator[None]:
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)


@contextmanager
def reporting(always: bool = False) -> Iterator[None]:
    """Show messages during a call, unless the program has set up logging of its own."""
    logger, handler = logging.getLogger("graphpool"), _StandardError()
    level = logger.level
    if always or not logger.hasHandlers():
        logger.addHandler(handler)
    # Some notebooks set up logging before their user does.
    if handler in logger.handlers or in_notebook():
        level = level or (logging.INFO if is_main_process() else logging.ERROR)
    # Keep the bars of downloads, but not those of loading and saving weights.
    hook = transformers_logging.set_tqdm_hook(lambda _, args, kwargs: transformers_logging.EmptyTqdm(*args, **kwargs))
    try:
        with at_level("graphpool", level), one_notebook_bar():
            yield
    finally:
        transformers_logging.set_tqdm_hook(hook)
        logger.removeHandler(handler)
