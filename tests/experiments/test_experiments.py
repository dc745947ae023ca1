"""compare and tune, and the options for skewed data."""

import json
import math
import tomllib

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook
from transformers import AutoModel
from transformers.models.bert.modeling_bert import BertIntermediate

import graphpool
from graphpool.encoding.frozen_pass import FrozenPass
from graphpool.evaluation import intervals
from graphpool.experiments import candidates, comparison
from graphpool.experiments.candidates import Candidate
from tests import tiny
from tests.cli.test_train import TASKS
from tests.processes import cli, cli_error, json_lines


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 50)


def saved(tmp_path, name="comparison.json"):
    return json.loads((tmp_path / "model" / name).read_text())


@pytest.mark.parametrize("problem_type", TASKS)
@pytest.mark.slow
def test_compare_prints_and_saves_one_table(train, kind, problem_type, tmp_path):
    command = ["compare", *train(TASKS[problem_type], kind)[1:], "--epochs=1", "--seeds=2", "--trials=2"]
    table = cli(*command).stdout
    assert (
        table == (tmp_path / "model" / "comparison.md").read_text(encoding="utf-8") == cli(*command, "--resume").stdout
    )
    names = {"vispool": ["Plain head"], "hipool": ["Linear head, first 64 tokens, frozen encoder", "Mean of chunks"]}[
        kind
    ]
    models = saved(tmp_path)["models"]
    assert [row["name"] for row in models[1:]] == ["TF-IDF + SVM", *names]
    for row in models:
        assert len(row["scores"]) == len(row["tried"]) == 2 and row["training_seconds"] > 0 < row["prediction_seconds"]
        assert max(row["tried"], key=lambda trial: trial["validation"]).items() >= row["tuned"].items()
        assert f"| {row['name']} " in table


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (lambda steps: -abs(steps - 2.4), [0, 1, 2, 3, 2.5]),
        (lambda steps: -abs(steps + 1.8), [0, 1, -1, -2, -3]),
        (lambda steps: 1, [0, 1, -1, -0.5, -0.25]),
        (lambda steps: -math.inf if steps > -2 else steps, [0, -1, -2, -3, -2.5]),
    ],
    ids=["above", "below", "flat", "diverges"],
)
def test_trials_climb_towards_the_best_rate(score, expected):
    tried = {}
    for _ in expected:
        steps = candidates.next_steps(tried)
        tried[steps] = score(steps)
    assert list(tried) == expected


@pytest.mark.slow
def test_two_identical_models_tie(train, tmp_path, monkeypatch):
    monkeypatch.setattr(
        comparison, "choose_candidates", lambda settings, _: [Candidate(name, settings) for name in "AB"]
    )
    table = cli("compare", *train(tiny.labelled_rows(60))[1:], "--epochs=1", "--seeds=2", "--trials=1").stdout
    twin = saved(tmp_path)["models"][1]
    assert (twin["verdict"], twin["difference"], twin["interval"]) == ("tie", 0, [0, 0])
    assert "within noise" in table and "wins" not in table


def test_a_winning_baseline_is_named(train):
    command = train(tiny.labelled_rows(200), "hipool")[1:]
    untrained = ["--epochs=1", "--set=learning_rate=0", "--set=head_learning_rate=0", "--seeds=1", "--trials=1"]
    table = cli("compare", *command, *untrained).stdout
    assert "A baseline beats HiPool on this data: TF-IDF + SVM" in table and "Plain head, first 64 tokens" in table


@pytest.mark.slow
def test_runs_on_the_same_chunks_share_vectors_and_a_stopped_comparison_resumes(train, encoded, tmp_path, monkeypatch):
    fitted, fit = [], candidates.fit

    def interrupted_once(*arguments):
        fitted.append(arguments[2])
        if len(fitted) == 3:
            raise OSError("the power went")
        return fit(*arguments)

    monkeypatch.setattr(candidates, "fit", interrupted_once)
    shared = ["--epochs=1", "--cache", tmp_path / "cache"]
    command = ["compare", *train(model="hipool")[1:], *shared, "--seeds=2", "--trials=1"]
    cli_error(*command)
    cli(*command, "--resume")
    # Once in chunks, for HiPool and the mean of chunks, and once truncated.
    assert (len(encoded), len(fitted)) == (2 * 20, 3 * 2 + 1)


@pytest.mark.slow
def test_the_blend_is_compared_by_default(train, kind, tmp_path):
    cli("compare", *train(tiny.labelled_rows(60), kind)[1:], "--seeds=1", "--trials=1")
    ours, *baselines, without = saved(tmp_path)["models"]
    assert without["name"] == "The blend without its graph" and without["interval"][0] <= without["difference"]
    assert ours["name"].casefold() == f"{kind} blend" and ours["tuned"] == {} and ours["score"] > 0.9
    assert all(row["tuned"] for row in baselines)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"recipe": "fast"}, {"epochs": 1}], ids=["blend", "fast", "frozen"])
def test_only_the_fine_tuned_baseline_changes_the_encoder(encoder, options, monkeypatch):
    start, changed, fit = AutoModel.from_pretrained(encoder).get_input_embeddings().weight, [], candidates.fit

    def watched(*arguments):
        result = fit(*arguments)
        changed.append(not result.model.get_input_embeddings().weight.equal(start))
        return result

    monkeypatch.setattr(candidates, "fit", watched)
    shared = {"model": "hipool", "encoder": encoder, "chunk_length": 32, "seeds": 1, "trials": 1}
    result = graphpool.compare(tiny.labelled_rows(30), fine_tuned=True, **shared, **options)
    assert changed == [False, False, False, True]
    assert result["models"][4]["name"] == "Fine-tuned encoder, first 64 tokens"
    assert result["models"][4]["tuned"] == {"learning_rate": 5e-5} and len(result["models"]) == 5 + (not options)


