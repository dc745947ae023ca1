"""Runs a command, so that results go to standard output, and messages and one-line errors to standard error."""

import functools
import inspect
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import typer

from .flags import Flag
from .options import as_flag, keywords

Command = Callable[..., None]

# A shell reports these statuses for a program that SIGINT or SIGPIPE has ended.
_INTERRUPTED_STATUS = 130
_BROKEN_PIPE_STATUS = 141


def print_result(result: object) -> None:
    """Prints the result as one line of JSON. Of the processes that a launcher started, only the main one prints."""
    from graphpool.runtime.processes import is_main_process

    if is_main_process():
        print(json.dumps(result))


def command(*flags: Flag) -> Callable[[Command], Command]:
    """Returns a decorator that makes a function a command. Its `**options` get those of `flags` that the user gave."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def run(**parameters: Any) -> None:
            _run(function, flags, parameters)

        own = inspect.signature(function).parameters.values()
        parameters = [parameter for parameter in own if parameter.kind != parameter.VAR_KEYWORD]
        parameters += [flag.as_parameter() for flag in flags]
        # typer finds a command's flags in its signature and its annotations.
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _run(function: Command, flags: Sequence[Flag], parameters: dict[str, Any]) -> None:
    """Calls the command. A user's mistake ends it with one message and no traceback."""
    from .startup import import_library

    import_library()

    from huggingface_hub.errors import StrictDataclassError

    from graphpool import GraphpoolError
    from graphpool.runtime.messages import option_spelling, reporting
    from graphpool.runtime.processes import leave_process_group

    spelling_before = option_spelling.set(_as_typed)
    try:
        with reporting(always=True):
            function(**_converted(keywords(parameters), flags))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python's last flush must not fail on the closed pipe too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(_BROKEN_PIPE_STATUS) from None
    except KeyboardInterrupt as stop:
        can_resume = "resume" in parameters and bool(parameters.get("output"))
        print(_stop_message(stop, can_resume), file=sys.stderr)
        # A run that another signal has stopped brings that signal's status.
        raise typer.Exit(getattr(stop, "exit_code", _INTERRUPTED_STATUS)) from None
    except StrictDataclassError as error:
        # A config wraps the error of a field, which says it better.
        _print_error(error.__cause__ or error)
        raise typer.Exit(1) from None
    except (GraphpoolError, OSError) as error:
        _print_error(error)
        raise typer.Exit(1) from None
    finally:
        option_spelling.reset(spelling_before)
        leave_process_group()


def _converted(given: dict[str, Any], flags: Sequence[Flag]) -> dict[str, Any]:
    """Returns the keywords that were given, with the values that the library takes."""
    converted = dict(given)
    for flag in flags:
        if flag.convert is not None and flag.keyword in given:
            converted[flag.keyword] = flag.convert(given[flag.keyword])
    return converted


def _as_typed(name: str, value: object) -> str:
    """Returns a keyword as a user types it. A mapping repeats its flag: `--min-recall a=0.9 --min-recall b=0.8`."""
    if isinstance(value, Mapping):
        return " ".join(as_flag(name, f"{key}={item}") for key, item in value.items())
    return as_flag(name, value)


def _stop_message(stop: KeyboardInterrupt, can_resume: bool) -> str:
    if str(stop):
        return str(stop)
    if can_resume:
        return "Stopped. Add --resume to continue."
    return "Stopped."


def _print_error(error: BaseException) -> None:
    from graphpool.runtime.messages import printable

    print(printable(f"Error: {error}"), file=sys.stderr)
