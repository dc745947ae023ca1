import itertools
import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import graphpool
from graphpool import GraphpoolError, explain, load_tokenizer
from graphpool.explanations.gradients import mean_gradient
from graphpool.explanations.passages import disjoint_stretches
from tests import tiny
from tests.explanations import cues
from tests.modeling import reference
from tests.processes import cli, cli_error, json_lines

ACCENTS = "Cafe\u0301 naïve  👩🏽\u200d🚀 rocket,\n中文 ok 🎉"


def load(kind, **options):
    model, tokenizer = tiny.model(kind, **options), tiny.tokenizer()
    tokenizer.model_max_length = 10**30 if "hipool" in kind else tiny.POSITIONS
    return model, tokenizer


def assert_spans_cover(text, spans):
    """In order, apart, and holding every character but white space."""
    assert all(first.end <= second.start for first, second in itertools.pairwise(spans))
    assert "".join("".join(text[span.start : span.end] for span in spans).split()) == "".join(text.split())


@pytest.mark.parametrize("name", [tiny.REAL_ENCODER, "FacebookAI/roberta-base", "albert/albert-base-v2"])
def test_offsets_slice_the_original_string(variant, name):
    stock_tokenizer = AutoTokenizer.from_pretrained(name)
    ends = {"chunk_prefix_ids": [stock_tokenizer.cls_token_id], "chunk_suffix_ids": [stock_tokenizer.sep_token_id]}
    sizes = {"vocab_size": len(stock_tokenizer), "max_position_embeddings": 128}
    model = tiny.model(variant, encoder_changes=sizes, **(ends if "hipool" in variant else {}))
    first, second = f"  {ACCENTS} ", ACCENTS * (30 if "hipool" in variant else 1)
    explanation = explain(model, first, pairs=second, tokenizer=load_tokenizer(name, model.config))
    for part, text in (("text", first), ("text_pair", second)):
        spans = [span for span in explanation.spans if span.part == part]
        assert_spans_cover(text, spans)
        for whole in ("Cafe\u0301", "👩🏽\u200d🚀"):
            assert sum(text[span.start : span.end].count(whole) for span in spans) == text.count(whole)


@pytest.mark.parametrize("options", [{}, {"chunk_overlap": 0}, {"chunk_overlap": 9}, {"hierarchy": "transformer"}])
def test_a_document_of_2000_tokens_is_covered_by_passages(options):
    model, tokenizer = load("hipool", **options)
    text = tiny.filler(2000)
    spans = explain(model, text, tokenizer=tokenizer, spans="chunks").spans
    assert_spans_cover(text, spans)
    assert max(len(text[span.start : span.end].split()) for span in spans) == 10


def test_a_words_score_is_the_mean_of_the_drop_without_it_and_of_its_log_odds_alone():
    model, tokenizer = load("vispool")
    words = ["the", "blue", "zebra", "river"]

    def log_odds(kept):
        probability = model(**tokenizer(" ".join(kept), return_tensors="pt")).logits.softmax(dim=-1)[0, 2]
        return (probability / (1 - probability)).log().item()

    explanation = explain(model, " ".join(words), label="LABEL_2", tokenizer=tokenizer)
    drops = [log_odds(words) - log_odds(words[:index] + words[index + 1 :]) for index in range(4)]
    alone = [log_odds([word]) for word in words]
    typical = statistics.median([log_odds([]), *alone])
    expected = [(drop + own - typical) / 2 for drop, own in zip(drops, alone, strict=True)]
    assert [span.score for span in explanation.spans] == pytest.approx(expected, abs=1e-5)
    assert explanation.picture.tokens == ["[CLS]", "the", "blue", *"zebra", "river", "[SEP]"]
    vectors = model.model(**tokenizer(" ".join(words), return_tensors="pt")).last_hidden_state[0]
    assert list(map(list, explanation.picture.edges)) == reference.visibility(vectors).nonzero().tolist()


def test_chunk_scores_add_up_to_the_change_in_evidence():
    weights, chunks, blank = torch.randn(7, 4), torch.randn(7, 4), torch.randn(4)

    def by_chunk(documents):
        return (documents * weights).sum(dim=-1).tanh()

    gradient = mean_gradient(lambda documents: by_chunk(documents).sum(dim=-1), chunks, blank)
    torch.testing.assert_close(
        (gradient * (chunks - blank)).sum(dim=1), by_chunk(chunks) - by_chunk(blank), rtol=0, atol=0.03
    )


@given(scores=st.lists(st.floats(-1, 1), min_size=1, max_size=20), stride=st.integers(1, 10), short=st.integers(0, 9))
def test_stretches_tile_the_tokens_and_the_best_chunk_stays_whole(scores, stride, short):
    total = (len(scores) - 1) * stride + 10 - short % stride
    chunks = [(index * stride, min(index * stride + 10, total), score) for index, score in enumerate(scores)]
    stretches = disjoint_stretches(chunks)
    assert [token for start, end, _ in stretches for token in range(start, end)] == list(range(total))
    assert max(chunks, key=lambda chunk: chunk[2]) in stretches


