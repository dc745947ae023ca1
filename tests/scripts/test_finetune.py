import pytest
from transformers import pipeline

from tests import tiny
from tests.processes import ROOT, WITHOUT_GRAPHPOOL, cli, run_python


@pytest.mark.slow
def test_the_stock_script_trains_five_labels_on_an_init_checkpoint(kind, encoder, tmp_path):
    cli("init", encoder, "--model", kind, "-o", tmp_path / "start", *["--set=chunk_length=12"] * (kind == "hipool"))
    rows = [{"text": tiny.filler(5 * index), "label": "abcde"[index % 5]} for index in range(20)]
    script = WITHOUT_GRAPHPOOL + (ROOT / "scripts" / "finetune.py").read_text()
    arguments = [tmp_path / "start", tiny.write_jsonl(tmp_path / "data.jsonl", rows), tmp_path / "tuned"]
    run_python(script, *arguments, cwd=tmp_path, env={"HF_HOME": str(tmp_path / "home"), "HF_HUB_OFFLINE": "1"})
    (scores,) = pipeline("text-classification", model=str(tmp_path / "tuned"), top_k=None)(["blue river"])
    assert sorted(entry["label"] for entry in scores) == list("abcde")
