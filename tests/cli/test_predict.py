"""The commands `predict` and `evaluate`."""

import csv
import itertools
import json
import shutil

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import graphpool
from graphpool.data.texts import Example
from graphpool.encoding import features
from graphpool.jobs.blocks import compute_all_blocks
from graphpool.jobs.logits import LogitsJob
from graphpool.modeling.chunking import MAX_DOCUMENT_TOKENS
from tests import tiny
from tests.processes import GRAPHPOOL, cli, cli_error, free_port, json_lines, run


def labels(*arguments, **options):
    return [record["label"] for record in json_lines(cli("predict", *arguments, **options).stdout)]


def test_every_row_gets_its_own_result_in_input_order(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("graphpool.data.texts._WINDOW_TEXTS", 4)
    texts = [tiny.filler(words) for words in (90, 0, 3, 400, 3, 12, 0, 50, 1)]
    with (tmp_path / "new.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("ID", "Text"), *((f"00{index}", text) for index, text in enumerate(texts))])
    result = cli("predict", trained, tmp_path / "new.csv")
    assert "2 row(s)" in result.stderr

    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(trained),
        AutoTokenizer.from_pretrained(trained),
    )
    for index, (text, record) in enumerate(zip(texts, json_lines(result.stdout), strict=True)):
        bad, good = model(**tokenizer(text, return_tensors="pt")).logits.softmax(dim=-1)[0].tolist()
        assert record == {
            "id": f"00{index}",
            "label": "bad" if bad > good else "good",
            "score": pytest.approx(max(bad, good), abs=1e-5),
            "scores": pytest.approx({"bad": bad, "good": good}, abs=1e-5),
            "row": index + 2,
        }


def test_prediction_streams(trained):
    endless = (Example("row", "blue river") for _ in itertools.count())
    predictor = graphpool.Predictor.from_pretrained(trained)
    job = LogitsJob(predictor.model, predictor._runner, predictor.tokenizer, fast=False)
    assert len(next(compute_all_blocks(job, endless, total=10**9)).logits) == 2048


@pytest.mark.parametrize(
    "piped",
    [
        "awful stone\nthe superb\n",
        "text;id\nawful stone;1\nthe superb;2\n",
        '{"text": "awful"}\n{"text": "superb"}',
        '["awful", "superb"]',
    ],
)
def test_standard_input(trained, piped):
    assert labels(trained, "-", input=piped) == ["bad", "good"]


def test_plain_text_files_and_folders(trained, tmp_path):
    (tmp_path / "2.txt").write_text("Review\nthe river, text, and stone\nawful awful\n")
    (tmp_path / "10.txt").write_text("superb")
    (tmp_path / "test.txt").write_text("")
    assert len(labels(trained, tmp_path / "2.txt")) == 1
    assert len(labels(trained, tmp_path / "2.txt", "--plain-text", "lines")) == 3
    assert len(labels(trained, "-", "--plain-text", "document", input="a\nb\n")) == 1
    assert len(labels(trained, "-", input="a\n\nb\n")) == 3
    records = json_lines(cli("predict", trained, tmp_path).stdout)
    assert [record["id"] for record in records] == ["2.txt", "10.txt", "test.txt"]


def test_in_csv_no_text_becomes_a_formula(tmp_path):
    tiny.save_checkpoint(tmp_path / "model", "vispool", id2label={0: "=1+1", 1: "@cmd", 2: "+x"})
    ids = ['=HYPERLINK("x")', " -2+3", "\t=A1", "é;=A1", "-7"]
    data = tiny.write_jsonl(tmp_path / "data.jsonl", [{"id": name, "text": "blue"} for name in ids])
    cli("predict", tmp_path / "model", data, "--output", tmp_path / "out.CSV")
    header, *rows = csv.reader((tmp_path / "out.CSV").read_text("utf-8-sig").splitlines())
    assert header == ["id", "label", "score", "score:=1+1", "score:@cmd", "score:+x", "row"]
    assert [row[0] for row in rows] == [*(f"'{name}" for name in ids[:3]), *ids[3:]]
    assert all(row[1].startswith("'") and float(row[2]) == max(map(float, row[3:-1])) for row in rows)
    assert [record["id"] for record in json_lines(cli("predict", tmp_path / "model", data).stdout)] == ids


def test_an_output_file_is_replaced_only_on_request_and_only_by_a_whole_one(trained, tmp_path, monkeypatch):
    output = tmp_path / "out" / "results.jsonl"
    cli("predict", trained, "-", "-o", output, input="awful")
    before = output.read_text()
    assert "--overwrite" in cli_error("predict", trained, "-", "-o", output, input="superb")

    def full_disk(*arguments):
        yield {"label": "half"}
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("graphpool.jobs.predict.to_records", full_disk)
        assert "No space left" in cli_error("predict", trained, "-", "-o", output, "--overwrite", input="superb")
    assert output.read_text() == before and list(output.parent.iterdir()) == [output]
    cli("predict", trained, "-", "-o", output, "--overwrite", input="superb")
    assert json.loads(output.read_text())["label"] == "good"


def test_a_document_over_the_limit_is_refused_before_it_is_tokenized(trained, tmp_path, monkeypatch):
    monkeypatch.delattr(features, "LongEncoding")
    (tmp_path / "book.txt").write_text("a " * (MAX_DOCUMENT_TOKENS + 1))
    assert "book.txt has at least 2,000,001 tokens" in cli_error("predict", trained, tmp_path / "book.txt")


def test_the_training_columns_are_remembered_and_pairs_are_required(train, tmp_path):
    rows = [{"Left": row["text"], "Right": "the blue table", "Kind": row["label"]} for row in tiny.labelled_rows(10)]
    cli(*train(rows), "--epochs", 1, "--text-column", "left", "--pair-column", "right")
    assert len(labels(tmp_path / "model", tmp_path / "data.jsonl")) == 10
    assert "reads pairs" in cli_error("predict", tmp_path / "model", "-", input="blue")


def test_evaluate_matches_labels_by_name(trained, tmp_path):
    def evaluate(runner, *names):
        rows = [{"text": text, "label": name} for text, name in zip(("superb", "awful"), names, strict=True)]
        return runner("evaluate", trained, tiny.write_jsonl(tmp_path / "data.jsonl", rows))

    assert json.loads(evaluate(cli, "good", "good").stdout)["accuracy"] == 0.5
    by_position = evaluate(cli, 1, 0)
    assert json.loads(by_position.stdout)["accuracy"] == 1 and "as positions" in by_position.stderr
    assert "case or spaces" in evaluate(cli_error, "Good", "bad")
    assert "None of the labels" in evaluate(cli_error, "yes", "no")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "There is no folder"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "damaged or incomplete"),
        (
            lambda folder: (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-9]),
            "damaged",
        ),
        (lambda folder: (folder / "tokenizer.json").write_text("{}"), "damaged"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer files"),
    ],
)
def test_a_missing_or_damaged_model(trained, damage, message, tmp_path):
    damage(shutil.copytree(trained, tmp_path / "model"))
    assert message in cli_error("predict", tmp_path / "model", "-", input="blue")


