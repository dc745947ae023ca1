"""Runs as the program of a `Worker`. It reads one JSON request a line, and answers each with one.

A request holds a module, the name of a function in it, and the arguments. An answer holds the function's `result`; or
else an `error`; or else `missing_library`. The program's one argument is the most memory that it may take, in bytes.
"""

import importlib
import json
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any


def _skip_package_initialisers() -> None:
    """Lets one format's file be imported alone. The `__init__.py` files above it would import torch."""
    readers = Path(__file__).parent
    for name, folder in (("graphpool", readers.parent), ("graphpool.readers.formats", readers / "formats")):
        package = ModuleType(name)
        package.__path__ = [str(folder)]
        sys.modules[name] = package


def _limit_memory(most_bytes: int) -> None:
    # Windows has no such limit, macOS refuses it, and a lower one may already hold.
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))


def _answer(module: str, function: str, arguments: list[Any]) -> dict[str, Any]:
    from graphpool.readers.formats.base import UnreadableError

    try:
        return {"result": getattr(importlib.import_module(module), function)(*arguments)}
    except ImportError:
        return {"missing_library": True}
    except UnreadableError as error:
        return {"error": str(error)}
    except MemoryError:
        # The process may be left in any state, so it ends as it would in a crash.
        raise
    except Exception as error:  # Each parser has its own types for a damaged file.
        cause = str(error).strip().partition("\n")[0][:100]
        return {"error": f"is damaged ({cause}). Copy or save it again"}


if __name__ == "__main__":
    _limit_memory(int(sys.argv[1]))
    _skip_package_initialisers()
    answers = sys.stdout
    # What a library prints must not be taken for an answer.
    sys.stdout = sys.stderr
    for request in sys.stdin:
        print(json.dumps(_answer(*json.loads(request))), file=answers, flush=True)
