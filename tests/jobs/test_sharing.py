"""Three real processes each read their own files or row groups, and give what one process gives."""

import json
import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import pyarrow as pa
import pytest
from pyarrow import parquet

from graphpool import GraphpoolError, Predictor
from graphpool.jobs.journal import Journal, journal_folder
from graphpool.readers.pieces import pieces_of
from graphpool.readers.sources import open_source
from graphpool.readers.table import ReadOptions
from tests import tiny
from tests.jobs import sharing_worker
from tests.processes import ROOT, free_port, json_lines, run
from tests.readers.documents import pdf

PROCESSES = 3
STOPPED = ROOT / "tests" / "jobs" / "stopped_by_f76bac2"
# The long texts end their blocks by characters, and the others by their number.
ROWS = [{"id": n, "text": tiny.filler(1 + n % 7, n) + " " * 700 * (n % 400 < 3)} for n in range(1200)]
SHARDS = [ROWS[start : start + 100] for start in range(0, 1200, 100)]


def write_inputs(folder):
    for name in ("parquet", "jsonl", "csv", "bad", "pdfs"):
        (folder / name).mkdir()
    for number, rows in enumerate([*SHARDS[:5], [], *SHARDS[5:]]):
        schema = pa.schema({"id": pa.int64(), "text": pa.string()})
        parquet.write_table(pa.Table.from_pylist(rows, schema), folder / "parquet" / f"part-{number}.parquet")
    for number, rows in enumerate(SHARDS):
        # Only the last file has the field "late".
        nested = [row | {"meta": {"late" if number == 11 else "early": row["id"]}} for row in rows]
        tiny.write_jsonl(folder / "jsonl" / f"part-{number}.jsonl", nested)
    for number in range(2):
        text = "text\n" + ("blue river\n", "Le café est très célèbre à Noël\n")[number] * 70
        (folder / "csv" / f"part-{number}.csv").write_bytes(text.encode("cp1252"))
    for number in range(6):
        tiny.write_jsonl(folder / "bad" / f"part-{number}.jsonl", [{"text": ["a"] if number in (3, 5) else "a"}] * 250)
    for number in range(70):
        (folder / "pdfs" / f"{number}.pdf").write_bytes(b"%PDF-1.4" if number == 66 else pdf(tiny.filler(5, number)))
    parquet.write_table(pa.Table.from_pylist(ROWS[3:303]), folder / "groups.parquet", row_group_size=100)
    shutil.make_archive(folder / "packed", "zip", folder / "parquet")


def stop_at_block(predictor, source, output, last):
    append = Journal.append

    def stopping(journal, number, entries):
        if number == last:
            raise KeyboardInterrupt
        append(journal, number, entries)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "append", stopping)
        predictor.predict(source, output=output)


def launch(folder):
    """Starts the processes with the variables that a launcher sets."""
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "ACCELERATE_USE_CPU": "true"}
    group |= {"WORLD_SIZE": str(PROCESSES), "LOCAL_WORLD_SIZE": str(PROCESSES)}

    def start(rank):
        run([sys.executable, sharing_worker.__file__, folder], env=group | {"RANK": str(rank), "LOCAL_RANK": str(rank)})
        return json.loads((folder / f"answers-{rank}.json").read_text())

    with ThreadPoolExecutor(PROCESSES) as pool:
        return list(pool.map(start, range(PROCESSES)))


FILES = {
    "parquet": {},
    "jsonl": {"keep_columns": "meta.late"},
    "csv": {"quotes": "double"},
    "pdfs": {},
    "groups.parquet": {},
    "packed.zip": {},
}


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """Returns the folder, and what one process and each of the three gave for each call, by its name."""
    folder = tmp_path_factory.mktemp("sharing")
    write_inputs(folder)
    tiny.save_checkpoint(folder / "model", "hipool blend")
    predictor = Predictor.from_pretrained(folder / "model", device="cpu")

    def calls(outputs):
        def to_file(name, source, **options):
            return "predict", str(folder / source), {"output": str(folder / outputs / f"{name}.jsonl"), **options}

        return {name: to_file(name, name, **options) for name, options in FILES.items()} | {
            "resumed": to_file("resumed", "parquet", resume=True),
            "records": ("predict", str(folder / "parquet"), {}),
            "logits": ("logits", str(folder / "pdfs"), {"skip_unreadable": True}),
            "bad": ("predict", str(folder / "bad"), {}),
        }

    with pytest.MonkeyPatch.context() as patch:
        sharing_worker.use_small_sizes(patch.setattr)
        stop_at_block(predictor, folder / "parquet", folder / "three" / "resumed.jsonl", 7)
        alone = {name: sharing_worker.run_call(predictor, *call) for name, call in calls("one").items()}
    (folder / "calls.json").write_text(json.dumps(calls("three")))
    return folder, alone, launch(folder)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*FILES, "resumed"])
