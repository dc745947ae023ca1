"""One table in several files."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from .table import Row, Table, listing

logger = logging.getLogger(__name__)

_COUNTED = re.compile(r"(?P<stem>.*?)(?P<number>\d+)[-_]of[-_](?P<total>\d+)")
# As Spark, Dask and the Hub name them. A year or a version has no leading zero.
_NUMBERED = re.compile(r"(?:part[-_.](?:r-)?|(?:.*[-_])?(?=0\d\d))(?P<number>\d+)(?P<job>\D.*)", flags=re.IGNORECASE)


def are_shards(paths: list[Path]) -> bool:
    return any(all(pattern.match(path.name) for path in paths) for pattern in (_COUNTED, _NUMBERED))


def check_shards(paths: list[Path]) -> None:
    """Refuse a set that lacks a part, or that has parts of another export."""
    folder, counted = paths[0].parent, [match for path in paths if (match := _COUNTED.match(path.name))]
    if counted:
        numbers, first = [int(match["number"]) for match in counted], counted[0]
        total = int(first["total"])
        if (
            len({(match["stem"], int(match["total"])) for match in counted}) > 1
            or len(set(numbers)) < len(numbers)
            or len(numbers) > total
        ):
            raise GraphpoolError(
                f"{folder} holds shards of more than one export: {listing(path.name for path in paths)}. "
                "Remove those that are left over."
            )
        start = int(total in numbers)
        missing = (number for number in range(start, total + start) if number not in numbers)
        if len(numbers) < total:
            names = [
                f"{first['stem']}{number:0{len(first['number'])}}-of-{first['total']}" for number in islice(missing, 5)
            ]
            raise GraphpoolError(
                f"{folder} lacks {total - len(numbers):,} of {total:,} shards: {listing(names)}. "
                "Copy or download them again."
            )
    elif len(paths) > 1:
        # These names state no total, and an empty part is not written, so a gap may be harmless.
        uses = Counter(int(match["number"]) for path in paths if (match := _NUMBERED.match(path.name)))
        if repeated := [number for number, times in uses.items() if times > 1]:
            raise GraphpoolError(
                f"{folder} holds part {repeated[0]} more than once, so it mixes several exports. "
                "Remove those that are left over, or number the parts anew."
            )
        if min(uses) > 1 or max(uses) - min(uses) >= len(uses):
            logger.warning(
                f"{folder} has gaps in the numbers of its parts, {listing(sorted(uses))}. Check that none is lost."
            )


def joined(shards: list[Table]) -> Table:
    """Rows are numbered through all the shards, and classes are matched by name."""
    first = shards[0]
    for shard in shards:
        if shard.columns.keys() != first.columns.keys() or shard.class_names.keys() != first.class_names.keys():
            raise GraphpoolError(f"{shard.name} has other columns than {first.name}. Give all parts the same columns.")
    names = {
        key: list(dict.fromkeys(name for shard in shards for name in shard.class_names[key]))
        for key in first.class_names
    }

    def rows() -> Iterator[Row]:
        numbers = count(1)
        for shard in shards:
            moved = {key: dict(enumerate(map(names[key].index, own))) for key, own in shard.class_names.items()}
            for row in shard.rows():
                cells = row.cells | {key: _renumbered(row.cells.get(key), new) for key, new in moved.items()}
                yield row._replace(cells=cells, number=next(numbers))

    return first if len(shards) == 1 else replace(first, rows=rows, class_names=names)


def _renumbered(cell: Any, new: dict[int, int]) -> Any:
    return [_renumbered(item, new) for item in cell] if isinstance(cell, list) else new.get(cell, cell)
