"""Chooses the format of the results, and writes them to a stream or a file."""

import gzip
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from ..configuration.errors import GraphpoolError
from ..readers.formats import extension
from ..runtime.messages import option
from ..runtime.processes import is_main_process
from ..runtime.storage import check_output_file, whole_file
from .csv_table import Csv
from .json_lines import JsonLines
from .output_format import OutputFormat
from .parquet import Parquet
from .table_rows import RecordTable
from .workbook import Workbook

# Where results go: the name of a file, or an open text stream.
Output = str | os.PathLike[str] | TextIO

OUTPUT_FORMATS: dict[str, OutputFormat] = {
    output_format.name: output_format
    for output_format in (
        JsonLines(),
        Csv(),
        Workbook(),
        Parquet(),
    )
}
DEFAULT_FORMAT = JsonLines.name

# These promise a table that no format writes. Any other unknown extension gets the default format.
_REFUSED_EXTENSIONS = (".tsv", ".xls")


def choose_format(output: Output | None, requested: str | None, overwrite: bool) -> str:
    """Returns the name of the requested format, or else of the one that the output's extension implies.

    It refuses an output that cannot be written in that format, so call it before any work.
    """
    if requested not in (None, *OUTPUT_FORMATS):
        raise GraphpoolError(f"There is no format {requested!r}. Choose from {', '.join(OUTPUT_FORMATS)}.")
    if isinstance(output, str | os.PathLike):
        path = Path(output)
        check_output_file(path, overwrite)
        name = requested or _format_by_extension(path)
        if _is_gzipped(path) and not OUTPUT_FORMATS[name].can_be_gzipped:
            raise GraphpoolError(f"{name} cannot be compressed with gzip. Take .gz off the name of {path}.")
        return name
    output_format = OUTPUT_FORMATS[requested or DEFAULT_FORMAT]
    if not output_format.can_stream:
        example = f"results{output_format.extensions[0]}"
        raise GraphpoolError(f"{output_format.name} needs a file. Pass {option('output', example)}.")
    return output_format.name


def _format_by_extension(path: Path) -> str:
    suffix = extension(path)
    for output_format in OUTPUT_FORMATS.values():
        if suffix in output_format.extensions:
            return output_format.name
    if suffix in _REFUSED_EXTENSIONS:
        raise GraphpoolError(f"Results cannot be {suffix}. End the file's name in one of {', '.join(OUTPUT_FORMATS)}.")
    return DEFAULT_FORMAT


def write_records(
    records: Iterable[Mapping[str, Any]],
    output: Output,
    file_format: str = DEFAULT_FORMAT,
    like: Mapping[str, Any] | None = None,
    ranked: bool = False,
) -> None:
    """Writes the records from the main process. A file is written whole or not at all.

    Args:
        records: The records. They may be computed while they are read.
        output: An open text stream, or a file. A file whose name ends in .gz is compressed.
        file_format: The name that `choose_format` returned for this output.
        like: A record that has all the columns of a table. Without it, the first record decides them.
        ranked: As in `flatten_record`.
    """
    if not is_main_process():
        # Reading the records is what makes this process compute its share of them.
        for _ in records:
            pass
        return
    output_format = OUTPUT_FORMATS[file_format]
    table = RecordTable(records, like, ranked)
    if not isinstance(output, str | os.PathLike):
        output_format.write_stream(table, output)
        return
    path = Path(output)
    with whole_file(path) as partial, _open_for_bytes(partial, _is_gzipped(path)) as file:
        output_format.write_file(table, file)


def _is_gzipped(path: Path) -> bool:
    return path.suffix.casefold() == ".gz"


def _open_for_bytes(path: Path, is_compressed: bool) -> BinaryIO:
    if is_compressed:
        return cast(BinaryIO, gzip.open(path, "wb"))
    return path.open("wb")