def test_the_file_has_the_same_bytes(name, launched):
    folder, alone, answers = launched
    assert answers[0][name]["result"] == alone[name]["result"] == []
    assert (folder / "three" / f"{name}.jsonl").read_bytes() == (folder / "one" / f"{name}.jsonl").read_bytes()
    assert answers[0][name]["warnings"] == alone[name]["warnings"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["records", "logits", "bad"])
def test_every_process_gets_the_same_results_or_the_first_error(name, launched):
    _, alone, answers = launched
    assert [own[name]["result"] for own in answers] == [alone[name]["result"]] * PROCESSES
    assert "part-3.jsonl, row 1:" in alone["bad"]["result"]


@pytest.mark.slow
def test_the_first_process_warns_of_what_another_found(launched):
    _, _, (first, *_) = launched
    assert "part-1.csv: not UTF-8" in first["csv"]["warnings"][0]


@pytest.mark.slow
def test_each_process_reads_its_own_share(launched):
    _, _, answers = launched
    assert Counter(chain(*(own["pdfs"]["extracted"] for own in answers))) == {f"{n}.pdf": 1 for n in range(70)}
    for name in ("parquet", "jsonl"):
        # Every process samples the first two files, and a block may reach into a neighbour's share.
        readers = Counter(chain(*(set(own[name]["files"]) for own in answers)))
        assert sum(count == 1 for count in readers.values()) >= 8
    assert [[2] in own["groups.parquet"]["groups"] for own in answers] == [False, False, True]


@pytest.mark.slow
def test_a_job_that_one_process_began_is_shared_from_where_it_stopped(launched):
    _, _, answers = launched
    whole, resumed = ([own[name]["blocks"] for own in answers] for name in ("parquet", "resumed"))
    assert all(resumed) and list(chain(*resumed)) == list(chain(*whole))[7:]


def test_rows_keep_their_numbers_across_row_groups(tmp_path):
    path = tmp_path / "d.parquet"
    parquet.write_table(pa.table({"text": [str(number) for number in range(1, 9001)]}), path, row_group_size=1500)
    table = open_source(path, ReadOptions(), allow_prose=False)["train"]
    assert [next(piece()).number for piece in pieces_of(table)] == [1, 4501]
    found = [(row.place, row.number, row.cells["text"]) for row in table.rows()]
    assert found == [(f"{path}, row {number}", number, str(number)) for number in range(1, 9001)]


def test_shards_that_release_f76bac2_stopped_on_resume(tmp_path, caplog):
    """The release's digest of these shards is that of texts.jsonl, as it numbered their rows throughout."""
    rows = json_lines((STOPPED / "texts.jsonl").read_text())
    shards = [tmp_path / "part-0.jsonl", tmp_path / "part-1.jsonl"]
    tiny.write_jsonl(shards[0], rows[:3])
    tiny.write_jsonl(shards[1], rows[3:])
    output = tmp_path / "out.jsonl"
    shutil.copytree(STOPPED / "embed", journal_folder(output))
    predictor = Predictor.from_pretrained(ROOT / "tests/released/f76bac2/hipool-blend", device="cpu")
    with pytest.raises(GraphpoolError, match="had another input"):
        predictor.embed(shards[::-1], output=output, keep_columns="shelf", resume=True)
    with caplog.at_level("INFO", "graphpool"):
        predictor.embed(shards, output=output, keep_columns="shelf", resume=True)
    assert "Resuming after 4 finished texts" in caplog.text
    expected = json_lines((STOPPED / "embed-whole.jsonl").read_text())
    for record, released in zip(json_lines(output.read_text()), expected, strict=True):
        assert record == {name: pytest.approx(value, abs=1e-4) for name, value in released.items()}
