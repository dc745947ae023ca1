"""What a command prints: results on standard output; messages and one-line errors on standard error."""

import functools
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import typer

from .options import add_flags, as_flag, keywords

Command = Callable[..., None]


def print_result(result: Any) -> None:
    from graphpool.runtime.processes import is_main_process

    if is_main_process():
        print(json.dumps(result))


def command(*flags: str) -> Callable[[Command], Command]:
    """Give a function the shared `flags` as its **options."""

    def decorate(function: Command) -> Command:
        run = functools.wraps(function)(lambda **parameters: _run(function, parameters))
        signature = run.__signature__ = add_flags(function, flags)  # type: ignore[attr-defined]
        run.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        return run

    return decorate


def _run(function: Command, parameters: dict[str, Any]) -> None:
    """End a user's mistake with one message and no traceback."""
    from huggingface_hub.errors import StrictDataclassError

    from graphpool import GraphpoolError
    from graphpool.runtime.messages import option_spelling, printable, reporting
    from graphpool.runtime.processes import leave_process_group

    can_resume = "resume" in parameters and bool(parameters.get("output"))
    spelling = option_spelling.set(as_flag)
    try:
        with reporting(always=True):
            function(**keywords(parameters))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except KeyboardInterrupt as stop:
        print(str(stop) or "Stopped." + " Add --resume to continue." * can_resume, file=sys.stderr)
        raise typer.Exit(getattr(stop, "exit_code", 130)) from None
    except (GraphpoolError, StrictDataclassError, OSError) as error:
        cause = error.__cause__ if isinstance(error, StrictDataclassError) and error.__cause__ else error
        print(printable(f"Error: {cause}"), file=sys.stderr)
        raise typer.Exit(1) from None
    finally:
        option_spelling.reset(spelling)
        leave_process_group()
