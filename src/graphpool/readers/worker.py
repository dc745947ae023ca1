"""Runs the parser of a user's file in a process of its own, under limits on its time and its memory."""

import json
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from . import worker_program
from .formats.base import UnreadableError
from .raw_file import RawFile

MOST_SECONDS = 120
MOST_BYTES = 2 << 30
_DOCUMENT_LIBRARIES = (
    "compressed-rtf cssselect inscriptis mammoth odfdo olefile pypdfium2 python-calamine python-oxmsg python-pptx "
    "striprtf tinycss2"
)


class Worker:
    """A process that parses files. PDFium cannot be shared by threads, and a bad file can crash or stall a parser.

    It runs a program of its own. A pool that is built on `multiprocessing`, as pebble's is, would have to fork a
    process that has threads, or else run the user's script again, and import torch, in each worker.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def parse(self, raw: RawFile, function: Callable[..., Any], *arguments: object) -> Any:
        """Returns what a function gives for a file's path and further arguments, all of which pass as JSON.

        It raises `UnreadableError` for a fault of that file. The process starts with the first file.
        """
        if raw.plain_path is not None:
            answer = self._ask(function, str(raw.plain_path.absolute()), *arguments)
        else:
            with tempfile.TemporaryDirectory(prefix="graphpool-") as folder:
                path = Path(folder) / "unpacked"
                with raw.open() as source, path.open("wb") as copy:
                    shutil.copyfileobj(source, copy)
                answer = self._ask(function, str(path), *arguments)
        if "missing_library" in answer:
            raise GraphpoolError(
                f"Reading {raw.name} needs graphpool's extra, documents. Run: pip install {_DOCUMENT_LIBRARIES}"
            )
        if "error" in answer:
            raise UnreadableError(answer["error"])
        return answer["result"]

    def _ask(self, function: Callable[..., Any], *arguments: object) -> dict[str, Any]:
        if self._process is None:
            command = [sys.executable, "-P", worker_program.__file__, str(MOST_BYTES)]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            )
        process = self._process
        assert process.stdout is not None
        answer = ""
        time_limit = threading.Timer(MOST_SECONDS, process.kill)
        time_limit.start()
        try:
            with suppress(OSError):
                print(json.dumps([function.__module__, function.__name__, arguments]), file=process.stdin, flush=True)
                answer = process.stdout.readline()
        finally:
            time_limit.cancel()
        if answer.endswith("\n"):
            return json.loads(answer)
        self.close()
        limits = f"{MOST_SECONDS} seconds or {MOST_BYTES >> 20:,} MiB of memory"
        return {"error": f"is damaged or too large: its reader crashed, or took over {limits}"}

    def close(self) -> None:
        """Ends the process, if there is one."""
        process = self._process
        self._process = None
        if process is not None:
            process.kill()
            process.wait()
