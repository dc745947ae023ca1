"""Which rows `suggest` picks, and the table that it writes."""

import csv
import datetime
import json
import logging

import openpyxl
import pandas as pd
import pytest
import torch
from openpyxl.comments import Comment
from openpyxl.styles import Font
from torch.nn import functional as F

import graphpool
from graphpool import GraphpoolError
from graphpool.labelling import covering, kept_encoder
from tests import tiny
from tests.blending.test_few_labels import cued
from tests.processes import cli

ROWS = cued(36)
TRUTH = {row["text"]: row["label"] for row in ROWS}


@pytest.fixture
def suggest(encoder, caplog):
    caplog.set_level(logging.INFO, "graphpool")
    return lambda data, **options: graphpool.suggest(
        data, encoder=encoder, **{"recipe": "fast", "model": "vispool"} | options
    )


def partly(labelled):
    return [row if number < labelled else row | {"label": None} for number, row in enumerate(ROWS)]


def test_each_choice_adds_the_most_cover_as_a_plain_loop_finds_it():
    units, labelled = F.normalize(torch.randn(40, 8), dim=1).split([34, 6])
    weights = torch.rand(34)

    def total(known):
        return float(weights @ ((units @ known.T - 1) / covering._REACH).exp().amax(dim=1))

    expected = []
    for _ in range(6):
        expected.append(max(range(34), key=lambda row: total(torch.cat([labelled, units[[*expected, row]]]))))
    assert covering.cover(units, labelled, weights, 6, wanted=[]) == expected


def test_labels_without_an_example_come_first(suggest):
    rows = [row if row["label"] == "bad" and number < 9 else row | {"label": None} for number, row in enumerate(ROWS)]
    first, second, *_ = records = suggest(pd.DataFrame(rows), labels=tiny.CUES, count=5, recipe="blend")
    assert {ROWS[first["row"]]["label"], ROWS[second["row"]]["label"]} == {"good", "plain"}
    assert len({record["row"] for record in records}) == 5
    assert all(rows[one["row"]] == {"text": one["text"], "label": None} and 0 < one["score"] <= 1 for one in records)


