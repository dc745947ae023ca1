"""Checks the keywords of a call. One that does not exist is an error, and one that has no effect gets a warning."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar

from ..configuration.errors import reject_unknown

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
