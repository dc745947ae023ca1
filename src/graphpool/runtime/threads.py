"""Runs work on other threads, and gives the results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

# This many items may wait for each thread: enough to keep it busy, and few enough to bound the memory.
_PENDING_PER_THREAD = 4


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yields the items, and makes the next on another thread while the caller works. No item may be None."""
    # The other thread needs the caller's context variables, such as the spelling of options in messages.
    context = copy_context()

    def next_item() -> Item | None:
        return context.run(lambda: next(items, None))

    with ThreadPoolExecutor(1) as pool:
        item = pool.submit(next_item).result()
        while item is not None:
            upcoming = pool.submit(next_item)
            yield item
            item = upcoming.result()


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields `function` of each item. Each of torch's threads takes whole items, not a share of every operation."""
    threads = torch.get_num_threads()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=_use_one_core)
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > _PENDING_PER_THREAD * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _use_one_core() -> None:
    """Keeps the torch operations of the calling thread on one core."""
    # torch sets a thread up on its first call, and that would undo a limit that was set before.
    torch.get_num_threads()
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    # A forked process lacks its parent's OpenMP threads, and an operation on several cores would wait for them for
    # ever. torch's own data loader keeps its workers on one core too.
    os.register_at_fork(after_in_child=_use_one_core)
