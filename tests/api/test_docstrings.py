"""Every public function, class and method says what it does, what it takes and returns, and how to use it."""

import inspect
import re

import pytest
from transformers import PreTrainedConfig

import graphpool
import graphpool.estimators


def own_members(cls):
    """Yields the public methods and properties that graphpool wrote for a class, also in its base classes."""
    # A method that overrides another library's is documented there. Only `forward` differs with each model.
    foreign_bases = [base for base in cls.__mro__ if not base.__module__.startswith("graphpool")]
    foreign = {name for base in foreign_bases for name in vars(base)} - {"forward"}
    for name in sorted(set(dir(cls)) - foreign):
        member = inspect.getattr_static(cls, name)
        function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if not name.startswith("_") and inspect.isfunction(function) and function.__module__.startswith("graphpool"):
            yield name, function


def public_objects():
    for module in (graphpool, graphpool.estimators):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value):
                yield name, value
            elif inspect.isclass(value):
                yield name, value
                for member, function in own_members(value):
                    yield f"{name}.{member}", function


def arguments_of(value):
    """Returns the names of a function's arguments, or of those that graphpool gives a class's constructor."""
    documented_elsewhere = {"self", "cls"}
    if inspect.isclass(value):
        if issubclass(value, PreTrainedConfig):
            documented_elsewhere |= set(inspect.signature(PreTrainedConfig.__init__).parameters)
        value = value.__init__
        if not getattr(value, "__module__", "").startswith("graphpool"):
            return []
    return [name for name in inspect.signature(value).parameters if name not in documented_elsewhere]


def section(docstring, title):
    """Returns the indented text under a heading, or nothing if there is no such heading."""
    found = re.search(rf"^{title}:\n((?: +.*\n?|\n)+)", docstring, re.MULTILINE)
    return found[1].strip() if found else ""


PUBLIC = dict(public_objects())


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_whole(name):
    value = PUBLIC[name]
    docstring = inspect.cleandoc(value.__doc__ or "")
    summary = docstring.partition("\n\n")[0]
    assert summary[:1].isupper() and summary.endswith(".") and len(summary.split()) >= 3, "It needs a whole sentence."
    assert section(docstring, "Example"), "It needs an example."

    described = section(docstring, "Args")
    if inspect.isclass(value):
        # The arguments of a dataclass are its attributes.
        described += section(docstring, "Attributes")
    elif inspect.signature(value).return_annotation not in (None, "None"):
        assert section(docstring, "Returns"), "It needs to say what it returns."
    missing = [argument for argument in arguments_of(value) if not re.search(rf"\b{argument}\b", described)]
    assert missing == [], "It needs to describe these arguments."
