"""Choosing the columns that hold the text, the second text, the label, the id, the group and the time."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any

from ..configuration.errors import GraphpoolError
from ..keywords import Column
from ..readers import column_names as names
from ..readers.named_files import FileFinder, look_like_files, with_named_files
from ..readers.table import ReadOptions, Table, as_names, check_saved, column_key, is_empty, is_position, listing
from ..runtime.messages import option
from .cells import as_mark, as_text, mean_words, other_than_prose
from .header_check import check_has_header

logger = logging.getLogger(__name__)

# The filled cells of the first rows, by column key.
Sample = dict[str, list[Any]]
# The keys of the columns whose cells name files, each with whether those files are found.
FileColumns = dict[str, bool]

# `suggest` adds these columns to a table. They are never its text or its labels.
GUESS_COLUMNS = ("suggested", "suggested_score")

_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 200
_LONGEST_PATH = 1000
_MOST_HEADERS_LISTED = 40
# A column counts as prose, or as the body of a document, from this many words in a cell on average.
_WORDS_OF_PROSE = 3
_WORDS_OF_BODY = 20
# Where no column is prose, one with this many characters in a cell on average is the likeliest text.
_CHARACTERS_OF_LONG_CELL = 15
# A column holds the labels that the user listed if more than this share of its filled cells are among them.
_SHARE_OF_LISTED_LABELS = 0.1


@dataclass(frozen=True)
class Columns:
    """The keys of the columns that have a role.

    Several text columns are joined into one text. Several label columns are usually one 0/1 column for each label.
    """

    text: tuple[str, ...]
    pair: str | None
    labels: tuple[str, ...]
    id: str | None
    group: str | None = None
    time: str | None = None
    weight: str | None = None

    def as_record(self) -> dict[str, Any]:
        """Returns what a model stores of its training columns, so that it can find them in new data."""
        return {
            "text": list(self.text) if len(self.text) > 1 else self.text[0],
            "pair": self.pair,
            "labels": list(self.labels),
        }

    def describe(self, table: Table) -> str:
        """Returns the table's headers by role, as in "text: 'Body'; label: 'Team'; not used: 'Date'"."""
        keys_by_role = {
            "text": self.text,
            "second text": as_names(self.pair),
            "label": self.labels,
            "id": as_names(self.id),
            "group": as_names(self.group),
            "time": as_names(self.time),
            "weight": as_names(self.weight),
        }
        used = {key for keys in keys_by_role.values() for key in keys}
        keys_by_role["not used"] = tuple(key for key in table.columns if key not in used)
        return "; ".join(
            f"{role}: {listing(table.columns[key] for key in keys)}" for role, keys in keys_by_role.items() if keys
        )


def choose_columns(table: Table, options: ReadOptions, labelled: bool) -> tuple[Table, Columns]:
    """Returns the table and its columns by role. Refuses to guess between two columns that fit equally well.

    The options come first, then the columns that a model was trained on, and then the headers and the contents. Where
    the texts are in files that the cells name, the rows of the returned table have read those files.
    """
    sample, holds_documents = _take_sample(table)
    check_has_header(table, options, sample)
    labels = _given_labels(table, options) if labelled else ()
    id_key = _given_column(table, options.id_column, "id_column")
    group = _given_column(table, options.group_column, "group_column")
    time = _given_column(table, options.time_column, "time_column")
    weight = _given_column(table, options.weight_column, "weight_column")
    files = {} if holds_documents else _file_columns(table, options, sample)

    taken = (*labels, id_key, group, time, weight)
    free = [key for key in table.columns if key not in taken and not names.is_unnamed(key)]
    if has_guesses(table):
        free = [key for key in free if key not in GUESS_COLUMNS]
    # A file's name may be both the id and the way to the text.
    free_for_text = [*free, id_key] if id_key is not None and id_key in files else free
    text, pair = _choose_texts(table, options, free_for_text, sample, files)
    text_keys = [*text, *as_names(pair)]
    text_files = [key for key in text_keys if key in files]

    free = [key for key in free if key not in text_keys]
    if labelled and not labels:
        possible = [key for key in free if key not in files]
        if len(options.listed_labels) > 1:
            possible = _columns_with_listed_labels(table, possible, options.listed_labels)
        labels = _choose_labels(table, possible, sample)
    if id_key is None:
        id_key = _choose_id([key for key in free if key not in labels], text_files)

    columns = Columns(text, pair, labels, id_key, group, time, weight)
    _check_chosen(table, options, columns, sample, files)
    for key in text_files:
        table = with_named_files(table, key, options)
    return table, columns


