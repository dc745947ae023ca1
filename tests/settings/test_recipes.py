import json
from pathlib import Path

import pytest
from transformers import AutoModel

import graphpool
from graphpool import GraphpoolError
from graphpool.settings.recipe_files import load_recipe, packaged_recipes
from graphpool.settings.request import Request, resolve_settings, settings_from
from tests import tiny
from tests.processes import cli


def resolve(recipe=None, model="hipool", **values):
    request = Request(recipe, values)
    return resolve_settings(request, request.stated("model") or model)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """A tiny encoder of each architecture that the recipes name, by a word of its name."""
    folders = {}
    special = {"bigbird": ("big_bird", {"sep_token_id": 3}), "longformer": ("longformer", {"attention_window": 8})}
    for word in ("bigbird", "longformer", "distilbert", "albert", "roberta", ""):
        architecture, changes = special.get(word, (word or "bert", {}))
        folder = folders[word] = tmp_path_factory.mktemp("encoder")
        AutoModel.from_config(
            tiny.encoder_config(architecture, max_position_embeddings=4098, **changes)
        ).save_pretrained(folder)
        tokenizer = tiny.tokenizer()
        tokenizer.model_max_length = 4096
        tokenizer.save_pretrained(folder)
    return folders


@pytest.mark.slow
@pytest.mark.parametrize("family", dict.fromkeys(name.rpartition("/")[0] or name for name in packaged_recipes()))
def test_every_recipe_completes_a_short_run(family, stand_ins, tmp_path):
    distinct = []
    for name in packaged_recipes():
        if family in (name, name.rpartition("/")[0]):
            encoder = next(folder for word, folder in stand_ins.items() if word in load_recipe(name)["encoder"])
            short = {} if name in ("best", "blend", "fast") else {"max_steps": 1, "num_train_epochs": 1}
            settings = resolve(name, encoder=str(encoder), **short)
            distinct += [settings] * (settings not in distinct)

    for settings in distinct:
        rows = tiny.labelled_rows(6, words=(5, 500) if settings.model == "hipool" else (5, 20))
        if settings.training.get("metric_for_best_model") == "pearson":
            rows = [row | {"label": number / 4} for number, row in enumerate(rows * 4)]
        predictor = graphpool.train(rows, **settings.as_recipe())
        assert predictor.model.config.to_dict().items() >= settings.graph.items()
        assert predictor.training["settings"].items() >= (settings.as_recipe() | {"encoder": "a local encoder"}).items()


@pytest.mark.parametrize(
    ("settings", "metric", "epoch"),
    [
        ({}, "accuracy", 1),
        ({"class_weights": "balanced"}, "f1_macro", 2),
        ({"recipe": "hipool-paper/bert/imdb", "chunk_length": 12, "chunk_overlap": 0}, "f1_micro", 3),
        ({"recipe": "vispool-paper/albert/natural/cola", "max_length": 30}, "matthews_correlation", 4),
    ],
)
def test_the_recipes_metric_picks_the_epoch(settings, metric, epoch, encoder, tmp_path, monkeypatch):
    names = ["accuracy", "f1_macro", "f1_micro", "matthews_correlation"]
    # Each metric is best in an epoch of its own.
    scores = ({name: float(name == best) for name in names} for best in names)
    monkeypatch.setattr("graphpool.finetuning.trainer.compute_metrics", lambda *_: next(scores))
    training = graphpool.train(tiny.labelled_rows(6), encoder=encoder, epochs=4, **settings).training
    assert training["best_epoch"] == epoch == 1 + names.index(metric)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hipool-paper/bert/hyperpartisan", {"max_chunks": 10, "num_train_epochs": 8, "learning_rate": 1e-5}),
        ("hipool-paper/bert-gat/ildc", {"max_chunks": 15, "num_train_epochs": 12, "learning_rate": 5e-6}),
        ("hipool-paper/roberta/imdb", {"max_chunks": 8, "chunk_overlap": 150, "learning_rate": 5e-6}),
        ("hipool-baselines/longformer/amazon-512", {"max_length": 2048, "num_train_epochs": 10}),
        ("hipool-baselines/tobert/ildc", {"hierarchy": "transformer", "chunk_overlap": 0, "num_train_epochs": 12}),
    ],
)
def test_the_settings_of_table_7(name, expected):
    assert load_recipe(name).items() >= expected.items()


def test_flags_beat_the_recipe_and_the_recipe_beats_class_defaults(tmp_path):
    (tmp_path / "mine.toml").write_text('model = "hipool"\nchunk_length = 100\nreadout = "max"\nmax_chunks = 5\n')
    settings = resolve(str(tmp_path / "mine.toml"), readout="pna", max_chunks="none", hierarchy="none", seed="7")
    assert settings.graph == {"chunk_length": 100, "readout": "pna", "max_chunks": None, "hierarchy": "none"}
    assert (settings.seed, settings.freeze_encoder) == (7, False)


def test_a_learning_rate_unfreezes_the_recipes_encoder():
    assert resolve().freeze_encoder and resolve().training["num_train_epochs"] == 20
    settings = resolve(learning_rate="1e-4")
    assert not settings.freeze_encoder
    assert (settings.training["learning_rate"], settings.training["num_train_epochs"]) == (1e-4, 3)
    assert "learning_rate" not in resolve(model="vispool", freeze_encoder=True).training


def test_values_take_their_fields_types():
    given = {
        "run_name": "007",
        "bf16": "True",
        "warmup_steps": "0.1",
        "report_to": "none",
        "lr_scheduler_kwargs": '{"a": 1}',
    }
    expected = {
        "run_name": "007",
        "bf16": True,
        "warmup_steps": 0.1,
        "report_to": "none",
        "lr_scheduler_kwargs": {"a": 1},
    }
    assert resolve(**given).training.items() >= expected.items()
    with pytest.raises(GraphpoolError, match="true or false"):
        resolve(layer_norm="1")


def test_a_printed_recipe_reads_back(tmp_path):
    assert cli("recipes").stdout.split() == list(packaged_recipes())
    (tmp_path / "copy.toml").write_text(cli("recipes", "hipool").stdout)
    assert resolve(str(tmp_path / "copy.toml"), learning_rate=1e-4) == resolve(learning_rate=1e-4)


RELEASED_RECORDS = sorted((Path(__file__).parents[1] / "released" / "f76bac2").glob("*/training.json"))


@pytest.mark.parametrize("record", RELEASED_RECORDS, ids=lambda record: record.parent.name)
def test_settings_are_written_as_the_release_wrote_them(record):
    stored = json.loads(record.read_text())["settings"]
    assert json.dumps(settings_from(stored).as_recipe()) == json.dumps(stored)
