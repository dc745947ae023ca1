"""The commands `train` and `init`."""

import json

import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

from tests import tiny
from tests.processes import GRAPHPOOL, WITHOUT_GRAPHPOOL, cli, cli_error, json_lines, run, run_python

ROWS = tiny.labelled_rows(20)
TASKS = {
    "single_label_classification": ROWS,
    "multi_label_classification": [row | {"label": ["a", "b"][: index % 3]} for index, row in enumerate(ROWS)],
    "regression": [{"sentence1": row["text"], "sentence2": "blue", "score": i / 8} for i, row in enumerate(ROWS)],
}


@pytest.mark.parametrize("variant", [*tiny.VARIANTS, "plain"])
@pytest.mark.parametrize("problem_type", TASKS)
@pytest.mark.slow
def test_the_saved_model_gives_pipeline_the_scores_of_predict(train, variant, problem_type, tmp_path):
    rows = TASKS[problem_type]
    model, _, is_blend = variant.partition(" ")
    (summary,) = json_lines(cli(*train(rows, model), *([] if is_blend else ["--epochs=2"])).stdout)
    assert summary["validation"] and not (tmp_path / "model" / "checkpoints").exists()

    classify = pipeline("text-classification", model=str(tmp_path / "model"), top_k=None)
    assert classify.model.config.problem_type == problem_type
    inputs = [row.get("text") or {"text": row["sentence1"], "text_pair": row["sentence2"]} for row in rows]
    predicted = json_lines(cli("predict", tmp_path / "model", tmp_path / "data.jsonl").stdout)
    for record, entries in zip(predicted, classify(inputs), strict=True):
        expected = {entry["label"]: entry["score"] for entry in entries}
        assert record.get("scores", {"score": record.get("score")}) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("model", ["vispool", "hipool", "plain"])
@pytest.mark.slow
def test_regression_does_not_depend_on_the_targets_units(train, model, tmp_path):
    predictions = []
    for name, offset, factor in (("small", 0, 1), ("prices", 250_000, 40_000)):
        rows = [row | {"score": offset + factor * row["score"] + 0.5} for row in TASKS["regression"]]
        done = cli(*train(rows, model, name), "--epochs=1", "--set=metric_for_best_model=mae")
        logged = float(done.stderr.split("validation mae ")[1].split()[0])
        assert logged == pytest.approx(json.loads(done.stdout)["validation"]["mae"], rel=1e-3)
        records = json_lines(cli("predict", tmp_path / name, tmp_path / "data.jsonl").stdout)
        predictions.append([(record["score"] - offset - 0.5) / factor for record in records])
    assert predictions[1] == pytest.approx(predictions[0], abs=1e-3)


def test_training_learns_the_cue(trained, tmp_path):
    data = tiny.write_jsonl(tmp_path / "new.jsonl", tiny.labelled_rows(40, words=(2, 30), seed=1))
    assert json.loads(cli("evaluate", trained, data).stdout)["accuracy"] >= 0.95


def test_the_model_follows_from_the_lengths_and_every_choice_is_said(train, tmp_path):
    said = cli(*train(model=None), "--epochs", 1).stderr
    for message in ("text: 'text'; label: 'label'", "single-label", "Chose vispool", "2 of the 20", "Epoch 1 of 1"):
        assert message in said
    long_rows = tiny.labelled_rows(10, words=(70, 90))
    assert "Chose hipool, as 100%" in cli(*train(long_rows, None, "long"), "--epochs=1", "--set=chunk_length=32").stderr


@pytest.mark.parametrize(
    ("model", "setting"), [("vispool", "max_length=20"), ("plain", "max_length=20"), ("hipool", "max_chunks=2")]
)
def test_truncated_texts_are_counted(train, model, setting, tmp_path):
    tiny.write_jsonl(tmp_path / "data" / "train.jsonl", ROWS[:7] + tiny.labelled_rows(3, words=(30, 90)))
    tiny.write_jsonl(tmp_path / "data" / "dev.jsonl", ROWS[6:10])
    command = train(model=model)
    said = cli("train", tmp_path / "data", *command[2:], "--epochs", 1, "--set", setting).stderr
    assert "3 of 10 train texts are truncated" in said
    assert "1 of the 4 validation texts also occur in training" in said
    assert (
        "3 of 10 texts are truncated"
        in cli("predict", tmp_path / "model", tmp_path / "data", "--split", "train").stderr
    )


