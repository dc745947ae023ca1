"""An export gives the model's logits with onnxruntime, tokenizers and numpy alone."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from transformers import AutoModelForSequenceClassification

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.onnx import rewrites
from tests import tiny
from tests.processes import ROOT, cli, cli_error, json_lines, run_python

ONLY_THREE_LIBRARIES = """
import json, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "graphpool", "onnx", "scipy"]))
"""


def exported(model, folder, **options):
    tokenizer = tiny.tokenizer()
    Predictor(model, tokenizer).export(folder, **options)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return lambda **inputs: session.run(["logits"], {name: tensor.numpy() for name, tensor in inputs.items()})[0]


def assert_agrees(model, folder, lengths=(0, 1, 10, 11, 14, 15, 33, 62)):
    run = exported(model, folder)
    for length in (*lengths, *([700] if model.config.model_type == "hipool" else [])):
        ids = torch.tensor([tiny.token_ids(length)])
        np.testing.assert_allclose(run(input_ids=ids), model(ids).logits.detach(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
@pytest.mark.slow
def test_each_family_of_encoders(architecture, tmp_path):
    assert_agrees(tiny.model("hipool blend", architecture), tmp_path)


@pytest.mark.parametrize(
    ("variant", "options"),
    [
        ("hipool", {}),
        ("hipool blend", {"max_chunks": 3, "chunk_pooling": "mean", "skip_connection": True}),
        ("hipool blend", {"chunk_prefix_ids": [], "chunk_suffix_ids": [], "chunk_overlap": 0, "readout": "max"}),
        ("hipool", {"pool_stride": 3, "cross_attention": "linear", "adjacency": "bigbird", "readout": "pna"}),
        ("hipool", {"hierarchy": "gat", "readout": "std"}),
        ("hipool", {"hierarchy": "gcn", "adjacency": "complete"}),
        ("hipool", {"adjacency": "visibility"}),
        ("hipool", {"hierarchy": "cnn"}),
        ("hipool", {"hierarchy": "transformer"}),
        ("hipool", {"hierarchy": "none"}),
        ("hipool blend", {"terms": {"mean_layers": [], "embeddings": False, "buckets": 0, "attention": False}}),
        ("hipool blend", {"terms": {"node_layers": [], "mean_layers": [], "embeddings": False, "attention": False}}),
        ("vispool blend", {"terms": {"node_layers": [], "mean_layers": [], "buckets": 0, "attention": False}}),
        ("vispool", {}),
        ("vispool blend", {"penetrable_limit": 3, "edge_weight": "cosine", "normalization": "symmetric"}),
        ("vispool", {"criterion": "horizontal", "directed": True, "edge_weight": "inverse_time", "readout": "max"}),
        ("vispool", {"edge_weight": "distance", "skip_connection": True, "readout": "mean"}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_kind_of_graph(variant, options, tmp_path):
    assert_agrees(tiny.model(variant, **options), tmp_path)


@pytest.mark.parametrize("variant", ["hipool blend", "vispool", "plain", "plain distilbert"])
def test_pairs_take_token_types(variant, tmp_path):
    if "plain" in variant:
        model = AutoModelForSequenceClassification.from_config(tiny.encoder_config(*variant.split()[1:])).eval()
    else:
        model = tiny.model(variant)
    inputs = dict(
        tiny.tokenizer()(tiny.filler(17), tiny.filler(9, 1), return_tensors="pt", return_attention_mask=False)
    )
    expected = model(**inputs if "distilbert" not in variant else {"input_ids": inputs["input_ids"]}).logits.detach()
    np.testing.assert_allclose(exported(model, tmp_path, pairs=True)(**inputs), expected, atol=1e-4)


def test_a_text_without_special_tokens_is_read_alike(tmp_path):
    model = tiny.model("hipool blend")
    run = exported(model, tmp_path)
    for ids in ([7], [2], [3], [2, 7, 8], [7, 8, 3], list(range(5, 40))):
        ids = torch.tensor([ids])
        np.testing.assert_allclose(run(input_ids=ids), model(ids).logits.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "backend", "tolerance"),
    [
        ({"model": "hipool", "chunk_length": 12}, "torch", 1e-3),
        ({"model": "hipool", "chunk_length": 12}, "int8", 0.1),
        ({"model": "vispool"}, "torch", 1e-3),
        ({"recipe": "fast", "chunk_length": 12}, "torch", 1e-3),
        ({"model": "plain", "epochs": 1}, "torch", 1e-3),
    ],
    ids=str,
)
def test_the_manuals_program_runs_without_torch(options, backend, tolerance, encoder, tmp_path):
    rows = [
        row | {"label": ["a", "b"][: index % 3]}
        for index, row in enumerate(tiny.labelled_rows(18, labels=list(tiny.CUES)))
    ]
    predictor = graphpool.train(rows, encoder=encoder, output=tmp_path / "model", **options)
    cli("export", tmp_path / "model", "--output", tmp_path / "exported", "--backend", backend)
    program = (ROOT / "docs" / "deploying.md").read_text(encoding="utf-8").split("```python\n")[-1].split("```")[0]
    texts = ["", "superb", tiny.filler(40), tiny.filler(10_000) + " awful"]
    asking = "for text in json.loads(sys.argv[1]): print(json.dumps(logits(text).tolist()))"
    done = run_python(ONLY_THREE_LIBRARIES + program + asking, json.dumps(texts), cwd=tmp_path)
    found = torch.tensor(json_lines("\n".join(done.stdout.splitlines()[1:]))).sigmoid()
    np.testing.assert_allclose(found, predictor.predict_proba(texts), atol=tolerance)
    labels = json.loads((tmp_path / "exported" / "labels.json").read_text())
    assert (labels["labels"], labels["thresholds"]) == (["a", "b"], predictor.model.config.label_thresholds)
    assert (b"MatMulInteger" in (tmp_path / "exported" / "model.onnx").read_bytes()) == (backend == "int8")


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(rewrites, "_DOUBLINGS", 0)
    with pytest.raises(GraphpoolError, match="logits differ"):
        exported(tiny.model("vispool"), tmp_path / "exported")
    assert not (tmp_path / "exported").exists()


def test_it_replaces_only_an_earlier_export(tmp_path):
    tiny.save_checkpoint(tmp_path / "model", "vispool")
    command = ["export", tmp_path / "model", "--output", tmp_path / "exported"]
    cli(*command)
    assert "--overwrite" in cli_error(*command)
    cli(*command, "--overwrite")
    (tmp_path / "exported" / "labels.json").write_text("mine")
    assert "labels.json" in cli_error(*command, "--overwrite")
    assert "the model's own folder" in cli_error(*command[:-1], tmp_path / "model", "--overwrite")