def test_no_two_rows_are_near_copies_and_none_is_one_of_a_labelled_row(suggest, caplog):
    long = [f"{tiny.filler(40, seed)} {tiny.CUES[label]}" for seed, label in enumerate([*tiny.CUES] * 3)]
    rows = [{"text": text, "label": label} for text, label in zip(long, tiny.CUES, strict=False)]
    rows += [{"text": f"{text} {footer}", "label": None} for text in long for footer in ("", "blue", "seven")]
    found = sorted((record["row"] - 3) // 3 for record in suggest(rows, count=20))
    assert found == [3, 4, 5, 6, 7, 8] and "Only 6 distinct row(s)" in caplog.text


def test_rounds_on_a_workbook_keep_every_cell(encoder, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Export of March"])
    sheet.append(["Ref", "Text", "When", "Length", "Team"])
    for number, row in enumerate(ROWS, start=3):
        when = datetime.datetime(2024, 3, 1, number % 24)
        sheet.append([f"00{number}", row["text"], when, f"=LEN(B{number})+$A$1+Notes!A{number}", None])
        sheet.cell(number, 1).font = Font(size=number)
        sheet.cell(number, 1).hyperlink = f"https://example.org/{number}"
        sheet.cell(number, 2).comment = Comment(str(number), "")
    book.create_sheet("Notes").append(["Keep this"])
    path = tmp_path / "sheet.xlsx"
    book.save(path)
    (tmp_path / "labels.csv").write_text("label,description\n" + "".join(f"{k},{v}\n" for k, v in tiny.CUES.items()))
    options = [
        "--labels",
        tmp_path / "labels.csv",
        "--label-column=Team",
        "--encoder",
        encoder,
        "--recipe=fast",
        "--model=vispool",
    ]

    offered = []
    for round_number in range(3):
        said = cli("suggest", path, "--count=4", "--output", path, "--overwrite", *options).stderr
        assert ("The last 3 label(s) changed" in said) == bool(round_number)
        book = openpyxl.load_workbook(path)
        title, header, *rows = book.active.iter_rows()
        assert title[0].value == "Export of March" and book["Notes"]["A1"].value == "Keep this"
        assert [cell.value for cell in header] == [
            "Ref",
            "Text",
            "When",
            "Length",
            "Team",
            "suggested",
            "suggested_score",
        ]
        assert sorted(int(row[0].value) for row in rows) == list(range(3, 39))
        for reference, text, when, length, *_ in rows:
            number = int(reference.value)
            assert (reference.value, reference.font.size, text.comment.text) == (f"00{number}", number, str(number))
            assert (text.value, when.value.hour) == (ROWS[number - 3]["text"], number % 24)
            assert length.value == f"=LEN(B{length.row})+$A$1+Notes!A{number}"
            assert reference.hyperlink.target.endswith(f"/{number}")
        assert sum(row[4].value is not None for row in rows) == 3 * round_number
        assert all(row[4].value is None and row[5].value in tiny.CUES for row in rows[:4])
        offered += [row[0].value for row in rows[:4]]
        # One of the four is skipped.
        for row in rows[:3]:
            row[4].value = TRUTH[row[1].value]
        book.save(path)
    assert len(set(offered)) == 12

    said = cli("train", path, "--output", tmp_path / "model", *options).stderr
    assert "27 of 36 rows have no label" in said


def test_a_csv_file_keeps_its_delimiter_and_its_very_cells(suggest, tmp_path):
    rows = [[f"0{number}", row["text"], "=1+1", row["label"] or ""] for number, row in enumerate(partly(6))]
    with (tmp_path / "sheet.csv").open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["", "text", "Größe", "label"], *rows])
    records = suggest(tmp_path / "sheet.csv", count=3, output=tmp_path / "next.csv", encoding="cp1252")
    with (tmp_path / "next.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *written = csv.reader(file, delimiter=";")
    assert header == ["", "text", "Größe", "label", "suggested", "suggested_score"]
    first = [rows[record["row"] - 2] for record in records]
    assert [row[:4] for row in written] == first + [row for row in rows if row not in first]
    assert [row[4] for row in written] == [record["suggested"] for record in records] + [""] * 33


def test_a_folder_without_any_label_becomes_a_sheet_that_names_its_files(suggest, tmp_path):
    (tmp_path / "mail").mkdir()
    for number, row in enumerate(ROWS[:9]):
        (tmp_path / "mail" / f"{number}.txt").write_text(row["text"])
    records = suggest(tmp_path / "mail", count=3, output=tmp_path / "next.xlsx")
    table = tiny.read_workbook(tmp_path / "next.xlsx")
    assert list(table) == ["file", "label", "suggested", "suggested_score"] and len(table) == 9
    assert list(table["file"][:3]) == [f"mail/{record['id']}" for record in records]
    assert [record["suggested"] for record in records] == [None] * 3

    book = openpyxl.load_workbook(tmp_path / "next.xlsx")
    book.active["B2"], book.active["B3"] = "one", "other"
    book.save(tmp_path / "next.xlsx")
    again = suggest(tmp_path / "next.xlsx", count=3)
    assert not {record["id"] for record in again} & set(table["file"][:3]) and again[0]["suggested"] in ("one", "other")


def test_further_texts_become_new_rows(suggest, tmp_path):
    further = [row["text"] for row in ROWS[6:]]
    records = suggest(ROWS[:6], unlabelled=further, count=2, output=tmp_path / "next.jsonl")
    written = [json.loads(line) for line in (tmp_path / "next.jsonl").read_text().splitlines()]
    assert [row["text"] for row in written[:2]] == [further[record["row"]] for record in records]
    assert [row["label"] for row in written] == [None, None, *(row["label"] for row in ROWS[:6])]
    assert records[0]["split"] == "unlabelled"


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet", "xlsx"])
def test_a_frame_with_numbered_labels_and_odd_columns_is_read_back(suggest, encoder, extension, tmp_path):
    frame = pd.DataFrame(partly(9)).assign(when=pd.Timestamp("2024-01-02"), scores=3, evidence=[["a"]] * 36)
    frame["label"] = frame["label"].map({"bad": 0, "good": 1, "plain": 2})
    suggest(frame, output=tmp_path / f"next.{extension}")
    summary = graphpool.train(tmp_path / f"next.{extension}", encoder=encoder, dry_run=True)
    assert (summary["labels"], summary["rows"]["unlabelled"]) == ({"0": 3, "1": 3, "2": 3}, 27)


def test_a_further_round_keeps_the_encoder_until_that_is_saved_again(tmp_path, encoded, monkeypatch):
    loads, load = [], kept_encoder.FrozenEncoder
    monkeypatch.setattr(kept_encoder, "FrozenEncoder", lambda *given: loads.append(1) or load(*given))
    encoder = tiny.save_encoder(tmp_path)
    graphpool.suggest(partly(6), encoder=encoder)
    count = len(encoded)
    kept = graphpool.suggest(partly(9)[::-1], encoder=encoder)
    assert (len(loads), len(encoded)) == (1, count)
    tiny.save_encoder(tmp_path)
    assert graphpool.suggest(partly(9)[::-1], encoder=encoder) == kept and len(loads) == 2


def test_a_regression_gets_numbers(suggest, caplog):
    value = {"bad": 100.5, "plain": 200.5, "good": 300.5}
    records = suggest([row | {"label": value.get(row["label"])} for row in partly(18)], count=6)
    errors = [abs(one["suggested"] - value[TRUTH[one["text"]]]) for one in records]
    # Guessing the mean would be off by 67.
    assert sum(errors) / 6 < 45
    assert "6 of the labels, drawn at random, moved the other guesses" in caplog.text


def test_labels_that_change_no_guess_are_said_to_help_little(suggest, caplog):
    suggest([row | {"text": row["text"] + f" {row['text'].split()[-1]}" * 6} for row in partly(24)], count=3)
    assert (
        "changed 0.0% of the other guesses, and 3 of them had been guessed right. So they helped little" in caplog.text
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {}, "Every row .* has a label"),
        (partly(6), {"problem_type": "multi-label"}, "single-label data and regressions"),
        (partly(6), {"count": 0}, "at least 1"),
        (partly(6), {"count": 5000}, "at most 2,000"),
        ([row | {"suggested": "mine"} for row in partly(6)], {"output": "next.csv"}, "Rename it"),
    ],
)
def test_refusals(suggest, rows, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GraphpoolError, match=message):
        suggest(rows, **options)
