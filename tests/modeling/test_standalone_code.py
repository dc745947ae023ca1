"""A checkpoint holds the code that its model uses, and no other."""

import importlib
import sys

import pytest
import torch

from tests import tiny

FAST = {"node_layers": [], "attention": False, "mean_layers": []}
PROTOTYPES = {"buckets": 0, "ngram_rows": 0, "further_terms": {"prototypes": {"mean_layers": [2]}}}


@pytest.fixture
def own_copy(tmp_path, monkeypatch):
    """Saves a model, and returns its class as the checkpoint's own files define it."""

    def save(model):
        model.save_pretrained(tmp_path / "checkpoint")
        module, name = model.config.auto_map["AutoModelForSequenceClassification"].split(".")
        return getattr(importlib.import_module(f"checkpoint.{module}"), name)

    monkeypatch.syspath_prepend(tmp_path)
    yield save
    for name in [name for name in sys.modules if name.partition(".")[0] == "checkpoint"]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("variant", "options", "left_out"),
    [
        ("vispool", {}, "blend_head label_attention mean_terms prototypes token_terms tokenization encoder_code"),
        ("vispool blend", {}, "prototypes"),
        ("vispool blend", {"terms": FAST | PROTOTYPES}, "vispool_head visibility token_terms label_attention"),
        ("hipool", {}, "blend_head node_layout sequence_layers visibility"),
        ("hipool", {"hierarchy": "gat", "adjacency": "visibility"}, "cluster_pooling"),
        ("hipool", {"hierarchy": "cnn"}, "cluster_pooling"),
        ("hipool", {"hierarchy": "transformer"}, "cluster_pooling"),
        ("hipool blend", {}, "sequence_layers visibility"),
        ("hipool blend", {"terms": FAST}, "hipool_head chunk_graphs graphs graph_layers"),
    ],
)
def test_the_copy_predicts_trains_and_saves_without_the_other_files(variant, options, left_out, own_copy, tmp_path):
    model = tiny.model(variant, **options, **tiny.replaying(variant))
    copy = own_copy(model).from_pretrained(tmp_path / "checkpoint")
    files = {path.stem for path in (tmp_path / "checkpoint").glob("*.py")}
    assert not files & set(left_out.split())

    inputs = tiny.batch(40, 7) | {"labels": torch.tensor([0, 2])}
    torch.testing.assert_close(copy(**inputs).logits, model(**inputs).logits)
    for one in (model, copy):
        one.train()(**inputs).loss.backward()
    torch.testing.assert_close(tiny.gradients(copy), tiny.gradients(model))
    if variant.startswith("hipool") and "terms" not in options:
        torch.testing.assert_close(copy.model.embed(**tiny.batch(40)), model.model.embed(**tiny.batch(40)))
    copy.save_pretrained(tmp_path / "again")
    assert {path.stem for path in (tmp_path / "again").glob("*.py")} == files


def test_a_config_that_needs_other_code_is_refused_with_the_fix(own_copy, tmp_path):
    classifier = own_copy(tiny.model("hipool"))
    with pytest.raises(ValueError, match="install graphpool"):
        classifier.from_pretrained(tmp_path / "checkpoint", hierarchy="cnn", ignore_mismatched_sizes=True)
