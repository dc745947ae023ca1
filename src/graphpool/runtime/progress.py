"""Progress bars."""

import sys

from tqdm import tqdm

from .processes import is_main_process


class _WholeLines:
    """Standard error for a bar in a log file, where each update must be a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


def progress_bar(description: str, total: int | None, unit: str, initial: int = 0) -> tqdm:
    """A bar on standard error that appears after a moment, and updates seldom when that is not a terminal."""
    live = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=f" {unit}",
        file=sys.stderr if live else _WholeLines(),
        leave=False,
        position=0,
        delay=1 if live else 10,
        mininterval=0.2 if live else 30,
        miniters=1,
        dynamic_ncols=live,
        disable=not is_main_process(),
    )
