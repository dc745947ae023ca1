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
    monkeypatch.setitem(tables._CHOICES, "cues", [("cues", "plain", "identity", "No graph", "no edges")])
    page = tables.with_current_tables("Before\n<!-- choices cues -->\nstale\n<!-- end -->\nAfter\n").splitlines()
    cells = [cell.strip() for cell in page[4].strip("|").split("|")]
    assert cells[:2] == ["No graph", f"{sum(50 * scores[name]['42']['test'] for name in ('first', 'second')):.1f}"]
    assert (page[0], page[-1]) == ("Before", "After") and "stale" not in page


def test_every_benchmark_ratio_is_a_cost(tmp_path, monkeypatch):
    rows = [
        {"work": unit, "value": 2, "peer": "peer", "peer_value": 8, "unit": unit} for unit in ("s", "MB", "texts/s")
    ]
    write_json(tmp_path / "results/benchmarks/rates-cpu.json", {"machine": "one core", "rows": rows})
    monkeypatch.setattr(tables, "ROOT", tmp_path)
    assert [line.split()[-2] for line in tables.benchmarks("rates").splitlines()[2:5]] == ["0.25", "0.25", "4.00"]


def test_the_control_graphs_leave_padding_out():
    model, inputs = tiny.model("vispool"), tiny.batch(1, extra=1)
    graphs = {}
    for kind in ("identity", "complete"):
        with ablations.control_graph(kind):
            graphs[kind] = model(**inputs, output_graphs=True).graphs[0][0]
    assert torch.equal(graphs["identity"], torch.diag(torch.tensor([1.0, 1, 1, 0])))
    assert graphs["complete"].tolist() == [[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0]]
