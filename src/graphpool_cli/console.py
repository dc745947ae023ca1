"""What a command prints: results on standard output; messages and one-line errors on standard error."""

import functools
import json
import logging
import os
import re
import sys
from collections.abc import Callable
from typing import Any, ParamSpec

import typer

Parameters = ParamSpec("Parameters")


def printable(text: str) -> str:
    """Users' text without the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def print_result(result: Any) -> None:
    from graphpool.processes import is_main_process

    if is_main_process():
        print(json.dumps(result))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(printable(prefix + record.getMessage()), file=sys.stderr)


def _route_messages() -> None:
    from transformers.utils import logging as transformers_logging

    from graphpool.processes import is_main_process

    logger = logging.getLogger("graphpool")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO if is_main_process() else logging.ERROR)
    # Keep the bars of downloads, but not those of loading and saving weights.
    transformers_logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))


def command(function: Callable[Parameters, None]) -> Callable[Parameters, None]:
    """Route the library's messages, and end a user's mistake with one message and no traceback."""

    @functools.wraps(function)
    def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> None:
        from huggingface_hub.errors import StrictDataclassError

        from graphpool import GraphpoolError
        from graphpool.processes import leave_process_group

        _route_messages()
        try:
            function(*args, **kwargs)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(141) from None
        except KeyboardInterrupt:
            print("Stopped." + (" Add --resume to continue." if "resume" in kwargs else ""), file=sys.stderr)
            raise typer.Exit(130) from None
        except (GraphpoolError, StrictDataclassError, OSError) as error:
            cause = error.__cause__ if isinstance(error, StrictDataclassError) and error.__cause__ else error
            code = getattr(error, "exit_code", 1)
            print(printable(f"Error: {cause}" if code == 1 else str(cause)), file=sys.stderr)
            raise typer.Exit(code) from None
        finally:
            leave_process_group()

    return run
