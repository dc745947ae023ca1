import pytest

from graphpool.settings.recipe_files import packaged_recipes
from scripts import papers
from tests import tiny


@pytest.mark.parametrize(
    ("table", "count"),
    [("vispool-1", 90), ("hipool-2", 42), ("hipool-3", 7), ("hipool-4", 12), ("hipool-6", 36), ("hipool-lengths", 30)],
)
def test_every_cell_of_a_table_has_a_recipe(table, count):
    cells = list(papers.cells(table))
    assert len(cells) == count
    assert {cell.recipe for cell in cells} <= set(packaged_recipes())


@pytest.mark.slow
def test_mnli_is_scored_matched_and_mismatched_and_done_runs_are_skipped(encoder, tmp_path, capsys):
    rows = [
        {"premise": row["text"], "hypothesis": "blue", "label": i % 3} for i, row in enumerate(tiny.labelled_rows(9))
    ]
    for split, part in {"train": rows, "validation_matched": rows[:3], "validation_mismatched": rows[3:]}.items():
        tiny.write_jsonl(tmp_path / "glue-mnli" / f"{split}.jsonl", part)
    tiny.write_jsonl(tmp_path / "glue-mnli" / "test_matched.jsonl", [row | {"label": -1} for row in rows])
    command = [
        "vispool-1",
        "--data",
        str(tmp_path),
        "--output",
        str(tmp_path / "runs"),
        "--only",
        "*/albert/[bn]*/mnli",
    ]
    command += [f"--set=encoder={encoder}", "--set=max_length=20", "--set=max_steps=1"]

    papers.main(command)
    first = capsys.readouterr()
    assert first.err.count("Running") == 2
    assert all(" / " in line and "no data" not in line for line in first.out.splitlines()[2:])
    papers.main([*command, "--seeds=2"])
    second = capsys.readouterr()
    assert second.err.count("Running") == 2 and "±" in second.out


@pytest.mark.slow
def test_the_length_ablation_limits_what_hipool_reads(tmp_path, capsys):
    encoder = tiny.save_encoder(tmp_path / "encoder", max_position_embeddings=300)
    for split in ("train", "test"):
        tiny.write_jsonl(tmp_path / "ildc" / f"{split}.jsonl", tiny.labelled_rows(4, words=(700, 700)))
    command = ["hipool-lengths", "--data", str(tmp_path), "--output", str(tmp_path / "runs"), "--only", "*paper*ildc"]
    papers.main([*command, f"--set=encoder={encoder}", "--set=max_steps=1"])
    assert "ildc at 4096" in capsys.readouterr().out
    read = sorted(papers.read_json(path)["max_tokens"] for path in (tmp_path / "runs").rglob("*.json"))
    assert all(0 <= tokens - length < 148 for tokens, length in zip(read, papers.LENGTHS, strict=True))
