"""Work on other threads, with the results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Make each item, none of which is None, while the caller works on the one before."""
    context = copy_context()

    def following() -> Item | None:
        return context.run(lambda: next(items, None))

    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(following)
        while (item := pending.result()) is not None:
            pending = pool.submit(following)
            yield item


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Give each of torch's threads an item of its own, in place of a share of every operation."""
    threads = torch.get_num_threads()
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=_use_one_core)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _use_one_core() -> None:
    # A thread's first call sets it up, which would undo the choice.
    torch.get_num_threads()
    torch.set_num_threads(1)
