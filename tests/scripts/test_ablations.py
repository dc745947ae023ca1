import json

import pytest
import torch

from graphpool.runtime.storage import write_json
from scripts import ablations, tables
from tests import tiny

STUDY = """
[cues]
datasets = ["first", "second"]
settings = {{ model = "vispool", encoder = "{encoder}", num_train_epochs = 1 }}
variants = {{ plain = {{ model = "plain" }}, identity = {{ control_graph = "identity", graph_hidden_size = {size} }} }}
"""


@pytest.mark.slow
def test_only_new_runs_are_made_and_the_table_follows(encoder, tmp_path, capsys, monkeypatch):
    for name in ("first", "second"):
        tiny.write_jsonl(tmp_path / name / "train.jsonl", tiny.labelled_rows(20))

    def run(size, seeds):
        (tmp_path / "studies.toml").write_text(STUDY.format(encoder=encoder, size=size))
        places = [f"--studies={tmp_path / 'studies.toml'}", f"--output={tmp_path / 'results' / 'ablations'}"]
        ablations.main([str(tmp_path), "cues", f"--seeds={seeds}", *places])
        return [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]

    assert len(run(size=8, seeds=1)) == 4
    assert run(size=8, seeds=1) == []
    assert run(size=4, seeds=1) == ["first, identity, seed 42", "second, identity, seed 42"]

    monkeypatch.setattr(tables, "ROOT", tmp_path)
    scores = json.loads((tmp_path / "results/ablations/cues.json").read_text())["plain"]["scores"]
    page = tables.with_current_tables("Before\n<!-- ablation cues -->\nstale\n<!-- end -->\nAfter\n").splitlines()
    cells = [cell.strip() for cell in page[4].strip("|").split("|")]
    tests = [100 * scores[name]["42"]["test"] for name in ("first", "second")]
    assert [cells[0], *cells[2:]] == ["plain", *(f"{score:.1f}" for score in (sum(tests) / 2, *tests))]
    assert (page[0], page[-1]) == ("Before", "After") and "stale" not in page


def test_the_headline_chooses_on_validation_and_leaves_controls_out(tmp_path, monkeypatch):
    def variant(validation, test, **settings):
        scores = {"glue-rte": {"42": {"validation": validation, "test": test}}}
        return {"settings": {"model": "vispool", "encoder": "owner/tiny", **settings}, "scores": scores}

    results = {
        "best on test": variant(0.5, 0.9),
        "best on validation": variant(0.6, 0.4),
        "control": variant(0.8, 0.8, control_graph="identity"),
        "plain": variant(0.7, 0.3, model="plain"),
    }
    write_json(tmp_path / "results/ablations/study.json", results)
    monkeypatch.setattr(tables, "ROOT", tmp_path)
    row = tables.vispool_headline("study").splitlines()[2]
    assert [cell.strip() for cell in row.strip("|").split("|")] == ["tiny", "rte", "1", "not run", "40.0", "30.0"]


def test_the_control_graphs_leave_padding_out():
    model, inputs = tiny.model("vispool"), tiny.batch(1, extra=1)
    graphs = {}
    for kind in ("identity", "complete"):
        with ablations.control_graph(kind):
            graphs[kind] = model(**inputs, output_graphs=True).graphs[0][0]
    assert torch.equal(graphs["identity"], torch.diag(torch.tensor([1.0, 1, 1, 0])))
    assert graphs["complete"].tolist() == [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0]]
