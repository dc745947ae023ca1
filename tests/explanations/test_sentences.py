import json
import math
import random
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import graphpool
from graphpool import GraphpoolError, explain
from graphpool.explanations.sentences import split_sentences
from graphpool.explanations.spans import Span
from tests import tiny
from tests.explanations.test_explain import assert_spans_cover, load
from tests.processes import cli, json_lines
from tests.readers.documents import pdf

MULTI_LABEL = {"problem_type": "multi_label_classification"}


def sentences(count, seed=0):
    return [tiny.filler(3 + (seed + 5 * n) % 11, seed + n).capitalize() + " stone." for n in range(count)]


@pytest.mark.parametrize(
    ("expected", "between"),
    [
        (["Dr. Lee paid 3.50 for it.", "It was\nwrapped over two lines!", "2. Was it good?"], " "),
        (["Das war z. B. am 3. Oktober so.", "Er kam ca. um fünf Uhr nach Hause."], " "),
        (["今天天气很好。", "我们去公园吧！", "好吗？"], ""),  # noqa: RUF001
        (["so what did you see", "well nothing at all", "thank you"], "\n"),
    ],
)
def test_sentences_in_several_languages_and_a_transcripts_lines(expected, between):
    text = between.join(expected)
    assert [text[start:end] for start, end in split_sentences(text)] == expected


@pytest.mark.parametrize("text", [tiny.filler(1000), "今天天气很好" * 300], ids=["words", "no spaces"])
def test_text_without_any_mark_comes_in_pieces_of_a_sentences_size(text):
    sizes = [len(text[start:end].split()) if " " in text else (end - start) / 2 for start, end in split_sentences(text)]
    assert 15 <= min(sizes) <= max(sizes) <= 40


@given(
    st.lists(st.sampled_from([*'Aa1.!\n\r "(。中🎉\0', "<br />", "Dr. ", "\n\n", "word " * 30]), max_size=30).map(
        "".join
    )
)
def test_sentences_cover_any_text(text):
    assert_spans_cover(text, [Span(start, end, 0) for start, end in split_sentences(text)])


@pytest.mark.parametrize("options", [{}, {"chunk_overlap": 0}, {"chunk_pooling": "mean"}, {"max_chunks": 50}])
@pytest.mark.parametrize("kind", ["hipool", "hipool blend"])
def test_sentence_scores_add_up_and_the_prediction_is_the_models(kind, options):
    (model, tokenizer), text = load(kind, **options), " ".join(sentences(12))
    explanation = explain(model, text, tokenizer=tokenizer)
    assert list(map(explanation.quote, explanation.spans)) == sentences(12)
    # A blend counts from its mean text, and any other model from three equal probabilities.
    odds = explanation.prediction["score"] / (1 - explanation.prediction["score"])
    total = sum(explanation.picture.chunk_scores) if "blend" in kind else math.log(2 * odds)
    assert sum(span.score for span in explanation.spans) == pytest.approx(total, abs=1e-3)
    expected = model(**tokenizer(text, return_tensors="pt")).logits.softmax(dim=1)[0].tolist()
    assert list(explanation.prediction["scores"].values()) == pytest.approx(expected, abs=1e-5)


def test_the_linear_terms_split_exactly():
    terms = {"node_layers": [], "attention": False, "mean_layers": [], "buckets": 0}
    model, tokenizer = load("hipool blend", terms=terms, **MULTI_LABEL)
    head, ids = model.model.pre_classifier, [tokenizer(one).input_ids[1:-1] for one in sentences(5)]
    standard = (model.get_input_embeddings().weight - head.mean_scale.mean) / head.mean_scale.deviation
    by_token = standard @ model.classifier.weight[1]
    spans = explain(model, " ".join(sentences(5)), label=1, tokenizer=tokenizer).spans
    assert [span.score for span in spans] == pytest.approx(
        [by_token[one].sum().item() / sum(map(len, ids)) for one in ids], abs=1e-5
    )


def test_the_encoder_reads_under_three_times_what_it_reads_to_predict():
    (model, tokenizer), text, read = load("hipool blend", chunk_length=64, chunk_overlap=0), " ".join(sentences(60)), []
    model.model.encoder.register_forward_pre_hook(
        lambda *given: read.append(given[2]["attention_mask"].sum()), with_kwargs=True
    )
    model(**tokenizer(text, return_tensors="pt"))
    predicting = sum(read)
    explain(model, text, tokenizer=tokenizer)
    assert sum(read) - predicting < 2.5 * predicting


PLANTED = ["The service was superb and wonderful.", "The service was awful and terrible."]


def document(count, seed):
    parts = sentences(count, seed)
    parts.insert(random.Random(seed).randrange(count), PLANTED[seed % 2])
    return " ".join(parts)


