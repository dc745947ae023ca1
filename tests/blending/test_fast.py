"""The cheap terms alone: as a recipe, and as a blend's fast path."""

import random

import numpy as np
import pytest
import torch
from transformers import pipeline

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.blending import terms
from graphpool.blending.fast_threshold import choose_fast_path
from graphpool.encoding.fast_path import margins
from tests import tiny
from tests.processes import cli, cli_error, json_lines

CUED = tiny.labelled_rows(40, words=(2, 30))
# Without a cue word, the label is a toss.
ROWS = CUED + [
    {"text": tiny.filler(9, seed), "label": random.Random(seed).choice(["bad", "good"])} for seed in range(30)
]
TEXTS = [row["text"] for row in tiny.labelled_rows(8, words=(2, 20), seed=1)] + [
    tiny.filler(9, 100 + n) for n in range(8)
]


@pytest.fixture(scope="module", params=["hipool", "vispool"])
def blend(request, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("blend")
    graphpool.train(ROWS, model=request.param, encoder=encoder, output=folder, **tiny.SETTINGS[request.param])
    return folder


def test_sure_texts_get_the_fast_recipes_scores_and_skip_the_encoder(blend, encoder, monkeypatch):
    # The fast recipe also has prototypes, which are no sum over tokens and so are not on the fast path.
    monkeypatch.setattr(terms, "TERMS", [kind for kind in terms.TERMS if kind.__name__ != "PrototypeTerm"])
    predictor = Predictor.from_pretrained(blend)
    kind, config = predictor.model.config.model_type, predictor.model.config
    cheap = graphpool.train(ROWS, recipe="fast", model=kind, encoder=encoder, **tiny.SETTINGS[kind]).predict_proba(
        TEXTS
    )
    full, sureness = predictor.predict_proba(TEXTS), np.abs(np.log(cheap[:, 0] / cheap[:, 1]))
    config.fast_path["least_margin"] = float(np.median(sureness))
    config.fast_path.pop("few_chunks", None)
    is_sure, read = sureness >= np.median(sureness), []
    predictor.model.model.register_forward_hook(lambda _, __, output: read.extend(output.pooler_output))

    np.testing.assert_allclose(
        predictor.predict_proba(TEXTS, fast=True), np.where(is_sure[:, None], cheap, full), atol=1e-4
    )
    assert len(read) == 8
    assert [record["path"] for record in predictor.predict(TEXTS, fast=True)] == [
        "fast" if one else "full" for one in is_sure
    ]
    assert "path" not in predictor.predict(TEXTS)[0]


def test_the_commands_pass_it_on(blend, tmp_path):
    data, predictor = tiny.write_jsonl(tmp_path / "data.jsonl", CUED), Predictor.from_pretrained(blend)
    records = json_lines(cli("predict", blend, data, "--fast").stdout)
    assert records == predictor.predict(data, fast=True) and any(record["path"] == "fast" for record in records)
    assert json_lines(cli("evaluate", blend, data, "--fast").stdout) == [predictor.evaluate(CUED, fast=True)]


def test_other_models_and_changed_ones_refuse_it(blend, trained):
    assert "Leave it out" in cli_error("predict", trained, "-", "--fast", input="blue")
    predictor = Predictor.from_pretrained(blend)
    predictor.model.classifier.weight.data += 0.01
    with pytest.raises(GraphpoolError, match="trained further"):
        predictor.predict("blue", fast=True)


def test_the_threshold_keeps_a_margin_below_half_a_point():
    config = tiny.model("hipool", num_labels=2).config
    truth = torch.arange(1000) % 2
    full = torch.nn.functional.one_hot(truth).float()
    # Sureness falls with the row, and from row 600 on every tenth answer is wrong.
    is_wrong = (torch.arange(1000) >= 600) & (torch.arange(1000) % 10 == 0)
    cheap = torch.where(is_wrong[:, None], 1 - full, full) * torch.linspace(9, 1, 1000)[:, None]
    chosen = choose_fast_path(cheap, full, truth.numpy(), config).fields
    assert 0.6 <= chosen["share"] <= 0.63
    assert chosen["loss"] == pytest.approx(is_wrong[: round(1000 * chosen["share"])].sum() / 1000)
    assert choose_fast_path(1 - full, full, truth.numpy(), config).fields["least_margin"] is None

    # Here the full model is wrong on every second of those rows, so the changes cancel. They are bounded all the same.
    lucky_truth = torch.where(is_wrong & (torch.arange(1000) % 20 == 0), 1 - truth, truth)
    assert 0.7 <= choose_fast_path(cheap, full, lucky_truth.numpy(), config).fields["share"] <= 0.76


def test_a_multi_label_text_is_as_sure_as_its_closest_label():
    config = tiny.model("hipool", num_labels=2, problem_type="multi_label_classification").config
    config.label_thresholds = [0.5, torch.tensor(-2.0).sigmoid().item()]
    assert margins(torch.tensor([[3.0, -2.5], [-1.0, 4.0]]), config).tolist() == pytest.approx([0.5, 1])


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_the_fast_recipe_is_an_ordinary_checkpoint_without_layers(architecture, tmp_path, encoded):
    encoder = tiny.save_encoder(tmp_path / "encoder", architecture=architecture)
    trained = graphpool.train(
        {"train": CUED, "test": CUED[:10]}, recipe="fast", encoder=encoder, chunk_length=12, output=tmp_path / "model"
    )
    predictor = Predictor.from_pretrained(tmp_path / "model")
    assert not encoded and [term["name"] for term in trained.training["terms"]] == [
        "prototypes",
        "embeddings",
        "n-grams",
    ]
    assert (
        predictor.model.config.text_config.num_hidden_layers == 0
        and trained.training["scores"]["test"]["accuracy"] == 1
    )

    text = f"{tiny.filler(30)} awful awful awful {tiny.filler(30, 1)}"
    (record,), (piped,) = (
        predictor.predict([text], fast=True),
        pipeline("text-classification", str(tmp_path / "model"))(text),
    )
    assert (record["label"], record["path"]) == (piped["label"], "fast") and record["score"] == pytest.approx(
        piped["score"]
    )
    explanation = predictor.explain(text, label="bad")
    best = max(explanation.spans, key=lambda span: span.score)
    assert "awful" in text[best.start : best.end] and "<svg" in explanation.to_html()
    embeddings = predictor.model.get_input_embeddings().weight.detach()
    np.testing.assert_allclose(
        predictor.embed("blue")[0], embeddings[predictor.tokenizer("blue").input_ids].mean(dim=0), atol=1e-6
    )


def test_the_fast_recipe_explains_words_with_vispool(encoder):
    explanation = graphpool.train(CUED, recipe="fast", model="vispool", encoder=encoder).explain("blue awful river")
    assert max(explanation.spans, key=lambda span: span.score)[:2] == (5, 10) and explanation.label == "bad"


@pytest.mark.parametrize("options", [{"backend": "int8"}, {"readout": "max"}, {"epochs": 2}], ids=str)
def test_the_fast_recipe_ignores_no_setting(options, encoder):
    with pytest.raises(GraphpoolError, match=r"takes no (backend|readout|num_train_epochs)"):
        graphpool.train(CUED, recipe="fast", encoder=encoder, **options)
