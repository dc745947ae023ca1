"""Documents, alone, in folders, named by a sheet and packed in archives."""

import gzip
import io
import json
import shutil
import tarfile
import tempfile
import zipfile

import pandas as pd
import pytest

import graphpool
from graphpool import GraphpoolError, load_data
from graphpool.readers import raw_file
from tests.processes import cli_result, json_lines
from tests.readers.documents import WRITERS, mail, page, pdf, word, write
from tests.readers.test_forms import read
from tests.tiny import read_workbook

TEXT = "Café prices were fair"
MIXED = {f"{'ab'[n % 2]}/{n}.{kind.upper()}": writer(f"{TEXT} {n}") for n, (kind, writer) in enumerate(WRITERS.items())}
ROWS = sorted((f"{TEXT} {n}", "ab"[n % 2]) for n in range(len(WRITERS)))
UNREADABLE = {
    "a/scan.pdf": (pdf(None), "has no text, as in a scan"),
    "a/locked.pdf": (pdf(TEXT, password="x"), "is encrypted"),
    "a/cut.pdf": (pdf(TEXT)[:200], "is damaged"),
    "b/cut.docx": (word(TEXT)[:900], "is damaged"),
    "b/locked.docx": (b"\xd0\xcf\x11\xe0" + bytes(600), "is an old or encrypted Office file"),
    "b/photo.png": (b"\x89PNG" + bytes(50), "is a picture"),
}


def text_of(path):
    return load_data(path)["train"]["text"][0]


def test_a_folder_may_mix_every_kind(tmp_path):
    assert sorted(read(write(tmp_path, MIXED))) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("pages.pdf", pdf("one", "two"), "one two"),
        ("misnamed.txt", pdf(TEXT), TEXT),
        ("packed.pdf.gz", gzip.compress(pdf(TEXT)), TEXT),
        ("table.docx", word("Costs", [("a & b", "1"), ("c", "2")]), "Costs a & b 1 c 2"),
        ("old.htm", '<meta charset="koi8-r"><p>Привет <b>мир</b>'.encode("koi8-r"), "Привет мир"),
        ("wide.html", page(TEXT).decode().encode("utf-16"), TEXT),
        ("both.eml", mail("Grüße", TEXT, "<p>again</p>", charset="latin-1", cte="base64"), "Grüße again"),
        ("rich.eml", mail("Hi", page("a &amp; b").decode(), subtype="html", cte="quoted-printable"), "Hi a & b"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_text_of_a_document(name, content, expected, tmp_path):
    assert text_of(write(tmp_path, {name: content}) / name).split() == expected.split()


def test_a_scanned_page_among_others_is_reported(tmp_path, caplog):
    assert text_of(write(tmp_path, {"d.pdf": pdf("one", None)}) / "d.pdf") == "one"
    assert "1 page(s) with a picture and no text" in caplog.text


def test_all_unreadable_documents_are_named_at_once_and_one_option_skips_them(tmp_path):
    write(tmp_path, MIXED | {name: content for name, (content, _) in UNREADABLE.items()})
    with pytest.raises(GraphpoolError, match="skip_unreadable=True") as refusal:
        load_data(tmp_path)
    assert all(f"{name} {cause}" in str(refusal.value) for name, (_, cause) in UNREADABLE.items())
    assert sorted(read(tmp_path, skip_unreadable=True)) == ROWS


def test_predict_goes_on_past_an_unreadable_document(trained, tmp_path):
    write(tmp_path, {"1.pdf": pdf("awful"), "2.pdf": pdf(None), "3.docx": word("superb")})
    result = cli_result("predict", trained, tmp_path)
    first, second, third = json_lines(result.stdout)
    assert result.exit_code == 3 and (first["label"], third["label"]) == ("bad", "good") and "error" not in first
    assert list(second) == ["id", "row", "error"] and "scan" in second["error"]
    table = pd.read_csv(io.StringIO(cli_result("predict", trained, tmp_path, "--format=csv").stdout))
    assert list(table["error"].notna()) == list(table["label"].isna()) == [False, True, False]


def test_a_note_stands_in_its_own_row_of_every_kind_of_output(trained, tmp_path):
    folder = write(tmp_path / "in", {"1.pdf": pdf("awful"), "2.pdf": pdf("superb", None)})
    predictor = graphpool.Predictor.from_pretrained(trained)
    first, second = predictor.predict(folder)
    (note,) = second["notes"]
    assert "notes" not in first and "2.pdf has 1 page(s) with a picture" in note and second["label"] == "good"
    for name, reader in (("out.csv", pd.read_csv), ("out.xlsx", read_workbook), ("out.parquet", pd.read_parquet)):
        predictor.predict(folder, output=tmp_path / name)
        assert ["".join(cell) for cell in reader(tmp_path / name)["notes"].fillna("")] == ["", note]


@pytest.mark.parametrize("column", ["text", "id", "shop"])
def test_a_row_with_half_an_emoji_gets_an_error_and_the_others_their_scores(column, trained, tmp_path):
    whole = {"id": "a", "text": "superb 🎉", "shop": "b"}
    write(tmp_path, {"d.jsonl": "\n".join(map(json.dumps, [whole, whole | {column: "cut \ud83c"}, whole]))})
    result = cli_result("predict", trained, tmp_path / "d.jsonl", "--keep-columns=shop")
    first, second, third = json_lines(result.stdout)
    assert (
        result.exit_code == 3 and first["scores"] == pytest.approx(third["scores"], abs=1e-6) and "scores" not in second
    )
    assert "row 2: character 5" in second["error"] and "half of a Unicode pair" in second["error"]


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path, {"pypdfium2.py": "raise ImportError", "d.pdf": pdf("x")})))
    with pytest.raises(GraphpoolError, match=r"extra, documents.*pip install"):
        load_data(tmp_path / "d.pdf")