def test_the_best_epoch_is_kept(train, tmp_path):
    # The validation labels contradict the training labels, so the more the model learns, the worse it scores.
    rows = tiny.labelled_rows(60)
    tiny.write_jsonl(tmp_path / "data" / "train.jsonl", rows)
    flipped = [row | {"label": "bad" if row["label"] == "good" else "good"} for row in rows]
    tiny.write_jsonl(tmp_path / "data" / "validation.jsonl", flipped)
    settings = ["--set=learning_rate=1e-2", "--set=metric_for_best_model=loss", "--set=lr_scheduler_type=constant"]
    command = ["train", tmp_path / "data", *train(model="plain")[2:], *settings, "--set=head_learning_rate=1e-2"]
    long = cli(*command, "--epochs", 30, "--set=patience=8")
    best = json.loads(long.stdout)["best_epoch"]
    assert long.stderr.count("Epoch ") == best + 8 < 30
    kept = load_file(tmp_path / "model" / "model.safetensors")
    cli(*command, "--epochs", best, "--overwrite")
    torch.testing.assert_close(kept, load_file(tmp_path / "model" / "model.safetensors"), rtol=0, atol=0)


@pytest.mark.parametrize("model", ["vispool", "hipool", "plain"])
@pytest.mark.slow
def test_encoder_and_head_have_their_own_rates(train, model, tmp_path):
    def weights(output, encoder_rate, head_rate):
        rates = [f"--set=learning_rate={encoder_rate}", f"--set=head_learning_rate={head_rate}"]
        cli(*train(model=model, output=output), "--epochs", 1, *rates)
        return load_file(tmp_path / output / "model.safetensors")

    start, encoder_only, head_only = weights("none", 0, 0), weights("encoder", 0.01, 0), weights("head", 0, 0.01)
    moved = [{key for key in start if not torch.equal(start[key], end[key])} for end in (encoder_only, head_only)]
    assert moved[0] and all(key.startswith(("model.encoder.", "bert.")) for key in moved[0])
    assert moved[1] and all(key.startswith(("model.pre_classifier.", "classifier.")) for key in moved[1])


@pytest.mark.parametrize("model", ["vispool", "plain"])
def test_accumulation_equals_the_larger_batch(train, model, tmp_path):
    still = ["text_config.hidden_dropout_prob=0", "text_config.attention_probs_dropout_prob=0", "optim=sgd"]
    still += ["learning_rate=0.1", "max_grad_norm=0"]
    if model == "vispool":
        still.append("graph_dropout=0")
    for size, steps in ((8, 1), (2, 4)):
        sizes = [f"per_device_train_batch_size={size}", f"gradient_accumulation_steps={steps}"]
        cli(*train(model=model, output=str(size)), "--epochs", 1, *(f"--set={value}" for value in still + sizes))
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "model.safetensors") for name in "82"), rtol=1e-4, atol=1e-5
    )


