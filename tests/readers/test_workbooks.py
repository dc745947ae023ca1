"""Workbooks of every kind give the cells that a spreadsheet program shows."""

import pytest
import xlsxwriter

from graphpool import GraphpoolError, load_data
from graphpool.writers.records import write_records
from tests.readers.test_forms import read


def with_formulas(path, values):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["text", "label", "unused"])
        for row, (text, value) in enumerate(zip(["one", "two"], values, strict=True), start=1):
            sheet.write(row, 0, text)
            sheet.write_formula(row, 1, "=ROW()-2", None, *value)
            sheet.write_formula(row, 2, "=NOW()")
    return path


def test_a_formula_that_was_never_calculated_stops_only_where_it_is_used(tmp_path):
    with pytest.raises(GraphpoolError, match="row 2: the column 'label' holds formulas that have no saved values"):
        load_data(with_formulas(tmp_path / "d.xlsx", [(), ()]))
    assert read(with_formulas(tmp_path / "d.xlsx", [(0,), (1,)])) == [("one", "0"), ("two", "1")]


@pytest.mark.parametrize("writer", ["ours", "shared strings", "inline strings"])
def test_escapes_are_undone_once(writer, tmp_path):
    rows = [("line\x0bbreak \x01", "a"), ("the file_x000B_name, _x005F_ and x005F_", "b")]
    path = tmp_path / "d.xlsx"
    if writer == "ours":
        write_records([{"text": text, "label": label} for text, label in rows], path, "xlsx")
    else:
        with xlsxwriter.Workbook(path, {"constant_memory": writer == "inline strings"}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([("text", "label"), *rows]):
                sheet.write_row(number, 0, row)
    assert read(path) == rows