def sheet(names, header="file,label"):
    return header + "".join(f"\n{name},{'ab'[n % 2]}" for n, name in enumerate(names))


@pytest.mark.parametrize("spell", [str, str.lower, lambda name: name.replace("/", "\\"), "./{} ".format])
@pytest.mark.parametrize("header", ["file,label", "text,label", "Dokument,Klasse"])
def test_a_sheet_names_its_documents(spell, header, tmp_path):
    names = [f"docs/{n}.{kind.upper()}" for n, kind in enumerate(("txt", "md", "txt"))]
    write(tmp_path, {name: f"text {n}" for n, name in enumerate(names)} | {"s.csv": sheet(map(spell, names), header)})
    for source in (tmp_path / "s.csv", tmp_path):
        assert read(source) == [("text 0", "a"), ("text 1", "b"), ("text 2", "a")]
    assert load_data(tmp_path)["train"]["id"][:] == list(map(spell, names))


def test_a_missing_file_is_named_with_its_row_and_names_are_never_the_text(tmp_path):
    write(tmp_path, {"s.csv": sheet(["1.txt", "2.txt", "3.txt"])})
    with pytest.raises(GraphpoolError, match=r"row 2 names the file '1\.txt', but none"):
        load_data(tmp_path / "s.csv", text_column="file")
    write(tmp_path, {"1.txt": "one", "2.txt": "two"})
    with pytest.raises(GraphpoolError, match=r"row 4: there is no file '3\.txt'"):
        load_data(tmp_path / "s.csv")
    frame = pd.read_csv(tmp_path / "s.csv")[:2]
    with pytest.raises(GraphpoolError, match="files_folder="):
        load_data(frame)
    assert read(frame, files_folder=tmp_path) == [("one", "a"), ("two", "b")]


@pytest.mark.parametrize("way", ["../other/2.txt", "{}/other/2.txt", "link.txt"])
def test_a_cell_stays_inside_the_sheets_folder_unless_another_is_named(way, tmp_path):
    write(tmp_path, {"own/s.csv": sheet(["1.txt", way.format(tmp_path)]), "own/1.txt": "one", "other/2.txt": "two"})
    (tmp_path / "own" / "link.txt").symlink_to(tmp_path / "other" / "2.txt")
    with pytest.raises(GraphpoolError, match=r"row 3 names .* outside .*files_folder="):
        load_data(tmp_path / "own" / "s.csv", skip_unreadable=True)
    assert read(tmp_path / "own" / "s.csv", files_folder=tmp_path / "other") == [("one", "a"), ("two", "b")]


def test_a_model_trained_from_a_sheet_reads_texts_and_documents_alike(encoder, tmp_path):
    texts = {f"{n}.txt": ["awful stone", "superb river"][n % 2] + " blue" * n for n in range(8)}
    predictor = graphpool.train(write(tmp_path, texts | {"s.csv": sheet(texts)}) / "s.csv", encoder=encoder)
    records = predictor.predict(tmp_path / "s.csv")
    assert [one["id"] for one in records] == list(texts)
    for source in (list(texts.values()), [tmp_path / name for name in texts]):
        assert [one["scores"] for one in predictor.predict(source)] == [one["scores"] for one in records]


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_reads_as_its_folder_and_leaves_nothing(form, tmp_path, monkeypatch):
    files = {"a/é.txt": "one", "b/2.md": "two", "b/._2.md": b"\0\5"}
    archive = shutil.make_archive(tmp_path / "packed", form, write(tmp_path / "top" / "inner", files).parent)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    assert load_data(archive)["train"].to_dict() == {
        "text": ["one", "two"],
        "id": ["a/é.txt", "b/2.md"],
        "label": [0, 1],
    }
    assert not list((tmp_path / "scratch").glob("graphpool-*"))


@pytest.mark.parametrize("name", ["../out.txt", "a/../../out.txt", "{}/out.txt", "..\\out.txt", "link"])
def test_an_archive_cannot_write_outside_its_folder(name, tmp_path):
    entry = tarfile.TarInfo(name.format(tmp_path))
    entry.type, entry.linkname = (tarfile.SYMTYPE, str(tmp_path)) if name == "link" else (tarfile.REGTYPE, "")
    with tarfile.open(tmp_path / "d.tar", "w") as archive:
        archive.addfile(entry, io.BytesIO())
    with pytest.raises(GraphpoolError, match="is a link or leads outside"):
        load_data(tmp_path / "d.tar")
    assert not (tmp_path / "out.txt").exists()


def test_an_archive_over_the_limit_or_cut_short(tmp_path, monkeypatch):
    monkeypatch.setattr(raw_file, "MAX_DECOMPRESSED_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "d.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/1.txt", "x" * (2 << 20))
    with pytest.raises(GraphpoolError, match="unpacks to more than 1 MiB"):
        load_data(tmp_path / "d.zip")
    whole = shutil.make_archive(tmp_path / "d", "tar", write(tmp_path / "in", {"a/1.txt": "one", "b/2.txt": "two"}))
    with tarfile.open(whole) as archive:
        last = archive.getmembers()[-1].offset
    write(tmp_path, {"cut.tar": (tmp_path / "d.tar").read_bytes()[:last]})
    with pytest.raises(GraphpoolError, match="damaged archive"):
        load_data(tmp_path / "cut.tar")