@pytest.mark.parametrize("overlap", [0, 6])
@pytest.mark.slow
def test_a_cue_planted_anywhere_lies_in_the_top_span(overlap, tmp_path):
    model, tokenizer = cues.train_detector(tmp_path, chunk_overlap=overlap)
    found = {"chunks": [], "sentences": []}
    for position, spans in itertools.product([0, 1, 9, 10, 11, *range(37, 990, 79), 998, 999], found):
        explanation = explain(model, cues.document(1000, position), label=1, tokenizer=tokenizer, spans=spans)
        found[spans].append(cues.CUE in explanation.quote(max(explanation.spans, key=lambda span: span.score)))
    # Where a sentence ends beside the cue, the two share one chunk's score.
    assert all(found["chunks"]) and sum(found["sentences"]) >= 0.9 * len(found["sentences"])


@pytest.mark.slow
def test_a_blend_finds_the_cue_too(tmp_path):
    rows = [
        {"text": cues.document(30, row % 30 if row % 2 else None, seed=row), "label": row % 2} for row in range(120)
    ]
    predictor = graphpool.train(rows, model="hipool", encoder=tiny.REAL_ENCODER, chunk_length=12)
    for position in (0, 9, 10, 77, 199):
        text = cues.document(200, position)
        top = max(predictor.explain(text, label=1).spans, key=lambda span: span.score)
        assert cues.CUE in text[top.start : top.end]


def test_chunk_spans_encode_each_chunk_once_and_the_model_is_left_as_it_was():
    model, tokenizer = load("hipool", chunk_overlap=0)
    rows = []
    model.model.encoder.register_forward_hook(lambda _, __, output: rows.append(len(output.last_hidden_state)))
    with torch.inference_mode():
        explain(model.train(), [tiny.filler(100), tiny.filler(50)], tokenizer=tokenizer, spans="chunks")
    # And one empty chunk, the starting point of the integration.
    assert sum(rows) == 10 + 5 + 1
    assert model.training and all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({}, {"label", "score", "scores"}),
        ({"problem_type": "multi_label_classification"}, {"labels", "scores", "spans_by_label"}),
        ({"num_labels": 1}, {"score"}),
    ],
)
def test_the_command_gives_the_prediction_and_the_spans(variant, options, keys, tmp_path):
    tiny.save_checkpoint(tmp_path / "model", variant, **options)
    texts = [tiny.filler(30), "", "blue"]
    data = tiny.write_jsonl(tmp_path / "data.jsonl", [{"id": index, "text": text} for index, text in enumerate(texts)])
    records = json_lines(cli("explain", tmp_path / "model", data, "--html", tmp_path / "page.html").stdout)
    predictions = json_lines(cli("predict", tmp_path / "model", data).stdout)
    for record, prediction, explanation in zip(records, predictions, explain(tmp_path / "model", texts), strict=True):
        assert record.keys() == keys | {"id", "explained_label", "spans", "row"}
        assert record.get("scores", record.get("score")) == pytest.approx(
            prediction.get("scores", prediction.get("score")), abs=1e-5
        )
        assert (
            record["explained_label"] == max(prediction.get("scores", {None: 0}).items(), key=lambda item: item[1])[0]
        )
        assert record["spans"] == [
            {"start": start, "end": end, "score": score} for start, end, score, _ in explanation.spans
        ]
    assert records[1]["spans"] == []
    assert "--overwrite" in cli_error("explain", tmp_path / "model", data, "--html", tmp_path / "page.html")
    assert "label" in cli_error("explain", tmp_path / "model", data, "--label", "absent")


def test_two_labels_have_opposite_scores(variant):
    model, tokenizer = load(variant, num_labels=2, **({"chunk_overlap": 0} if "hipool" in variant else {}))
    first, second = (explain(model, tiny.filler(30), label=label, tokenizer=tokenizer).spans for label in (0, 1))
    assert [span.score for span in first] == pytest.approx([-span.score for span in second], abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "options", "read"),
    [("vispool", {}, 62), ("hipool", {"max_chunks": 2}, 14), ("hipool blend", {"max_chunks": 2}, 14)],
)
def test_text_that_the_model_does_not_read_gets_no_span_and_a_notice(kind, options, read, caplog):
    model, tokenizer = load(kind, **options)
    text = tiny.filler(100)
    explanation = explain(model, text, tokenizer=tokenizer)
    assert text[: explanation.spans[-1].end].split() == text.split()[:read]
    assert "1 of 1 texts are truncated" in caplog.text and "did not read the end" in explanation.to_html()


def test_bad_calls_are_explained():
    model, tokenizer = load("vispool")
    with pytest.raises(GraphpoolError, match="pass its tokenizer"):
        explain(model, "blue")
    with pytest.raises(GraphpoolError, match="as many strings"):
        explain(model, ["blue", "river"], pairs=["stone"], tokenizer=tokenizer)
