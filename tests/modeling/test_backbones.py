"""Decoders, T5's encoder and XLNet under either graph."""

import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, pipeline

import graphpool
from graphpool import GraphpoolError
from tests import tiny

DECODER, T5 = "distilbert/distilgpt2", "google-t5/t5-small"
TEXTS = ["It was awful.", "", "The river was superb, and " * 8]


@pytest.mark.parametrize(("name", "pooling"), [(DECODER, "last"), (DECODER, None), (T5, None)])
@pytest.mark.slow
def test_a_chunks_vector_is_the_stock_models_in_any_batch_and_after_saving(name, pooling, tmp_path):
    options = {"chunk_length": 16, "chunk_overlap": 0} | ({"chunk_pooling": pooling} if pooling else {})
    model = graphpool.HiPoolForSequenceClassification.from_encoder_pretrained(name, **options)
    tokenizer, stock = graphpool.load_tokenizer(name, model.config), AutoModel.from_pretrained(name)
    with torch.no_grad():
        tokens = getattr(stock, "encoder", stock)(**tokenizer(TEXTS[0], return_tensors="pt")).last_hidden_state[0]
        batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
        found, logits = model.model(**batch).last_hidden_state[0, 0], model(**batch).logits
    torch.testing.assert_close(found, tokens[-1] if pooling else tokens.mean(dim=0), rtol=1e-4, atol=1e-4)
    model.save_pretrained(tmp_path)
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path)
    torch.testing.assert_close(graphpool.Predictor(loaded, tokenizer).logits(TEXTS), logits, rtol=1e-3, atol=1e-3)


def save_tiny(architecture, folder):
    sizes = {
        "gpt2": {"n_embd": 16, "n_layer": 2, "n_head": 2, "bos_token_id": 2, "eos_token_id": 3},
        "t5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2},
        "xlnet": {"d_model": 16, "n_layer": 2, "n_head": 2, "d_head": 8, "d_inner": 32},
    }[architecture]
    tokenizer = (
        tiny.tokenizer()
        if architecture == "xlnet"
        else graphpool.load_tokenizer({"gpt2": DECODER, "t5": T5}[architecture], graphpool.HiPoolConfig())
    )
    AutoModel.from_config(AutoConfig.for_model(architecture, vocab_size=len(tokenizer), **sizes)).save_pretrained(
        folder
    )
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("architecture", ["gpt2", "t5", "xlnet"])
@pytest.mark.parametrize(
    "settings", [{"model": "hipool"}, {"model": "vispool"}, {"model": "vispool", "epochs": 1}], ids=str
)
@pytest.mark.slow
def test_they_train_predict_and_explain(architecture, settings, tmp_path):
    encoder = save_tiny(architecture, tmp_path / "encoder")
    predictor = graphpool.train(tiny.labelled_rows(12), encoder=encoder, output=tmp_path / "model", **settings)
    records = predictor.predict(TEXTS)
    stock = pipeline("text-classification", model=str(tmp_path / "model"), batch_size=2)(TEXTS[::2])
    # Without absolute positions, repeated tokens nearly tie, and a batch can flip an edge between them.
    assert [one["score"] for one in stock] == pytest.approx([one["score"] for one in records[::2]], abs=5e-3)
    assert predictor.predict([""])[0]["scores"] == pytest.approx(records[1]["scores"], abs=1e-4)
    assert predictor.explain(TEXTS[2]).spans and predictor.embed(TEXTS).shape == (3, 16)


def test_a_decoders_first_token_is_refused(kind):
    with pytest.raises(GraphpoolError, match="first token sees no other"):
        tiny.CLASSIFIERS[kind].from_encoder_pretrained(DECODER, **{tiny.CLASSIFIERS[kind].pooling_field: "cls"})
