"""Progress bars, for a terminal, a log file or a notebook."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from typing import Any, Self

from tqdm import tqdm

from .processes import is_main_process

# The notebook output that all the bars of one call are drawn in, once there is one.
_notebook_output: ContextVar[list[Any] | None] = ContextVar("notebook_output", default=None)


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


@contextmanager
def one_notebook_bar() -> Iterator[None]:
    outer = _notebook_output.get()
    token = _notebook_output.set([] if outer is None else outer)
    try:
        yield
    finally:
        _notebook_output.reset(token)


class _Bar(tqdm):
    # tqdm's watching thread would outlive the call.
    monitor_interval = 0


class _NotebookBar(_Bar):
    """Plain HTML, which needs no widget extension."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        self.ncols = 0  # the figures alone
        text = str(self)
        value = f' value="{self.n}" max="{self.total}"' if self.total else ""
        content = {"text/plain": text, "text/html": f"<progress{value}></progress> {escape(text)}"}
        if output := _notebook_output.get():
            output[0].update(content, raw=True)
        elif output is not None:
            output.append(sys.modules["IPython"].display.display(content, raw=True, display_id=True))


class _WholeLines:
    """Standard error for a bar in a log file, where each update must be a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


def progress_bar(description: str, total: int | None, unit: str, initial: int = 0) -> tqdm:
    """A bar that appears after a moment, and updates seldom in a log file."""
    options: dict[str, Any] = {"desc": description, "total": total, "initial": initial, "unit": f" {unit}"}
    options |= {"position": 0, "miniters": 1, "delay": 1, "mininterval": 0.2, "disable": not is_main_process()}
    if in_notebook():
        return _NotebookBar(file=io.StringIO(), **options)
    if sys.stderr.isatty():
        return _Bar(file=sys.stderr, leave=False, dynamic_ncols=True, **options)
    options |= {"file": _WholeLines(), "delay": 10, "mininterval": 30}
    return _Bar(leave=False, **options)


class TextProgress:
    """A bar that shows texts and tokens a second, and the time left."""

    def __init__(self, description: str, total: int | None, initial: int = 0) -> None:
        self._bar, self._tokens, self._started = progress_bar(description, total, "texts", initial), 0, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, texts: int, tokens: int) -> None:
        self._tokens += tokens
        rate = self._tokens / max(time.monotonic() - self._started, 1e-6)
        self._bar.set_postfix_str(f"{rate:,.0f} tokens/s", refresh=False)
        self._bar.update(texts)
