"""Starting from a trained model, changing its labels, and adapters."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModel, AutoModelForSequenceClassification

import graphpool
from graphpool import GraphpoolError, Predictor
from tests import tiny
from tests.processes import ROOT, cli, json_lines

ROWS = tiny.labelled_rows(30)
THREE = [
    row | {"label": row["label"].replace("plain", "average")} for row in tiny.labelled_rows(30, labels=tuple(tiny.CUES))
]


def test_trainer_goes_on_from_the_graph_and_the_labels_that_stay(trained):
    before = Predictor.from_pretrained(trained)
    same, more = (graphpool.train(rows, encoder=trained, epochs=1, head_learning_rate=0) for rows in (ROWS, THREE))
    torch.testing.assert_close(same.logits(ROWS), before.logits(ROWS))
    assert more.labels == ["average", "bad", "good"]
    torch.testing.assert_close(more.logits(ROWS)[:, 1:], before.logits(ROWS))


@pytest.mark.parametrize("model", [[], ["--model=vispool"]], ids=str)
def test_a_blend_keeps_the_encoder_and_says_that_it_is_fitted_afresh(model, trained, tmp_path):
    command = ["train", tiny.write_jsonl(tmp_path / "d.jsonl", THREE), "-o", tmp_path / "model", *model]
    for start in ([trained], [tmp_path / "model", "--overwrite"]):
        assert "A blend is fitted afresh" in cli(*command, "--encoder", *start).stderr
    old, new = (Predictor.from_pretrained(name) for name in (trained, tmp_path / "model"))
    torch.testing.assert_close(new.model.model.encoder.state_dict(), old.model.model.encoder.state_dict())
    assert new.evaluate(THREE)["accuracy"] > 0.9


@pytest.mark.parametrize("method", [{}, {"epochs": 1}], ids=["blend", "trainer"])
def test_the_labels_that_will_be_lost_are_named_before_any_work(method, trained, caplog):
    graphpool.train(THREE, encoder=trained, dry_run=True, **method)
    assert "will lose" not in caplog.text
    graphpool.train([row for row in THREE if row["label"] != "bad"], encoder=trained, dry_run=True, **method)
    (warning,) = [message for message in caplog.messages if "will lose" in message]
    assert "1 of the 2 labels" in warning and "'bad'" in warning and "old rows" in warning


def test_a_plain_model_loses_labels_too_and_a_base_model_has_none(encoder, tmp_path, caplog):
    graphpool.init(encoder, model="vispool", output=tmp_path / "base")
    graphpool.train(ROWS, encoder=tmp_path / "base", dry_run=True)
    assert "will lose" not in caplog.text
    renamed = [row | {"label": row["label"].replace("bad", "poor")} for row in ROWS]
    graphpool.train(renamed, encoder=ROOT / "tests/released/f76bac2/plain", model="plain", dry_run=True)
    assert "will lose" in caplog.text


def test_a_model_without_layers_goes_on_only_as_such(encoder, tmp_path):
    graphpool.train(ROWS, encoder=encoder, recipe="fast", chunk_length=12, output=tmp_path / "fast")
    assert graphpool.train(THREE, encoder=tmp_path / "fast").evaluate(THREE)["accuracy"] > 0.9
    with pytest.raises(GraphpoolError, match="holds no layer"):
        graphpool.train(THREE, encoder=tmp_path / "fast", recipe="blend")


@pytest.mark.parametrize("settings", [{"model": "vispool"}, {"model": "plain", "epochs": 1}], ids=str)
def test_more_labels_drop_what_belonged_to_the_old_ones(settings, encoder, tmp_path):
    rows = [row | {"label": [row["label"]]} for row in ROWS]
    old = graphpool.train(rows, encoder=encoder, output=tmp_path / "old", **settings)
    model = AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "old", num_labels=5, ignore_mismatched_sizes=True
    )
    (record,) = Predictor(model, old.tokenizer).predict("blue")
    assert record["labels"] == [label for label, score in record["scores"].items() if score >= 0.5]
    assert len(record["scores"]) == 5 and not hasattr(model.config, "fast_path")


def test_predict_runs_an_adapter_with_other_labels_than_its_base_and_no_tokenizer(kind, encoder, tmp_path):
    graphpool.init(encoder, model=kind, output=tmp_path / "base", **tiny.SETTINGS[kind])
    base = AutoModelForSequenceClassification.from_pretrained(tmp_path / "base", num_labels=3)
    adapted = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", target_modules=["value"], init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    (record,) = json_lines(cli("predict", tmp_path / "adapter", "-", input="blue river").stdout)
    expected = adapted.eval()(**tiny.tokenizer()("blue river", return_tensors="pt")).logits.softmax(dim=1)[0]
    assert list(record["scores"].values()) == pytest.approx(expected.tolist(), abs=1e-5)
    (tmp_path / "base").rename(tmp_path / "moved")
    with pytest.raises(GraphpoolError, match="base_model_name_or_path"):
        Predictor.from_pretrained(tmp_path / "adapter")


@pytest.mark.parametrize("model", ["hipool", "vispool", "plain"])
@pytest.mark.slow
def test_lora_saves_an_ordinary_model_whose_layers_moved_by_a_low_rank(model, train, encoder, tmp_path):
    cli(*train(ROWS, model), "--lora", "--epochs=2", "--set=lora_rank=2", "--set=learning_rate=0.01")
    saved, report = AutoModelForSequenceClassification.from_pretrained(tmp_path / "model", output_loading_info=True)
    assert not any(report.values()) and not (tmp_path / "model" / "adapter_config.json").exists()
    new, old = saved.base_model if model == "plain" else saved.model.encoder, AutoModel.from_pretrained(encoder)
    change = new.encoder.layer[0].output.dense.weight - old.encoder.layer[0].output.dense.weight
    assert torch.linalg.matrix_rank(change, atol=1e-6) == 2
    torch.testing.assert_close(new.embeddings.state_dict(), old.embeddings.state_dict(), rtol=0, atol=0)