def test_weights_that_are_not_finite(tmp_path):
    model = tiny.save_checkpoint(tmp_path, "vispool")
    torch.nn.init.constant_(model.classifier.bias, torch.nan)
    model.save_pretrained(tmp_path)
    assert "not finite" in cli_error("predict", tmp_path, "-", input="blue")


@pytest.mark.parametrize(
    ("online", "message"), [(True, "nor a model on the Hub"), (False, "the Hub cannot be reached")]
)
@pytest.mark.slow
def test_an_unknown_name_and_no_network_each_get_one_message(hub, online, message):
    endpoint = {} if online else {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    done = run([*GRAPHPOOL, "predict", "owner/absent", "-"], env=hub.environment | endpoint, check=False)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert message in line


def test_evaluate_shows_each_labels_scores_and_the_confusion_matrix(trained, tmp_path):
    pairs = [("awful", "bad"), ("superb", "bad"), ("superb", "good"), ("superb", "good"), ("awful", "[red]\x1b[2J")]
    data = tiny.write_jsonl(tmp_path / "data.jsonl", [{"text": text, "label": label} for text, label in pairs])
    result = cli("evaluate", trained, data)
    rows = [line.split() for line in result.stderr.splitlines()]
    assert ["good", "0.667", "1.000", "0.800", "2"] in rows
    assert rows[-3:] == [["bad", "1", "1", "0"], ["good", "0", "2", "0"], ["[red]\\x1b[2J", "1", "0", "0"]]
    assert json.loads(result.stdout)["accuracy"] == 0.6


def test_evaluate_counts_each_label_of_a_multi_label_model(tmp_path):
    # These thresholds make the model give every text the labels a and c.
    config = {"id2label": dict(enumerate("abc")), "problem_type": "multi_label_classification"}
    tiny.save_checkpoint(tmp_path / "model", "vispool", label_thresholds=[0, 1, 0], **config)
    rows = [{"text": "blue", "label": marks} for marks in (["a"], ["a", "b"], ["b", "c"])]
    result = cli("evaluate", tmp_path / "model", tiny.write_jsonl(tmp_path / "data.jsonl", rows))
    found_missed_false_absent = [line.split() for line in result.stderr.splitlines()[-3:]]
    assert found_missed_false_absent == [
        ["a", "2", "0", "1", "0"],
        ["b", "0", "2", "0", "1"],
        ["c", "1", "0", "2", "0"],
    ]