def has_guesses(table: Table) -> bool:
    """Returns whether a table has the columns that `suggest` adds."""
    return set(GUESS_COLUMNS) <= table.columns.keys()


def _take_sample(table: Table) -> tuple[Sample, bool]:
    """Returns a sample of each column, and whether the rows are documents that are already read."""
    sample: Sample = {key: [] for key in table.columns}
    holds_documents = False
    for row in islice((row for row in table.rows() if row.cells), _SAMPLE_ROWS):
        holds_documents = bool(row.documents)
        for key, cells in sample.items():
            cell = row.cells.get(key)
            if not is_empty(cell):
                cells.append(_shortened(cell))
    return sample, holds_documents


def _shortened(cell: Any) -> Any:
    """Returns the start of a long text. A path is known by its end, so it stays whole."""
    if not isinstance(cell, str) or (len(cell) < _LONGEST_PATH and look_like_files([cell])):
        return cell
    return cell[:_SAMPLE_CHARACTERS]


def _file_columns(table: Table, options: ReadOptions, sample: Sample) -> FileColumns:
    """Returns the columns whose cells name files."""
    finder = FileFinder(table, options)
    never_files = set(names.LABELS)
    # Texts that a program passes are never taken for paths, unless it names a folder.
    if table.header_is_certain and not finder.folders and table.columns.keys() <= {"text", "text_pair"}:
        never_files |= {"text", "text_pair"}
    files = {}
    for key, cells in sample.items():
        if key in never_files:
            continue
        are_found = finder.finds_most(cells)
        if look_like_files(cells) or (are_found and key != "text"):
            files[key] = are_found
    return files


def _check_chosen(table: Table, options: ReadOptions, columns: Columns, sample: Sample, files: FileColumns) -> None:
    """Refuses a choice of columns that cannot be meant, and warns of a text column that holds no prose."""
    text_keys = [*columns.text, *as_names(columns.pair)]
    is_text_a_label = not set(text_keys).isdisjoint(columns.labels)
    is_other_role_read = not {columns.group, columns.time, columns.weight}.isdisjoint([*text_keys, *columns.labels])
    if is_text_a_label or is_other_role_read or columns.pair in columns.text:
        raise GraphpoolError(f"One column has two roles ({columns.describe(table)}). Name a column for each.")

    chosen = {"text_column": columns.text, "pair_column": as_names(columns.pair), "label_column": columns.labels}
    for keyword, keys in chosen.items():
        if getattr(options, keyword) is None:
            for key in keys:
                _check_has_no_namesake(table, key, keyword)

    for key in text_keys:
        kind = "names of files" if look_like_files(sample[key]) else other_than_prose(sample[key])
        # A list is refused later, by its row.
        if key not in files and kind not in (None, "lists") and len(sample[key]) > 2:
            logger.warning(f"{table.name}: the text column {table.columns[key]!r} holds {kind}, not writing.")

    for row in islice(table.rows(), _SAMPLE_ROWS):
        for key in columns.labels:
            check_saved(row, key)


def _check_has_no_namesake(table: Table, key: str, keyword: str) -> None:
    namesake = f"{key}_(2)"
    if namesake in table.columns:
        header = table.columns[key]
        raise GraphpoolError(
            f"{table.name} has two columns named {header!r}. "
            f"Choose with {option(keyword, header)} or {option(keyword, table.columns[namesake])}."
        )


def _ambiguous(table: Table, role: str, candidates: list[str], keyword: str, note: str = "") -> GraphpoolError:
    """Returns the error that asks which of the candidates has a role. Without any, it offers every column."""
    headers = [table.columns[key] for key in candidates or table.columns]
    examples = " or ".join(option(keyword, header) for header in headers[:2])
    return GraphpoolError(
        f"{table.name}: cannot tell which column holds the {role}. "
        f"Name one of {listing(headers, most=_MOST_HEADERS_LISTED)}, as with {examples}.{note}"
    )


# The columns that the options name


def given_columns(table: Table, given: Column | Sequence[Column] | None, keyword: str) -> tuple[str, ...]:
    """Returns the keys of the columns that an option names, in a list or with commas between them.

    The name of a nested record stands for all of its fields.
    """
    parts = []
    for name in as_names(given):
        parts += [name] if column_key(name) in table.columns else name.split(",")
    keys = []
    for part in parts:
        fields = [key for key in table.columns if key.startswith(f"{column_key(part)}.")]
        if fields and column_key(part) not in table.columns:
            keys += fields
        else:
            keys.append(_find_column(table, part, keyword))
    return tuple(keys)


