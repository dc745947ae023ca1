"""A setting that is wrong or without effect is named, and a dry run refuses all that the real run would."""

import sys

import pytest

import graphpool
from graphpool import GraphpoolError
from tests import tiny

ROWS = tiny.labelled_rows(12)
NUMBERS = [row | {"label": number / 4} for number, row in enumerate(ROWS * 2)]
TAGS = [row | {"label": [row["label"]]} for row in ROWS]
FROZEN = {"recipe": "hipool", "chunk_length": 12}


@pytest.mark.parametrize("model", [None, "hipool", "plain"])
@pytest.mark.parametrize(
    ("keyword", "meant"), [("text_colum", "text_column"), ("epoch", "epochs"), ("learning_rat", "learning_rate")]
)
def test_a_misspelt_keyword_is_refused_before_the_data_is_read(model, keyword, meant, tmp_path):
    with pytest.raises(GraphpoolError, match=f"no option '{keyword}'. Did you mean '{meant}'"):
        graphpool.train(tmp_path / "absent.csv", model=model, dry_run=True, **{keyword: "x"})


def test_a_keyword_in_the_wrong_place_is_not_suggested_for_itself(encoder, tmp_path):
    with pytest.raises(GraphpoolError, match="text_column is not a setting"):
        graphpool.init(encoder, model="vispool", output=tmp_path, text_column="x")
    with pytest.raises(GraphpoolError, match=r"no option 'epochs'\. Settings are"):
        graphpool.train(ROWS, encoder=encoder, recipe={"epochs": 2})


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {"seed": -1}, "seed must be at least 0"),
        (ROWS, {"data_seed": -1}, "data_seed must be at least 0"),
        (ROWS, {"method": "forest"}, "trainer, blend or tuned"),
        (ROWS, {"recipe": "blend", "lora": True}, "takes no lora"),
        (ROWS, {"recipe": "fast", "readout": "max"}, "takes no readout"),
        (ROWS, {"recipe": "fast", "backend": "int8"}, "takes no backend"),
        (ROWS, {"recipe": "vispool", "backend": "int8"}, "a blend or a frozen HiPool"),
        (ROWS, FROZEN | {"use_layers": False}, "Only a blend"),
        (ROWS, FROZEN | {"optim": "best"}, "training settings are not valid"),
        (ROWS, FROZEN | {"adam_beta1": 2}, "not valid for the optimiser"),
        (ROWS, FROZEN | {"lr_scheduler_type": "cosine", "lr_scheduler_kwargs": {"turns": 2}}, "schedule.*turns"),
        (ROWS, FROZEN | {"report_to": "diary"}, "not valid for report_to"),
        (ROWS, FROZEN | {"log_level": "loud"}, "log_level"),
        (ROWS, FROZEN | {"eval_strategy": "no"}, "eval_strategy cannot be 'no'"),
        (ROWS, FROZEN | {"metric_for_best_model": "pearson"}, "metric_for_best_model has no option 'pearson'"),
        (ROWS, FROZEN | {"label_smoothing_factor": 2}, "at most 1"),
        (ROWS, {"recipe": "vispool", "max_length": 65}, "max_length must be between"),
        (TAGS, FROZEN | {"label_smoothing_factor": 0.1}, "for single-label data"),
        (NUMBERS, FROZEN | {"class_weights": "balanced"}, "class_weights needs classes"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_dry_run_refuses_what_a_real_run_refuses_before_encoding(rows, options, message, encoder, encoded):
    for dry_run in (True, False):
        with pytest.raises(GraphpoolError, match=message):
            graphpool.train(rows, encoder=encoder, dry_run=dry_run, **options)
    assert not encoded


def test_a_dry_run_refuses_lora_without_peft(encoder, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(GraphpoolError, match="pip install peft"):
        graphpool.train(ROWS, encoder=encoder, lora=True, dry_run=True)


def test_a_dry_run_of_trainer_encodes_and_writes_nothing(encoder, encoded, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert graphpool.train(ROWS, encoder=encoder, dry_run=True, **FROZEN)["rows"] == {"train": 12}
    assert not encoded and not cache.exists() and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("data", "options", "unused"),
    [
        (ROWS, {"tune_thresholds": False}, ["tune_thresholds"]),
        (TAGS, {"tune_thresholds": False}, []),
        (ROWS, {"recipe": "blend", "lora": False, "freeze_encoder": True}, []),
        (ROWS, {"recipe": "fast", "chunk_length": 12, "attn_implementation": "eager"}, ["attn_implementation"]),
        (ROWS, FROZEN | {"hierarchy": "gcn", "pool_stride": 3, "graph_dropout": 0.2}, ["pool_stride"]),
        (ROWS, FROZEN | {"hierarchy": "none", "graph_dropout": 0.2}, ["graph_dropout"]),
        (ROWS, FROZEN | {"epochs": 2, "max_steps": 3}, ["num_train_epochs"]),
        (ROWS, FROZEN | {"max_steps": 3, "validation_fraction": 0.3}, []),
        ({"train": ROWS[:8], "validation": ROWS[8:]}, FROZEN | {"validation_fraction": 0.3}, ["validation_fraction"]),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) and "train" not in value else "",
)
def test_a_valid_setting_without_effect_gets_a_warning(data, options, unused, encoder, caplog):
    graphpool.train(data, encoder=encoder, dry_run=True, **options)
    assert [message.split()[0] for message in caplog.messages if "has no effect" in message] == unused
