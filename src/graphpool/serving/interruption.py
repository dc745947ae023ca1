"""Stops a call of the model from another thread. A thread cannot be killed, so the call has to stop itself."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Generic, TypeVar

from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.hooks import RemovableHandle

Result = TypeVar("Result")

_current_call: ContextVar[object] = ContextVar("current_call", default=None)


class UnwantedCallError(Exception):
    """Nobody waits for the result of a call any more."""


class InterruptibleCall(Generic[Result]):
    """A call that, once it is interrupted, fails at the next layer of the model that it enters.

    torch's hook for all modules exists only from the interruption to the end of the call, so it slows nothing else.
    """

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function = function
        self._lock = threading.Lock()
        self._hook: RemovableHandle | None = None
        self._has_ended = False

    def run(self) -> Result:
        """Returns the function's result, or raises `UnwantedCallError`."""
        token = _current_call.set(self)
        try:
            return self._function()
        finally:
            _current_call.reset(token)
            with self._lock:
                self._has_ended = True
                if self._hook is not None:
                    self._hook.remove()

    def interrupt(self) -> None:
        """Makes the call fail soon. It does not wait for that, and does nothing to a call that has ended."""
        with self._lock:
            if self._hook is None and not self._has_ended:
                self._hook = register_module_forward_pre_hook(self._stop_own_call)

    def _stop_own_call(self, *_: object) -> None:
        # Other lanes run the same modules at the same time.
        if _current_call.get() is self:
            raise UnwantedCallError