def _given_column(table: Table, given: Column | None, keyword: str) -> str | None:
    if given is None:
        return None
    if isinstance(given, list | tuple):
        raise GraphpoolError(f"{option(keyword)} takes one column, not {listing(given)}. Name one, or join them first.")
    return _find_column(table, given, keyword)


def has_column(table: Table, name: Column) -> bool:
    """Returns whether the table has a column with this header, or at this position from 1."""
    if column_key(name) in table.columns:
        return True
    return is_position(str(name)) and 1 <= int(name) <= len(table.columns)


def _find_column(table: Table, name: Column, keyword: str) -> str:
    """Returns the key of a column that is named by its header, or by its position from 1."""
    if column_key(name) in table.columns:
        return column_key(name)
    if has_column(table, name):
        return list(table.columns)[int(name) - 1]
    raise GraphpoolError(
        f"{table.name} has no column {name!r}. "
        f"Give {option(keyword)} one of {listing(table.columns.values(), most=_MOST_HEADERS_LISTED)}."
    )


def _given_labels(table: Table, options: ReadOptions) -> tuple[str, ...]:
    """Returns the label columns that the options name, or else those of the model if the table has them all."""
    if options.label_column is not None:
        return given_columns(table, options.label_column, "label_column")
    trained = as_names(options.trained_on.get("labels"))
    return trained if set(trained) <= table.columns.keys() else ()


# The columns that are worked out


def _choose_texts(
    table: Table, options: ReadOptions, free: list[str], sample: Sample, files: FileColumns
) -> tuple[tuple[str, ...], str | None]:
    """Returns the text columns, and the column of the second text if there is one."""
    text = given_columns(table, options.text_column, "text_column")
    pair = _given_column(table, options.pair_column, "pair_column")
    if text:
        return text, pair

    trained = as_names(options.trained_on.get("text"))
    trained_pair = options.trained_on.get("pair")
    missing = [key for key in trained if key not in free]
    if trained and not missing and pair is None and trained_pair in (*free, None):
        return trained, trained_pair
    # A table with nothing but "text" holds texts that are already joined.
    if 0 < len(missing) < len(trained) and set(free) - {"text_pair"} != {"text"}:
        raise GraphpoolError(
            f"The model joins the columns {listing(trained)}, and {table.name} lacks {listing(missing)}. "
            f"Add that, or name the columns to read with {option('text_column')}."
        )

    # The usual names of a pair may also be two fields of one record, such as data.premise and data.hypothesis.
    prefixes = dict.fromkeys(["", *(key.removesuffix(names.leaf(key)) for key in free)])
    for prefix in prefixes:
        for first, second in names.PAIRS:
            if prefix + first in free and prefix + second in free and pair in (prefix + second, None):
                return (prefix + first,), prefix + second

    candidates = _text_candidates([key for key in free if key != pair], sample, files)
    if len(candidates) != 1:
        note = f" Commas between names join columns, and {option('pair_column')} names the second text of a pair."
        raise _ambiguous(table, "text", candidates, "text_column", note)
    return (candidates[0],), pair


def _text_candidates(free: list[str], sample: Sample, files: FileColumns) -> list[str]:
    """Returns the columns that are likeliest to hold the text. Labels, dates, URLs and ids never do."""
    roleless = [key for key in free if names.leaf(key) not in names.LABELS and not names.is_id(key)]
    possible = [key for key in roleless if key not in files and not other_than_prose(sample[key])]
    if "text" in possible or ("text" in free and files.get("text")):
        return ["text"]
    nested = [key for key in possible if names.leaf(key) == "text" and mean_words(sample[key]) >= 1]
    if nested:
        return nested

    prose = [key for key in possible if names.leaf(key) in names.TEXTS or mean_words(sample[key]) >= _WORDS_OF_PROSE]
    # Beside a column of files, a title or a remark is no rival for the text, but a body is.
    bodies = [key for key in prose if names.leaf(key) in names.BODIES or mean_words(sample[key]) >= _WORDS_OF_BODY]
    found_files = [key for key in free if files.get(key)]
    if found_files:
        clear_files = [key for key in found_files if look_like_files(sample[key])]
        filled_bodies = [key for key in bodies if sample[key]]
        return (clear_files if clear_files else found_files) + filled_bodies
    if "text" in free:
        return ["text", *prose]
    missing_files = [key for key in free if key in files]
    if missing_files and not bodies:
        return missing_files + prose
    if prose:
        return prose
    long = [key for key in possible if _mean_characters(sample[key]) >= _CHARACTERS_OF_LONG_CELL]
    return long if long else possible


