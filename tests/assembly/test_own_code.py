"""The code that an encoder brings runs only when it is trusted, and is then saved with the model."""

import json
import os
import shutil
import sys

import pytest
import torch
from transformers import AutoModel, AutoModelForSequenceClassification

import graphpool
from graphpool import GraphpoolError
from tests import tiny
from tests.processes import WITHOUT_GRAPHPOOL, cli_error, run_python

ROWS = tiny.labelled_rows(12)
# It computes something else than BERT from the same weights, and leaves a mark when it is imported.
MODELING = """
import os
from transformers import BertForSequenceClassification, BertModel
from .shape import FlippedConfig

os.environ["FLIPPED_WAS_RUN"] = "1"

class FlippedModel(BertModel):
    config_class = FlippedConfig

    def forward(self, *args, **kwargs):
        output = super().forward(*args, **kwargs)
        output.last_hidden_state = output.last_hidden_state.flip(-1)
        return output

class FlippedClassifier(BertForSequenceClassification):
    config_class = FlippedConfig

    def forward(self, *args, **kwargs):
        output = super().forward(*args, **kwargs)
        output.logits = output.logits.flip(-1)
        return output
"""
STANDALONE = f"""{WITHOUT_GRAPHPOOL}
import json
from transformers import pipeline

classify = pipeline("text-classification", model="model", trust_remote_code=True)
classify.save_pretrained("copy")
print(json.dumps(pipeline("text-classification", model="copy", trust_remote_code=True)("superb river")))
"""


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch, tmp_path):
    monkeypatch.setenv("FLIPPED_WAS_RUN", "")
    monkeypatch.setattr("graphpool.configuration.encoder_code._TRUSTED", {})
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    (tmp_path / "modules").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "modules")
    yield
    for name in [name for name in sys.modules if name.startswith("transformers_modules")]:
        del sys.modules[name]


def with_code(source, folder, model_type, **changes):
    shutil.copytree(source, folder)
    (folder / "flipped.py").write_text(MODELING)
    shape = f"from transformers import BertConfig\nclass FlippedConfig(BertConfig):\n    model_type = {model_type!r}\n"
    (folder / "shape.py").write_text(shape)
    auto_map = {
        "AutoConfig": "shape.FlippedConfig",
        "AutoModel": "flipped.FlippedModel",
        "AutoModelForSequenceClassification": "flipped.FlippedClassifier",
    }
    config = json.loads((folder / "config.json").read_text()) | {"model_type": model_type, "auto_map": auto_map}
    (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


def was_run():
    return bool(os.environ["FLIPPED_WAS_RUN"])


def test_without_trust_no_code_runs_and_the_cause_is_named(encoder, tmp_path, caplog):
    data = tiny.write_jsonl(tmp_path / "data.jsonl", ROWS)
    unknown = with_code(encoder, tmp_path / "unknown", "flipped")
    assert "pass --trust-remote-code" in cli_error("train", data, "--encoder", unknown, "--dry-run")
    for name, changes in {"deeper": {"num_hidden_layers": 3}, "wider": {"intermediate_size": 64}}.items():
        with pytest.raises(GraphpoolError, match=r"code of its own.*trust_remote_code"):
            graphpool.train(ROWS, encoder=with_code(encoder, tmp_path / name, "bert", **changes))

    caplog.clear()
    stock = with_code(encoder, tmp_path / "stock", "bert")
    graphpool.train(ROWS, encoder=stock, output=tmp_path / "model")
    assert caplog.text.count("loads as the stock bert") == 1
    assert "flipped" not in (tmp_path / "model" / "config.json").read_text()
    with pytest.warns(UserWarning, match="loads as the stock bert"):
        graphpool.VISPoolModel.from_encoder_pretrained(stock)
    with pytest.raises(GraphpoolError, match="A recipe cannot allow code"):
        graphpool.train(ROWS, recipe={"method": "blend", "encoder": str(stock), "trust_remote_code": True})
    assert not was_run()


@pytest.mark.parametrize(("model_type", "options"), [("bert", {}), ("flipped", {"epochs": 1, "learning_rate": 0.0})])
def test_with_trust_it_runs_and_travels_with_the_model(model_type, options, kind, encoder, tmp_path, monkeypatch):
    folder = with_code(encoder, tmp_path / "encoder", model_type)
    options = options | tiny.SETTINGS[kind] | {"model": kind, "output": tmp_path / "model"}
    trained = graphpool.train(ROWS, encoder=folder, trust_remote_code=True, **options)
    assert was_run() and "trust_remote_code" not in trained.training["settings"]
    shutil.rmtree(folder)
    monkeypatch.setattr("graphpool.configuration.encoder_code._TRUSTED", {})

    for load in (graphpool.Predictor.from_pretrained, AutoModelForSequenceClassification.from_pretrained):
        with pytest.raises(GraphpoolError, match=r"code of its own.*trust_remote_code=True"):
            load(tmp_path / "model")
    loaded = graphpool.Predictor.from_pretrained(tmp_path / "model", trust_remote_code=True)
    torch.testing.assert_close(loaded.logits("superb river"), trained.logits("superb river"))
    inputs = tiny.batch(5)
    stock = AutoModel.from_pretrained(encoder)(**inputs).last_hidden_state
    torch.testing.assert_close(loaded.model.model.encoder(**inputs).last_hidden_state, stock.flip(-1))


def test_a_plain_head_on_it_is_refused(encoder, tmp_path):
    options = {"encoder": with_code(encoder, tmp_path / "encoder", "flipped"), "trust_remote_code": True}
    with pytest.raises(GraphpoolError, match="has no plain head"):
        graphpool.train(ROWS, model="plain", **options)
    with pytest.raises(GraphpoolError, match="has no plain head"):
        graphpool.compare(tiny.labelled_rows(40), **options)


def test_the_classifier_of_another_library_loads_with_trust(tmp_path):
    stock = AutoModelForSequenceClassification.from_config(tiny.encoder_config()).eval()
    graphpool.Predictor(stock, tiny.tokenizer()).save_pretrained(tmp_path / "stock")
    folder = with_code(tmp_path / "stock", tmp_path / "model", "flipped_classifier")
    with pytest.raises(GraphpoolError, match="lacks the architecture 'flipped_classifier'"):
        graphpool.Predictor.from_pretrained(folder)
    with pytest.raises(GraphpoolError, match="takes True or False"):
        graphpool.Predictor.from_pretrained(folder, trust_remote_code="false")
    assert not was_run()
    logits = graphpool.Predictor.from_pretrained(folder, trust_remote_code=True).logits("superb")
    torch.testing.assert_close(logits, stock(**tiny.tokenizer()("superb", return_tensors="pt")).logits.flip(-1))


@pytest.mark.slow
def test_the_model_runs_without_graphpool_and_without_the_encoders_folder(encoder, tmp_path):
    folder = with_code(encoder, tmp_path / "encoder", "flipped")
    trained = graphpool.train(ROWS, encoder=folder, trust_remote_code=True, output=tmp_path / "model")
    shutil.rmtree(folder)
    done = run_python(STANDALONE, cwd=tmp_path, env={"HF_MODULES_CACHE": str(tmp_path / "other-modules")})
    assert json.loads(done.stdout)[0]["score"] == pytest.approx(trained.predict("superb river")[0]["score"], abs=1e-5)
