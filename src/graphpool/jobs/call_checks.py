"""Checks the keywords of a call. One that does not exist is an error, and one that has no effect gets a warning."""

import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

from ..configuration.errors import reject_unknown
from ..runtime.messages import option

logger = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def checked_keywords(
    further: Iterable[str] = (),
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """Returns a decorator under which a function refuses an unknown keyword, and suggests what was meant.

    The known keywords are those of the function's signature, and the `further` ones that its `**` argument takes.
    """

    def decorate(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        parameters = inspect.signature(function).parameters.values()
        known = {parameter.name for parameter in parameters if parameter.kind is not parameter.VAR_KEYWORD}
        known = known.union(further) - {"self", "cls"}

        @functools.wraps(function)
        def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
            reject_unknown(kwargs, known, function.__name__)
            return function(*args, **kwargs)

        return checked

    return decorate


def warn_unused(reason: str, **options: object) -> None:
    """Warns of each of these options that was given. `reason` completes "top_k= has no effect, as ..."."""
    for name, value in options.items():
        if value is not None:
            logger.warning(f"{option(name)} has no effect, as {reason}. Leave it out.")


def warn_unused_overwrite(overwrite: bool, *outputs: object) -> None:
    """Warns of `overwrite` where none of a call's outputs is a file."""
    if overwrite and not any(isinstance(output, str | os.PathLike) for output in outputs):
        warn_unused("no file is written", overwrite=overwrite)