def _mean_characters(cells: list[Any]) -> float:
    return fmean(len(str(cell)) for cell in cells) if cells else 0.0


def _columns_with_listed_labels(table: Table, free: list[str], listed: Sequence[str]) -> list[str]:
    """Returns the columns that may hold labels, when the user has listed those and may not have labelled any row."""
    plainly_named = [key for key in free if key in ("label", "labels") or key in table.class_names]
    if plainly_named or not free:
        return plainly_named
    wanted = {name.casefold() for name in listed}
    filled: Counter[str] = Counter()
    matching: Counter[str] = Counter()
    # The labelled rows may be anywhere, so a sample will not do.
    for row in table.rows():
        for key in free:
            cell = row.cells.get(key)
            if not is_empty(cell):
                filled[key] += 1
                parts = cell if isinstance(cell, list) else [cell, *re.split(r"[,;|]", as_text(cell))]
                matching[key] += any(as_text(part).strip().casefold() in wanted for part in parts)
    with_labels = [key for key in free if matching[key] > _SHARE_OF_LISTED_LABELS * filled[key]]
    if with_labels:
        return with_labels
    named_like_labels = [key for key in free if names.leaf(key) in names.LABELS]
    for key in named_like_labels:
        if filled[key]:
            logger.warning(
                f"{table.name}: the column {table.columns[key]!r} does not hold the names in {option('labels')}, so it "
                f"is not used. If it holds labels too, name it with {option('label_column')}."
            )
    return [key for key in named_like_labels if not filled[key]][:1]


def _choose_labels(table: Table, free: list[str], sample: Sample) -> tuple[str, ...]:
    """Returns the label columns, or none if nothing is left that could be one."""
    possible = [key for key in free if not names.is_id(key) or key.removesuffix("_id") in names.LABELS]
    possible = [key for key in possible if key in names.LABELS or other_than_prose(sample[key]) != "dates"]
    marks = [key for key in possible if all(as_mark(cell) is not None for cell in sample[key])]

    # A record may have a mark for each label, as spaCy's cats has.
    record_fields = [key for key in possible if "." in key and key.partition(".")[0] in names.LABELS]
    if "label" not in possible and len(record_fields) > 1 and set(record_fields) <= set(marks):
        return tuple(record_fields)

    # Among many columns of marks, one that is called "topic" or "class" is just one more label.
    one_of_many_marks = marks if len(marks) > 2 else []
    likeliest_first = [
        [key for key in possible if key in ("label", "labels")],
        # Prodigy writes the chosen labels under accept.
        [key for key in possible if key == "accept" and "answer" in possible],
        [key for key in possible if key in table.class_names],
        [key for key in possible if names.leaf(key) in ("label", "labels")],
        [key for key in possible if names.leaf(key) in names.LABELS and key not in one_of_many_marks],
    ]
    for candidates in likeliest_first:
        if len(candidates) > 1:
            raise _ambiguous(table, "label", candidates, "label_column")
        if candidates:
            return (candidates[0],)
    if len(possible) > 1 and marks != possible:
        raise _ambiguous(table, "label", possible, "label_column", _multi_label_advice(table, possible, marks))
    return tuple(possible)


def _multi_label_advice(table: Table, possible: list[str], marks: list[str]) -> str:
    """Returns advice to name several label columns, if some hold marks or are numbered alike, as tag1 and tag2 are."""
    several = marks
    if len(several) < 2:
        last_without_digits = re.sub(r"\d+", "", possible[-1])
        several = [key for key in possible if re.sub(r"\d+", "", key) == last_without_digits]
    if len(several) < 2:
        return ""
    headers = ",".join(table.columns[key] for key in several)
    return f" For multi-label, name several, as with {option('label_column', headers)}."


def _choose_id(free: list[str], text_files: list[str]) -> str | None:
    """Returns the column that is named like an id, or else the one that names the files of the texts, or else None."""
    named_like_id = [key for key in (*names.IDS, *free) if key in free and names.is_id(key)]
    return next(iter(named_like_id + text_files), None)
