"""A new format is one file and one line in the registry."""

import importlib
import io

import pytest

from graphpool import GraphpoolError, load_data
from graphpool.readers import formats
from graphpool.readers.formats.base import ArchiveEntry, ArchiveFormat, RefusedFormat, TableFormat
from graphpool.readers.grid import Record, grid_table
from tests.readers.documents import write
from tests.readers.test_forms import read

MIRROR_FORMAT = """
import sys, time
from graphpool.readers.formats.base import DocumentFormat, Extraction

class Mirror(DocumentFormat):
    name = "mirror"
    extensions = (".mirror",)

    def extract(self, path, encoding):
        if path.stem == "stalls":
            time.sleep(600)
        if path.stem == "crashes":
            sys.exit(1)
        if path.stem == "swells":
            return Extraction(str(len(bytes(3 << 30))))
        if path.stem == "modules":
            return Extraction(" ".join(sys.modules))
        return Extraction(path.read_text()[::-1], notes=["was read backwards"])
"""


class Arrows(TableFormat):
    name = "arrows"
    extensions = (".arrows",)
    signatures = (b"ARROWS\n",)

    def read(self, raw, reading):
        records = [Record(number, line.strip().split(" -> ")) for number, line in enumerate(raw.lines(), start=1)]
        return grid_table(raw.name, lambda: iter(records[1:]), reading.options)


class Bundle(ArchiveFormat):
    name = "bundle"
    signatures = (b"BUNDLE\n",)

    def entries(self, stream, name, stored_bytes):
        for line in stream.read().splitlines()[1:]:
            path, content = line.split(b" ", 1)
            yield ArchiveEntry(path.decode(), len(content), io.BytesIO(content))


@pytest.fixture
def register(monkeypatch):
    return lambda file_format: monkeypatch.setattr(formats, "FORMATS", [file_format, *formats.FORMATS])


@pytest.fixture
def mirror_format(register, tmp_path_factory, monkeypatch):
    folder = write(tmp_path_factory.mktemp("format"), {"mirror_format.py": MIRROR_FORMAT})
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    register(importlib.import_module("mirror_format").Mirror())


def test_a_new_table_format_is_known_by_its_signature_and_in_a_folder(register, tmp_path):
    register(Arrows())
    table = "ARROWS\ntext -> label\none -> a\ntwo -> b\n"
    write(tmp_path, {"misnamed.csv": table, "splits/train.arrows": table, "splits/test.arrows": table})
    assert read(tmp_path / "misnamed.csv") == read(tmp_path / "splits", "test") == [("one", "a"), ("two", "b")]


def test_a_new_document_format_is_read_in_a_worker(mirror_format, tmp_path, caplog):
    assert read(write(tmp_path, {"a/1.mirror": "eno", "b/2.txt": "two"})) == [("one", "a"), ("two", "b")]
    assert "1.mirror was read backwards." in caplog.text


def test_a_new_archive_format_is_read_as_a_folder(register, tmp_path):
    register(Bundle())
    write(tmp_path, {"packed": "BUNDLE\na/1.txt one\nb/2.txt two"})
    assert read(tmp_path / "packed") == [("one", "a"), ("two", "b")]


def test_a_new_refused_format_gives_its_advice(register, tmp_path):
    register(RefusedFormat("a recording", "Transcribe it first.", signatures=(b"OggS",)))
    with pytest.raises(GraphpoolError, match=r"call\.txt is a recording\. Transcribe it first\."):
        load_data(write(tmp_path, {"call.txt": "OggS"}) / "call.txt")


def test_a_worker_does_not_import_the_heavy_libraries(mirror_format, tmp_path):
    modules = load_data(write(tmp_path, {"modules.mirror": ""}))["train"]["text"][0].split()
    assert "mirror_format" in modules
    assert not {"torch", "transformers", "pyarrow"} & set(modules)


@pytest.mark.parametrize("fault", ["stalls", "crashes", "swells"])
def test_a_reader_past_a_limit_loses_only_its_own_file(fault, mirror_format, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("graphpool.readers.worker.MOST_SECONDS", 3)
    write(tmp_path, {f"a/{fault}.mirror": "", "a/z.mirror": "eno", "b/z.mirror": "owt"})
    assert read(tmp_path, skip_unreadable=True) == [("one", "a"), ("two", "b")]
    assert f"{fault}.mirror is damaged or too large: its reader crashed, or took over 3 seconds or" in caplog.text