@torch.no_grad()
def graph_alone(pooling):
    """No blend: a linear head on the mean of the chunks."""
    options = {"chunk_length": 60, "chunk_pooling": pooling, "hierarchy": "none", "readout": "mean"}
    model = graphpool.HiPoolForSequenceClassification.from_encoder_pretrained(tiny.REAL_ENCODER, **options)
    tokenizer = graphpool.load_tokenizer(tiny.REAL_ENCODER, model.config)
    texts = [document(7, seed).replace(PLANTED[seed % 2], one) for one in PLANTED for seed in range(40)]
    vectors = model.model(**tokenizer(texts, padding=True, return_tensors="pt")).pooler_output
    fitted = Ridge().fit(vectors, torch.eye(2).repeat_interleave(40, dim=0))
    model.classifier.load_state_dict({"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)})
    return graphpool.Predictor(model, tokenizer)


@pytest.mark.parametrize("way", ["blend", "fast", "mean", "cls"])
@pytest.mark.slow
def test_a_planted_sentence_is_the_top_span(way):
    if way in ("blend", "fast"):
        rows = [{"text": document(7, seed), "label": seed % 2} for seed in range(60)]
        predictor = graphpool.train(rows, model="hipool", encoder=tiny.REAL_ENCODER, chunk_length=60, recipe=way)
    else:
        predictor = graph_alone(way)
    for seed in range(100, 106):
        explanation = predictor.explain(document(15, seed), label=seed % 2)
        assert explanation.quote(max(explanation.spans, key=lambda span: span.score)) == PLANTED[seed % 2]


@pytest.mark.parametrize("overlap", [0, 30])
@pytest.mark.parametrize("pooling", ["cls", "mean"])
def test_a_short_sentence_that_decides_its_whole_chunk_is_the_top_span_anywhere(pooling, overlap):
    """A tuned encoder gives all of a chunk's tokens the vector of its one telling word, as this hook does."""
    options = {"chunk_length": 62, "chunk_overlap": overlap, "chunk_pooling": pooling, "hierarchy": "none"}
    model, tokenizer = load("hipool", num_labels=2, **options)
    direction = torch.nn.functional.normalize(model.classifier.weight[1] - model.classifier.weight[0], dim=0).detach()

    def tuned(_module, _arguments, inputs, output):
        has_cue = (inputs["input_ids"] == tokenizer.convert_tokens_to_ids("awful")).any(dim=1)
        vectors = (2 * has_cue[:, None, None] - 0.2) * direction
        output["last_hidden_state"] = vectors.expand_as(output.last_hidden_state)
        return output

    model.model.encoder.register_forward_hook(tuned, with_kwargs=True)
    others = [f"Blue {tiny.filler(20, n)} stone." for n in range(8)]
    for place in range(9):
        text = " ".join([*others[:place], "Awful stone.", *others[place:]])
        explanation = explain(model, text, label=1, tokenizer=tokenizer)
        assert explanation.quote(max(explanation.spans, key=lambda span: span.score)) == "Awful stone."


def test_a_checkpoint_of_the_first_release_gets_sentences_too():
    explanation = explain(Path(__file__).parents[1] / "released" / "format-1" / "hipool", " ".join(sentences(4)))
    assert list(map(explanation.quote, explanation.spans)) == sentences(4)


def test_every_predicted_label_is_explained(variant):
    model, tokenizer = load(variant, **MULTI_LABEL)
    model.config.label_thresholds, text = [0, 1, 0], " ".join(sentences(3))
    record = explain(model, text, label=1, tokenizer=tokenizer).to_dict()
    assert list(record["spans_by_label"]) == record["labels"] == ["LABEL_0", "LABEL_2"]
    for label, spans in record["spans_by_label"].items():
        alone = explain(model, text, label=label, tokenizer=tokenizer).to_dict()["spans"]
        assert spans == [pytest.approx(span, abs=1e-5) for span in alone]


def test_predict_quotes_its_evidence_with_the_page(trained, tmp_path):
    pages = {
        "The superb river.": 1,
        "The superb table.": 3,
        "The superb stone.": 3,
        "The superb walk of the paper.": None,
    }
    (tmp_path / "a.pdf").write_bytes(pdf("The superb river.", "", "The superb table. The superb stone."))
    (record,) = json_lines(cli("predict", trained, tmp_path / "a.pdf", "--evidence=2").stdout)
    assert record["scores"] == pytest.approx(json.loads(cli("predict", trained, tmp_path / "a.pdf").stdout)["scores"])
    best = sorted(
        json.loads(cli("explain", trained, tmp_path / "a.pdf").stdout)["spans"], key=lambda one: -one["score"]
    )
    assert [(one["start"], one["page"]) for one in record["evidence"]] == [
        (span["start"], pages[one["text"]]) for span, one in zip(best[:2], record["evidence"], strict=True)
    ]

    (tmp_path / "s.csv").write_text("title,file\nThe superb walk of the paper.,a.pdf\n")
    cli("predict", trained, tmp_path / "s.csv", "--text-column=title,file", "--evidence=4", "-o", tmp_path / "out.csv")
    lines = pd.read_csv(tmp_path / "out.csv")["evidence"][0].splitlines()
    assert len(lines) > 2 and set(lines) <= {text + f" (page {page})" * bool(page) for text, page in pages.items()}


def test_a_model_of_words_has_no_sentences():
    model, tokenizer = load("vispool")
    with torch.no_grad(), pytest.raises(GraphpoolError, match="spans='words'"):
        explain(model, "blue", tokenizer=tokenizer, spans="sentences")