def test_a_frozen_encoder_reads_each_chunk_once_and_saves_an_ordinary_checkpoint(train, encoder, tmp_path):
    chunks, rows = [], tiny.labelled_rows(20, words=(24, 24))

    def count(module, inputs):
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings == len(tiny.VOCABULARY):
            chunks.append(len(inputs[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        cli(*train(rows, "hipool"), "--freeze-encoder", "--epochs", 5)
    # And one probe, which counts the encoder's layers.
    assert sum(chunks) == 20 * 3 + 1
    saved, original = load_file(tmp_path / "model" / "model.safetensors"), load_file(f"{encoder}/model.safetensors")
    assert all(torch.equal(saved[f"model.encoder.{key}"], original[key]) for key in original if "pooler" not in key)


@pytest.mark.parametrize("problem_type", ["single_label_classification", "multi_label_classification"])
def test_unseen_labels_are_named_first_and_count_as_errors(train, problem_type, tmp_path):
    rows = TASKS[problem_type]
    unseen = "new" if problem_type.startswith("single") else ["new"]
    tiny.write_jsonl(tmp_path / "data" / "train.jsonl", rows)
    tiny.write_jsonl(tmp_path / "data" / "validation.jsonl", [row | {"label": unseen} for row in rows])
    tiny.write_jsonl(tmp_path / "data" / "test.jsonl", [*rows, rows[0] | {"label": unseen}])
    result = cli("train", tmp_path / "data", *train()[2:], "--epochs", 1)
    assert result.stderr.index("'new' in 21 row(s)") < result.stderr.index("Epoch 1")
    summary = json.loads(result.stdout)
    assert summary["validation"]["accuracy"] == summary["validation"]["f1_micro"] == 0
    assert json.loads(cli("evaluate", tmp_path / "model", tmp_path / "data").stdout) == summary["test"] | {"texts": 21}


@pytest.mark.slow
def test_the_card_is_valid_safe_and_its_snippet_runs(train, kind, tmp_path):
    names = {"bad": "<script>alert(1)</script>", "good": "a | [b](http://x) {{ c }}\n```"}
    rows = [{"premise": row["text"], "hypothesis": "blue", "label": names[row["label"]]} for row in ROWS]
    command = train(rows, kind)
    if kind == "vispool":
        command.append("--epochs=1")
    summary = json.loads(cli(*command).stdout)
    card = ModelCard.load(tmp_path / "model" / "README.md")
    assert card.data.pipeline_tag == "text-classification" and card.data.base_model is None
    assert {result.metric_type: result.metric_value for result in card.data.eval_results} == summary["validation"]
    assert "| 0 | &lt;script&gt;alert(1)&lt;/script&gt; |" in card.text
    assert r"| 1 | a \| \[b\](http://x) {{ c }} \`\`\` |" in card.text
    assert str(tmp_path.parent) not in card.content and not any(row["premise"] in card.content for row in rows)

    snippet = card.text.split("```python\n")[1].split("```")[0]
    done = run_python(
        WITHOUT_GRAPHPOOL + snippet, cwd=tmp_path / "model", env={"HF_MODULES_CACHE": str(tmp_path / "code")}
    )
    assert names["bad"] in done.stdout
    both = "".join(block.split("```")[0] for block in card.text.split("```python\n")[1:])
    done = run_python(both, cwd=tmp_path / "model", env={"HF_MODULES_CACHE": str(tmp_path / "code")})
    assert "'evidence': [" in done.stdout


def test_init_saves_no_classifier(kind, encoder, tmp_path):
    command = ["init", encoder, "--model", kind, "-o", tmp_path, "--set=readout=max"]
    if kind == "hipool":
        command.append("--set=chunk_length=12")
    cli(*command)
    assert not any(key.startswith("classifier") for key in load_file(tmp_path / "model.safetensors"))
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path, num_labels=5)
    assert model.config.readout == "max"
    assert model(**AutoTokenizer.from_pretrained(tmp_path)("blue", return_tensors="pt")).logits.shape == (1, 5)
    assert "no trained classifier" in cli_error("predict", tmp_path, "-", input="blue")
    assert "not empty" in cli_error("init", encoder, "--model", kind, "-o", tmp_path)
    assert "takes no learning_rate" in cli_error(
        "init", encoder, "--model", kind, "-o", tmp_path / "b", "--set=learning_rate=1"
    )


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        ("vispool", ["--set=learning_rat=1"], "Did you mean 'learning_rate'"),
        ("plain", ["--set=colour=red"], "no option 'colour'"),
        ("vispool", ["--set=chunk_length=10"], "--model hipool"),
        ("vispool", ["--set=criterion=steep"], "natural or horizontal"),
        ("vispool", ["--set=seed=1.5"], "a whole number"),
        ("vispool", ["--set=seed"], "KEY=VALUE"),
        ("vispool", ["--set=graph_dropout=1"], "below 1"),
        ("vispool", ["--set=optim=best"], "training settings are not valid"),
        ("vispool", ["--set=metric_for_best_model=pearson"], "Choose from"),
        ("vispool", ["--set=output_dir=x"], "use --output"),
        ("vispool", ["--set=max_length=65"], "--model hipool"),
        ("vispool", ["--epochs=0"], "above 0"),
        ("vispool", ["--epochs=1", "--set=num_train_epochs=2"], "same setting"),
        ("vispool", ["--recipe=vispol"], "Did you mean 'vispool'"),
        ("hipool", ["--freeze-encoder", "--set=learning_rate=1e-4"], "head_learning_rate"),
        ("hipool", ["--set=max_length=20"], "max_chunks"),
        ("hipool", ["--set=chunk_overlap=10"], "Lower chunk_overlap"),
        ("vispool", ["--set=head_learning_rate=1e30", "--set=learning_rate=1e30"], "no longer finite"),
    ],
)
def test_a_bad_setting_gets_one_message_and_leaves_no_model(train, model, arguments, message, tmp_path):
    assert message in cli_error(*train(model=model), *arguments)
    assert not (tmp_path / "model" / "config.json").exists()


def test_a_refused_run_does_not_block_the_corrected_one(train, tmp_path):
    cli_error(*train(), "--set=max_length=65")
    assert not (tmp_path / "model").exists()


def test_help_does_not_import_the_library():
    done = run([GRAPHPOOL[0], "-X", "importtime", *GRAPHPOOL[1:], "train", "--help"])
    assert "--resume" in done.stdout
    assert not {"torch", "transformers", "graphpool"} & {
        line.split("|")[-1].strip() for line in done.stderr.splitlines()
    }
