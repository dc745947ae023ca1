"""Progress bars, for a terminal, a log file or a notebook."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from html import escape
from typing import Any, Protocol, Self

from tqdm import tqdm

from .processes import is_main_process


class _DisplayHandle(Protocol):
    """What IPython returns for an output that can be redrawn."""

    def update(self, content: dict[str, str], *, raw: bool) -> None: ...


class _NotebookOutput:
    """The one output of a notebook's cell in which all the bars of a call are drawn."""

    def __init__(self) -> None:
        self._handle: _DisplayHandle | None = None

    def show(self, content: dict[str, str]) -> None:
        """Replaces what the output shows. `content` is keyed by media type."""
        if self._handle is None:
            self._handle = sys.modules["IPython"].display.display(content, raw=True, display_id=True)
        else:
            self._handle.update(content, raw=True)


_notebook_output: ContextVar[_NotebookOutput | None] = ContextVar("notebook_output", default=None)


def in_notebook() -> bool:
    """Returns whether this process is a notebook's kernel. It does not import IPython to find out."""
    if "IPython" not in sys.modules:
        return False
    return hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def one_notebook_bar() -> Iterator[None]:
    """Makes the bars of the block replace each other in a notebook. A nested block shares the outer one's output."""
    token = _notebook_output.set(_notebook_output.get() or _NotebookOutput())
    try:
        yield
    finally:
        _notebook_output.reset(token)


class _Bar(tqdm):
    """A bar without tqdm's monitoring thread, which would outlive the call."""

    monitor_interval = 0


class _NotebookBar(_Bar):
    """A bar in plain HTML, which needs no widget extension."""

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        output = _notebook_output.get()
        if output is None:
            return
        # At a width of 0, tqdm gives the figures without a bar of characters.
        self.ncols = 0
        figures = str(self)
        attributes = ""
        if self.total:
            attributes = f' value="{self.n}" max="{self.total}"'
        output.show({"text/plain": figures, "text/html": f"<progress{attributes}></progress> {escape(figures)}"})


class _LogFileStream:
    """Standard error for a bar in a log file, where each update must be a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


def progress_bar(description: str, total: int | None, unit: str, initial: int = 0) -> tqdm:
    """Returns a bar that appears only if the work takes a while, and that updates seldom in a log file."""
    options: dict[str, Any] = {
        "desc": description,
        "total": total,
        "initial": initial,
        "unit": f" {unit}",
        "position": 0,
        "miniters": 1,
        "delay": 1,
        "mininterval": 0.2,
        "disable": not is_main_process(),
    }
    if in_notebook():
        return _NotebookBar(file=io.StringIO(), **options)
    if sys.stderr.isatty():
        return _Bar(file=sys.stderr, leave=False, dynamic_ncols=True, **options)
    options.update(file=_LogFileStream(), delay=10, mininterval=30)
    return _Bar(leave=False, **options)


class TextProgress:
    """A bar that shows texts a second, tokens a second and the time left."""

    def __init__(self, description: str, total: int | None, initial: int = 0) -> None:
        self._bar = progress_bar(description, total, "texts", initial)
        self._tokens = 0
        self._started = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def advance(self, texts: int, tokens: int) -> None:
        """Counts so many more texts and tokens as done."""
        self._tokens += tokens
        seconds = max(time.monotonic() - self._started, 1e-6)
        self._bar.set_postfix_str(f"{self._tokens / seconds:,.0f} tokens/s", refresh=False)
        self._bar.update(texts)