def test_bf16_reaches_the_frozen_encoder_and_its_vectors_stay_close(tmp_path):
    model, texts = tiny.model("hipool"), [{"input_ids": torch.tensor(tiny.token_ids(30))}]
    exact, rounded = (
        FrozenPass(model, tmp_path, autocast=dtype)(texts, "texts")[0][0].nodes for dtype in (None, torch.bfloat16)
    )
    torch.testing.assert_close(rounded, exact, atol=0.05, rtol=0)
    assert not torch.equal(rounded, exact)


@pytest.mark.parametrize(
    ("feature", "bf16", "warns"),
    [("avx2", True, True), ("avx2", False, False), ("avx512_bf16", True, False), ("bf16", True, False)],
)
def test_emulated_bf16_gets_a_warning(train, feature, bf16, warns, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": False, feature: True}, raising=False)
    result = cli(*train(), "--epochs=1", f"--set=bf16={bf16}", "--set=use_cpu=true")
    assert ("emulate bf16" in result.stderr) == warns


@pytest.mark.parametrize("command", [["train"], ["tune", "--trials=1"]], ids=["train", "tune"])
@pytest.mark.parametrize("precision", ["no", "bf16", "fp16"])
@pytest.mark.slow
def test_the_launchers_precision_reaches_the_frozen_encoder(train, command, precision, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", precision)
    half = torch.float16 if torch.cuda.is_available() else torch.float32
    seen = set()

    def record(module, _, output):
        # The probe that counts the layers has four tokens.
        if isinstance(module, BertIntermediate) and output.shape[:2] != (1, 4):
            seen.add(output.dtype)

    with register_module_forward_hook(record):
        cli(*command, *train(model="hipool")[1:], "--epochs=1")
    assert seen == {{"no": torch.float32, "bf16": torch.bfloat16, "fp16": half}[precision]}


@pytest.mark.parametrize("model", ["vispool", "hipool", "plain"])
@pytest.mark.slow
def test_tuned_rates_reach_the_optimiser_and_the_recipe(train, model, tmp_path):
    rates = {}

    def record(optimizer, *_):
        rates.setdefault(optimizer, {group["initial_lr"] for group in optimizer.param_groups})

    command = ["tune", *train(model=model)[1:], "--epochs=2", "--set=metric_for_best_model=loss"]
    with register_optimizer_step_pre_hook(record):
        cli(*command, "--trials=2")
        assert "--resume" in cli_error(*command, "--trials=3")
        best = json.loads(cli(*command, "--trials=3", "--resume").stdout)
    trials = saved(tmp_path, "trials.json")["trials"]
    assert list(rates.values()) == [
        {value for key, value in trial["settings"].items() if "rate" in key} for trial in trials
    ]
    assert len({trial["settings"]["head_learning_rate"] for trial in trials}) == 3
    assert ("learning_rate" in best["settings"]) == (model != "hipool")
    assert best["validation"]["loss"] == min(trial["score"] for trial in trials)

    # The recipe repeats the best trial.
    assert tomllib.loads((tmp_path / "model" / "recipe.toml").read_text()).items() >= best["settings"].items()
    said = cli("train", tmp_path / "data.jsonl", "-o", tmp_path / "final", "--recipe", best["recipe"]).stderr
    assert f"validation loss {best['validation']['loss']:.4f}" in said


def test_what_set_fixes_is_not_searched(train):
    best = json.loads(cli("tune", *train()[1:], "--epochs=1", "--trials=1", "--set=readout=max").stdout)
    assert set(best["settings"]) == {
        "learning_rate",
        "head_learning_rate",
        "criterion",
        "penetrable_limit",
        "graph_dropout",
        "graph_hidden_size",
    }


@pytest.mark.slow
def test_class_weights_move_predictions_to_the_rare_class(train, tmp_path):
    rows = [{"text": "the blue river", "label": "rare" if index < 6 else "usual"} for index in range(60)]
    scores = {}
    for weights in ("none", "balanced"):
        settings = [
            f"--set=class_weights={weights}",
            "--set=head_learning_rate=0.03",
            "--set=metric_for_best_model=loss",
        ]
        cli(*train(rows, "plain", weights), "--epochs=6", *settings)
        scores[weights] = json.loads(cli("predict", tmp_path / weights, "-", input="the blue river").stdout)["scores"][
            "rare"
        ]
    assert scores["none"] < 0.25 and scores["balanced"] == pytest.approx(0.5, abs=0.15)


def test_a_multi_label_epoch_is_judged_with_the_thresholds_that_it_would_be_saved_with(train):
    done = cli(*train(TASKS["multi_label_classification"]), "--epochs=1")
    assert f"validation f1_micro {json.loads(done.stdout)['validation']['f1_micro']:.4f}" in done.stderr


def test_thresholds_are_saved_and_used(train, tmp_path):
    cli(*train(TASKS["multi_label_classification"]), "--epochs=1")
    config = saved(tmp_path, "config.json")
    assert len(config["label_thresholds"]) == 2 and config["label_thresholds"] != [0.5, 0.5]
    (tmp_path / "model" / "config.json").write_text(json.dumps(config | {"label_thresholds": [1.0, 0.0]}))
    arguments = tmp_path / "model", tmp_path / "data.jsonl"
    assert [record["labels"] for record in json_lines(cli("predict", *arguments).stdout)] == [["b"]] * 20
    # Label b is right in 6 of the 20 rows, which hold 19 labels in all.
    assert json.loads(cli("evaluate", *arguments).stdout)["f1_micro"] == pytest.approx(2 * 6 / (20 + 19))
