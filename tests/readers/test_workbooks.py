"""Workbooks of every kind give the cells that a spreadsheet program shows."""

import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from graphpool import GraphpoolError, load_data
from graphpool.writers.records import write_records
from tests.readers.documents import write
from tests.readers.test_forms import read

OFFICE = Path(__file__).parent / "office"
TICKETS = [
    ("Café “Żółć” was late", "delivery"),
    ("Two\nlines", "delivery"),
    ("Счёт неверен", "billing"),
    ("2024", "007"),
]


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_workbook_that_libreoffice_wrote(kind, caplog):
    assert read(OFFICE / f"tickets.{kind}") == TICKETS
    assert "chooses among 'Tickets', 'Older', 'Faulty'" in caplog.text
    assert read(OFFICE / f"tickets.{kind}", subset="older") == [("one", "a"), ("two", "0")]


@pytest.mark.parametrize("kind", ["xlsx", "ods"])
def test_a_cell_with_an_error_is_reported(kind, caplog):
    assert read(OFFICE / f"tickets.{kind}", subset="Faulty")[1] == ("#DIV/0!", "b")
    assert "row 3 holds the spreadsheet error #DIV/0!" in caplog.text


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


def with_sheets(path, tables):
    """Writes the sample .ods file with other sheets."""
    with zipfile.ZipFile(OFFICE / "tickets.ods") as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            if name == "content.xml":
                start = content.partition(b"<table:table ")[0]
                content = start + f"{tables}</office:spreadsheet></office:body></office:document-content>".encode()
            copy.writestr(name, content)
    return path


def repeated(rows, columns, name="a"):
    cell = f'<table:table-cell table:number-columns-repeated="{columns}" office:value-type="float" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'
    return f'<table:table table:name="{name}">{row}</table:table>'


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("".join(repeated(1, 1, number) for number in range(1001)), "over 1,000 sheets"),
        (repeated(1_000_000, 16_000), "damaged"),
    ],
    ids=["sheets", "cells"],
)
def test_the_limits_hold_for_ods(tables, message, tmp_path):
    with pytest.raises(GraphpoolError, match=message):
        load_data(with_sheets(tmp_path / "d.ods", tables))


def test_an_export_that_is_only_named_as_a_workbook(tmp_path):
    write(tmp_path, {"tabs.xls": "text\tlabel\none\ta\ntwo\tb\n", "page.xls": "<table><tr><td>text</td></tr></table>"})
    assert read(tmp_path / "tabs.xls") == [("one", "a"), ("two", "b")]
    with pytest.raises(GraphpoolError, match=r"is a web page .* save it as \.xlsx"):
        load_data(tmp_path / "page.xls")
