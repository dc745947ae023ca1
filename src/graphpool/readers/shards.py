"""Checks and joins the shards of a table that is saved in several files."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..configuration.errors import GraphpoolError
from .pieces import RowsInPieces, pieces_of, with_each_row
from .reading import Reading
from .sharing import held_messages, share_out
from .table import Row, Table, listing

logger = logging.getLogger(__name__)

# Such as train-00001-of-00004.
_NAME_WITH_TOTAL = re.compile(r"(?P<stem>.*?)(?P<number>\d+)[-_]of[-_](?P<total>\d+)")
# Such as part-00001, from Spark or Dask, or data_0001. A year or a version has no leading zero.
_NAME_WITHOUT_TOTAL = re.compile(
    r"(?:part[-_.](?:r-)?|(?:.*[-_])?(?=0\d\d))(?P<number>\d+)(?P<job>\D.*)", flags=re.IGNORECASE
)


def are_shards(paths: list[Path]) -> bool:
    """Returns whether all these files are numbered in the same one of the ways that shards are."""
    return any(len(_matches(pattern, paths)) == len(paths) for pattern in (_NAME_WITH_TOTAL, _NAME_WITHOUT_TOTAL))


def _matches(pattern: re.Pattern[str], paths: list[Path]) -> list[re.Match[str]]:
    matches = (pattern.match(path.name) for path in paths)
    return [match for match in matches if match]


def check_shards(paths: list[Path]) -> None:
    """Refuses a set of shards that lacks one, or that has some from another export."""
    if _matches(_NAME_WITH_TOTAL, paths):
        _check_against_total(paths)
    elif len(paths) > 1:
        _check_numbering(paths)


def _check_against_total(paths: list[Path]) -> None:
    folder = paths[0].parent
    matches = _matches(_NAME_WITH_TOTAL, paths)
    first = matches[0]
    total = int(first["total"])
    numbers = {int(match["number"]) for match in matches}
    exports = {(match["stem"], int(match["total"])) for match in matches}
    if len(exports) > 1 or len(numbers) < len(matches) or len(numbers) > total:
        raise GraphpoolError(
            f"{folder} holds shards of more than one export: {listing(path.name for path in paths)}. "
            "Remove those that are left over."
        )
    if len(numbers) < total:
        # Some programs count from 0, and others from 1.
        start = 1 if total in numbers else 0
        missing = (number for number in range(start, start + total) if number not in numbers)
        digits = len(first["number"])
        names = [f"{first['stem']}{number:0{digits}}-of-{first['total']}" for number in islice(missing, 5)]
        raise GraphpoolError(
            f"{folder} lacks {total - len(numbers):,} of {total:,} shards: {listing(names)}. "
            "Copy or download them again."
        )


def _check_numbering(paths: list[Path]) -> None:
    folder = paths[0].parent
    uses = Counter(int(match["number"]) for match in _matches(_NAME_WITHOUT_TOTAL, paths))
    repeated = [number for number, times in uses.items() if times > 1]
    if repeated:
        raise GraphpoolError(
            f"{folder} holds part {repeated[0]} more than once, so it mixes several exports. "
            "Remove those that are left over, or number the parts anew."
        )
    # These names state no total, and an empty part is not written, so a gap may be harmless.
    if min(uses) > 1 or max(uses) - min(uses) >= len(uses):
        logger.warning(
            f"{folder} has gaps in the numbers of its parts, {listing(sorted(uses))}. Check that none is lost."
        )


def read_shards(paths: list[Path], read: Callable[[Path, Reading], Table], reading: Reading) -> Table:
    """Returns one table of all the files' rows. Processes that share the reading each open only their own now."""
    is_shared = reading.options.is_shared and len(paths) > 1
    # Whichever process opens a file does so alone.
    alone = replace(reading, options=replace(reading.options, is_shared=False))
    if not is_shared:
        return _joined([read(path, alone) for path in paths])
    opened: dict[Path, Table] = {}

    def outline(share: range) -> list[tuple[Table, int, set[str]]]:
        """Opens some files, and returns what the others must know of each: all but its rows, and how it was read."""
        outlines = []
        for path in paths[share.start : share.stop]:
            table = opened[path] = read(path, alone)
            outlines.append((replace(table, rows=RowsInPieces([])), len(pieces_of(table)), alone.used_options))
        return outlines

    def open_here(path: Path) -> Table:
        if path not in opened:
            # The process that first opened the file has given its messages.
            with held_messages():
                opened[path] = read(path, alone)
        return opened[path]

    def piece(path: Path, index: int) -> Iterator[Row]:
        return pieces_of(open_here(path))[index]()

    shards = []
    for path, (table, pieces, used_options) in zip(paths, share_out(len(paths), outline, is_shared), strict=True):
        reading.used_options.update(used_options)
        shards.append(replace(table, rows=RowsInPieces([partial(piece, path, index) for index in range(pieces)])))
    # Every process samples the first file. Its folder may be a temporary one, which each has of its own.
    return _joined([open_here(paths[0]), *shards[1:]])


def _joined(shards: list[Table]) -> Table:
    """Returns one table of all the shards' rows. The rows are numbered throughout, and classes are matched by name."""
    first = shards[0]
    if len(shards) == 1:
        return first
    for shard in shards:
        if shard.columns.keys() != first.columns.keys() or shard.class_names.keys() != first.class_names.keys():
            raise GraphpoolError(f"{shard.name} has other columns than {first.name}. Give all parts the same columns.")
    class_names = {}
    for key in first.class_names:
        names = (name for shard in shards for name in shard.class_names[key])
        class_names[key] = list(dict.fromkeys(names))

    pieces = [piece for shard in shards for piece in pieces_of(_with_class_ids(shard, class_names))]
    return replace(first, rows=RowsInPieces(pieces), class_names=class_names)


def _with_class_ids(shard: Table, class_names: dict[str, list[str]]) -> Table:
    """Returns a shard whose classes have the ids that they have in the whole table."""
    if not class_names:
        return shard
    # By column: from a class's id in this shard to its id in the whole table.
    new_ids = {
        key: {old_id: class_names[key].index(name) for old_id, name in enumerate(names)}
        for key, names in shard.class_names.items()
    }

    def renumber(row: Row) -> Row:
        classes = {key: _renumbered(row.cells.get(key), ids) for key, ids in new_ids.items()}
        return row._replace(cells=row.cells | classes)

    return with_each_row(shard, renumber)


def _renumbered(cell: Any, new_ids: dict[int, int]) -> Any:
    if isinstance(cell, list):
        return [_renumbered(item, new_ids) for item in cell]
    return new_ids.get(cell, cell)
