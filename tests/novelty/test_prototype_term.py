"""A blend that has prototypes stays an ordinary model."""

import json

import pytest
import torch

from graphpool import Predictor
from tests import tiny
from tests.processes import WITHOUT_GRAPHPOOL, run_python

SOURCES = {"last layer": {"mean_layers": [2]}, "embeddings": {"embeddings": True}}
ALONE = {"node_layers": [], "attention": False, "mean_layers": [], "embeddings": False, "buckets": 0}
TEXT = "The blue river. A stone of awful paper, and a neutral walk. Seven superb windows. A table."


def only_prototypes(source):
    return {"terms": ALONE | {"further_terms": {"prototypes": SOURCES[source]}}}


@pytest.mark.parametrize("source", SOURCES)
def test_the_sentences_add_up_to_the_change_from_the_mean_text(source):
    model = tiny.model("hipool blend", num_labels=1, terms=only_prototypes(source)["terms"] | {"outputs": 1})
    module = model.model.pre_classifier.prototypes
    inputs = tiny.tokenizer()(TEXT, return_tensors="pt")
    vectors = []
    module.register_forward_hook(lambda _, given, __: vectors.append(given[0].means[module.source]))
    with torch.no_grad():
        model(**inputs)
        # Fitting gives whitened vectors a length of about 1.
        module.whitening /= ((vectors[0] - module.mean) @ module.whitening).norm()
        change = model(**inputs).logits.item() - model.classifier.bias.item()
    spans = Predictor(model, tiny.tokenizer()).explain(TEXT).spans
    assert len(spans) == 4 and sum(span.score for span in spans) == pytest.approx(change, rel=0.02)


@pytest.mark.parametrize("source", SOURCES)
def test_it_exports(kind, source, tmp_path, caplog):
    caplog.set_level("INFO", "graphpool")
    tiny.save_checkpoint(tmp_path / "model", f"{kind} blend", **only_prototypes(source))
    Predictor.from_pretrained(tmp_path / "model").export(tmp_path / "onnx")
    assert "Checked the graph on 7 texts" in caplog.text


@pytest.mark.slow
def test_it_loads_without_graphpool(tmp_path):
    tiny.save_checkpoint(
        tmp_path / "model", "hipool blend", terms={"further_terms": {"prototypes": SOURCES["last layer"]}}
    )
    code = f"""{WITHOUT_GRAPHPOOL}
import json, transformers
classify = transformers.pipeline("text-classification", model=sys.argv[1], trust_remote_code=True)
print(json.dumps(classify(sys.argv[2])[0]))
"""
    done = run_python(code, tmp_path / "model", TEXT, env={"HF_MODULES_CACHE": str(tmp_path)})
    expected = Predictor.from_pretrained(tmp_path / "model").predict(TEXT)[0]
    assert json.loads(done.stdout.splitlines()[-1])["score"] == pytest.approx(expected["score"], abs=1e-5)
