"""Shares the reading of a source among the processes of a launcher, and tells all of them what each has found."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from accelerate.utils import gather_object

from ..configuration.errors import GraphpoolError
from ..runtime.processes import process_count, process_group

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


def share(count: int, index: int, shares: int) -> range:
    """Returns the positions in one of some consecutive shares of `count` items, whose sizes differ by at most one."""
    return range(count * index // shares, count * (index + 1) // shares)


def share_out(count: int, work: Callable[[range], list[Result]], is_shared: bool) -> list[Result]:
    """Has each process `work` on the positions of its share of `count` items, and returns all their results in order.

    Every process must call this at the same point. Each then gives the messages, and raises the first error, that one
    process would have met by itself. Unless the reading `is_shared`, this process does all the work.
    """
    if not is_shared:
        return work(range(count))
    results: list[Result] = []
    error_message = None
    with held_messages() as messages:
        try:
            results = work(share(count, process_group().process_index, process_count()))
        except GraphpoolError as error:
            error_message = str(error)
    reports = gather_object([(results, messages, error_message)])

    all_results = []
    for results, messages, error_message in reports:
        for level, message in messages:
            logger.log(level, message)
        if error_message is not None:
            raise GraphpoolError(error_message)
        all_results += results
    return all_results


class _Holder(logging.Handler):
    """A log handler that keeps the level and the text of each message."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[tuple[int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append((record.levelno, record.getMessage()))


@contextmanager
def held_messages() -> Iterator[list[tuple[int, str]]]:
    """Collects the readers' messages in place of showing them, also in a process that would show only errors."""
    readers = logging.getLogger(__package__)
    holder = _Holder()
    before = (readers.level, readers.propagate, readers.handlers)
    readers.setLevel(logging.INFO)
    readers.propagate = False
    readers.handlers = [holder]
    try:
        yield holder.messages
    finally:
        level, readers.propagate, readers.handlers = before
        readers.setLevel(level)
