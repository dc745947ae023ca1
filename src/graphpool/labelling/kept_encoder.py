"""Keeps the last encoder of `suggest` loaded, as choosing and loading one takes longer than the rest of a round."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..assembly.choices import choose_settings
from ..blending.frozen_encoder import FrozenEncoder
from ..data.labelled_data import LabelledData
from ..settings.request import Request
from ..settings.run_settings import Settings


class Loaded(NamedTuple):
    """The settings that were chosen for some texts, and their encoder."""

    settings: Settings
    encoder: FrozenEncoder


# It has at most one entry, under all that the choice of the encoder depends on.
_kept: dict[object, Loaded] = {}


@contextmanager
def loaded_for(request: Request, data: LabelledData, cache: Path) -> Iterator[Loaded]:
    """Lends the encoder for a request on some data. A later round on the same texts gets the same one."""
    tables = [data.splits["train"]] if data.unlabelled is None else [data.splits["train"], data.unlabelled]
    # The sum does not change as rows move or get their labels.
    texts = sum(map(hash, chain.from_iterable(part.to_pylist() for table in tables for part in table["text"].chunks)))
    key = (
        repr(request),
        _state_of(request.stated("encoder")),
        _state_of(request.recipe),
        cache,
        texts,
        data.task.pairs,
    )
    # While it is lent, no other thread finds it.
    loaded = _kept.pop(key, None)
    _kept.clear()
    if loaded is None:
        settings = choose_settings(request, data)
        loaded = Loaded(settings, FrozenEncoder(data, settings, cache))
    yield loaded
    _kept[key] = loaded


def _state_of(name: object) -> tuple[tuple[Path, int], ...]:
    """Returns a value that changes when a local encoder or recipe of that name is saved again."""
    if not isinstance(name, str):
        return ()
    path = Path(name).resolve()
    return tuple((file, file.stat().st_mtime_ns) for file in sorted([path, *path.glob("*")]) if file.is_file())
