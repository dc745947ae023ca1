"""Settings of the whole process that calls change while they run, perhaps in several threads at once."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

Value = TypeVar("Value")

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child must not inherit the lock from a thread that it does not have.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class SharedSetting(Generic[Value]):
    """A setting that gets the program's own value back when the last call ends, in whatever order they end.

    Args:
        swap: Sets a value, and returns the one before.
        choose: Picks one of the values that the running calls want.
    """

    def __init__(self, swap: Callable[[Value], Value], choose: Callable[[list[Value]], Value]) -> None:
        self._swap = swap
        self._choose = choose
        self._wanted: list[Value] = []
        self._own: Value

    def own_value(self, read: Callable[[], Value]) -> Value:
        """Returns the program's own value. `read` gives the present one."""
        with _lock:
            return self._own if self._wanted else read()

    @contextmanager
    def changed_to(self, value: Value) -> Iterator[None]:
        """Asks for a value during the block."""
        with _lock:
            before = self._swap(self._choose([*self._wanted, value]))
            if not self._wanted:
                self._own = before
            self._wanted.append(value)
        try:
            yield
        finally:
            with _lock:
                self._wanted.remove(value)
                self._swap(self._choose(self._wanted) if self._wanted else self._own)
