"""Building from a pretrained encoder, and the tokenizer that goes with it."""

import json

import pytest
import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoTokenizer, pipeline

import graphpool
from graphpool import GraphpoolError, HiPoolForSequenceClassification, load_tokenizer
from tests import tiny


def build(kind, encoder, **options):
    return tiny.CLASSIFIERS[kind].from_encoder_pretrained(
        encoder, **({"chunk_length": 32} if kind == "hipool" else {}) | options
    )


def test_the_encoder_is_unchanged_and_the_head_follows_the_seed(kind, encoder):
    def seeded(seed):
        torch.manual_seed(seed)
        return build(kind, encoder, num_labels=5)

    model, stock = seeded(1), AutoModel.from_pretrained(encoder).state_dict()
    assert not model.training
    kept = {key: value for key, value in stock.items() if not key.startswith("pooler.")}
    torch.testing.assert_close(model.model.encoder.state_dict(), kept, rtol=0, atol=0)
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    torch.testing.assert_close(seeded(1).state_dict(), model.state_dict(), rtol=0, atol=0)
    for name, other in seeded(2).named_parameters():
        if other.ndim == 2 and not name.startswith("model.encoder."):
            assert not torch.equal(other, model.get_parameter(name))


def test_loading_options_reach_the_encoder(kind, encoder):
    changes = {"hidden_dropout_prob": 0.3}
    model = build(kind, encoder, dtype=torch.bfloat16, attn_implementation="eager", text_config=changes)
    assert {parameter.dtype for parameter in model.parameters()} == {torch.bfloat16}
    assert model.model.encoder.config._attn_implementation == "eager"
    assert model.model.encoder.embeddings.dropout.p == 0.3
    assert model.model.encoder.config is model.config.text_config


def test_special_tokens_come_from_the_tokenizer(tmp_path):
    roberta = AutoTokenizer.from_pretrained("FacebookAI/roberta-base")
    AutoModel.from_config(tiny.encoder_config("roberta", vocab_size=len(roberta))).save_pretrained(tmp_path)
    roberta.save_pretrained(tmp_path)
    model = build("hipool", tmp_path)
    assert (model.config.chunk_prefix_ids, model.config.chunk_suffix_ids) == ([0], [2])
    inputs = load_tokenizer(tmp_path, model.config)(
        ["Hello " * 90, ""], ["there", ""], padding=True, return_tensors="pt"
    )
    assert model(**inputs).logits.isfinite().all()
    assert load_tokenizer(tmp_path, build("vispool", tmp_path).config).model_max_length == tiny.POSITIONS - 2


def test_a_tokenizers_stored_truncation_and_padding_are_dropped(tmp_path):
    load_tokenizer("sentence-transformers/all-MiniLM-L6-v2", graphpool.HiPoolConfig()).save_pretrained(tmp_path)
    stored = json.loads((tmp_path / "tokenizer.json").read_text())
    assert stored["truncation"] is None and stored["padding"] is None
    assert len(AutoTokenizer.from_pretrained(tmp_path)("word " * 700, truncation=True).input_ids) == 702


def test_a_real_hipool_reads_a_long_document_whole_and_without_warning(tmp_path, caplog, recwarn):
    model = HiPoolForSequenceClassification.from_encoder_pretrained(tiny.REAL_ENCODER)
    tokenizer = load_tokenizer(tiny.REAL_ENCODER, model.config)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    classify = pipeline("text-classification", model=str(tmp_path), top_k=None)

    def direct(text):
        return model(**tokenizer(text, return_tensors="pt")).logits.softmax(dim=-1)[0].tolist()

    assert len(tokenizer(tiny.filler(706)).input_ids) == 708
    document = tiny.filler(1200)
    for options in ({}, {"truncation": True}):
        scores = sorted(classify([document], **options)[0], key=lambda entry: entry["label"])
        assert [entry["score"] for entry in scores] == pytest.approx(direct(document), abs=1e-6)
    assert direct(document + " It was awful.") != direct(document + " It was superb.")
    assert "length" not in caplog.text + "".join(str(warning.message) for warning in recwarn)


def test_from_pretrained_on_a_bare_encoder_points_to_the_right_call(kind, encoder):
    with pytest.raises(GraphpoolError, match="from_encoder_pretrained"):
        tiny.CLASSIFIERS[kind].from_pretrained(encoder)
    with pytest.raises(GraphpoolError, match="from_encoder_pretrained"):
        tiny.CLASSIFIERS[kind].from_pretrained(encoder, config=tiny.model(kind).config)


def test_a_checkpoint_is_not_taken_for_an_encoder_or_for_the_other_model(tmp_path):
    tiny.save_checkpoint(tmp_path, "vispool")
    with pytest.raises(GraphpoolError, match="Load it with from_pretrained"):
        build("hipool", tmp_path)
    with pytest.raises(GraphpoolError, match="AutoModelForSequenceClassification"):
        HiPoolForSequenceClassification.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("backbone", "reason"),
    [
        ("bart", "encoder-decoder"),
        *((name, "not a text") for name in ("vit", "clip", "wav2vec2")),
    ],
)
def test_an_unsupported_backbone_is_refused(kind, backbone, reason, tmp_path):
    AutoConfig.for_model(backbone).save_pretrained(tmp_path)
    with pytest.raises(GraphpoolError, match=f"Unsupported backbone.*{reason}"):
        build(kind, tmp_path)


def test_an_incomplete_encoder_is_refused(tmp_path):
    tiny.save_encoder(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file(
        {key: value.clone() for key, value in weights.items() if "layer.1" not in key}, tmp_path / "model.safetensors"
    )
    with pytest.raises(GraphpoolError, match="lacks 16 of the encoder's weights"):
        build("vispool", tmp_path)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(GraphpoolError, match="no tokenizer files"):
        build("hipool", tmp_path)


def test_bad_options_are_refused_at_every_entry_point(kind, encoder, tmp_path):
    tiny.save_checkpoint(tmp_path, kind)
    for load in (
        lambda **options: build(kind, encoder, **options),
        lambda **o: tiny.CLASSIFIERS[kind].from_pretrained(tmp_path, **o),
    ):
        with pytest.raises(GraphpoolError, match="Did you mean 'graph_dropout'"):
            load(graph_droput=0.2)
        with pytest.raises(GraphpoolError, match="no option 'colour'"):
            load(colour="red")
        with pytest.raises(StrictDataclassError, match="below 1"):
            load(graph_dropout=2.0)
