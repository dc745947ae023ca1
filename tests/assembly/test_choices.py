"""What train chooses by itself, and what each option selects."""

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook
from transformers import AutoConfig, AutoTokenizer, pipeline

import graphpool
from graphpool import GraphpoolError
from graphpool.assembly import choices
from graphpool.assembly.choices import choose_settings
from graphpool.assembly.languages import MULTILINGUAL_ENCODER
from graphpool.assembly.prefix import with_prefix
from graphpool.data.loading import read_training_data
from graphpool.readers.table import ReadOptions
from graphpool.settings.request import Request
from tests import tiny
from tests.processes import cli

ROWS = tiny.labelled_rows(12)
ENGLISH_ENCODER = "intfloat/e5-small-v2"
ENGLISH = {
    "reviews": [
        "The parcel came late and broken.",
        "I cannot log in",
        "Great café, très chic!",
        "Billed twice this month",
    ],
    "jargon": [
        "Laparoscopic cholecystectomy after endoscopic sphincterotomy",
        "NullPointerException in kubelet on configmap reload",
    ],
    "words": ["refund", "pizza", "taxi", "login", "hotel", "late delivery", "cancel order", "thanks"],
}
FOREIGN = {
    "Spanish": ["El paquete llegó tarde y estaba roto", "No puedo entrar en mi cuenta", "Me han cobrado dos veces"],
    "French": ["Le colis est arrivé en retard", "Le service client est excellent", "La table est une grande déception"],
    "German": ["Das Paket kam zu spät", "Ich kann mich nicht anmelden", "Der Film war wirklich gut"],
    "Russian": ["Посылка пришла поздно", "Фильм очень хороший"],
    "Chinese": ["包裹迟到了而且已经损坏", "我无法登录我的账户"],
    "mixed": ["The parcel came late, and the box had been opened before it reached me."] * 2
    + ["El paquete llegó tarde y la caja estaba abierta cuando por fin me la entregaron."],
    "emoji": ["😀 🎉", "😡 👎"],
}


def choose(rows, **options):
    return choices.choose_settings(Request.of(**options), read_training_data(rows, ReadOptions()))


def labelled(texts):
    return [{"text": text, "label": "ab"[index % 2]} for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "hipool"},
        {"recipe": "blend"},
        {"freeze_encoder": True},
        {"seed": 1, "readout": "max", "max_length": 9},
    ],
)
def test_these_give_the_blend(options, encoder, caplog):
    settings = choose(ROWS, encoder=encoder, **options)
    assert settings.method == "blend" and not caplog.text
    assert settings.as_recipe().items() >= {key: value for key, value in options.items() if key != "recipe"}.items()


@pytest.mark.parametrize(
    "key",
    [
        *({"num_train_epochs": 2}, {"freeze_encoder": False}, {"learning_rate": 1e-4}, {"head_learning_rate": 0.1}),
        *(
            {"patience": 2},
            {"validation_fraction": 0.3},
            {"checkpoint_seconds": 5},
            {"weight_decay": 0.1},
            {"bf16": True},
        ),
    ],
    ids=str,
)
def test_a_setting_of_trainer_selects_the_released_recipe_with_a_notice(key, kind, encoder, caplog):
    settings = choose(ROWS, encoder=encoder, model=kind, **key)
    assert settings == choose(ROWS, encoder=encoder, recipe=kind, **key) and settings.method == "trainer"
    assert f"Giving {next(iter(key))} selects the {kind} recipe" in caplog.text
    with pytest.raises(GraphpoolError, match=f"takes no {next(iter(key))}"):
        choose(ROWS, encoder=encoder, recipe="blend", **key)


def test_a_users_recipe_is_a_blend_only_if_it_says_so(encoder, tmp_path):
    (tmp_path / "mine.toml").write_text('model = "hipool"\nreadout = "max"\n')
    (tmp_path / "copy.toml").write_text(cli("recipes", "blend").stdout)
    assert choose(ROWS, encoder=encoder, recipe=tmp_path / "mine.toml").method == "trainer"
    assert choose(ROWS, encoder=encoder, recipe=tmp_path / "copy.toml") == choose(ROWS, encoder=encoder)


def test_enough_pairs_are_fine_tuned(encoder):
    pairs = [row | {"text_pair": "blue"} for row in tiny.labelled_rows(choices.FEWEST_PAIRS_TO_FINE_TUNE)]
    cases = [(pairs, {}), (pairs[1:], {}), (pairs, {"freeze_encoder": True}), (pairs, {"model": "hipool"})]
    assert [choose(rows, encoder=encoder, **options).method for rows, options in cases] == ["trainer", *["blend"] * 3]


@pytest.mark.parametrize(("options", "steps"), [({}, 100), ({"epochs": 3}, 3), ({"max_steps": 5}, 5)])
@pytest.mark.slow
def test_a_recipe_takes_its_least_steps_unless_told_how_long_to_train(options, steps, encoder):
    taken = []
    with register_optimizer_step_pre_hook(lambda *_: taken.append(1)):
        graphpool.train(tiny.labelled_rows(4), encoder=encoder, recipe="plain", **options)
    assert len(taken) == steps


@pytest.mark.parametrize("name", ENGLISH)
def test_english_keeps_the_english_encoder(name, caplog):
    assert choose(labelled(ENGLISH[name])).encoder == ENGLISH_ENCODER and not caplog.text


@pytest.mark.parametrize("name", FOREIGN)
@pytest.mark.slow
def test_other_texts_get_the_multilingual_encoder_or_a_warning(name, caplog):
    rows = labelled(FOREIGN[name])
    assert choose(rows).encoder == MULTILINGUAL_ENCODER
    assert "Chose the multilingual encoder" in caplog.text and "badly" not in caplog.text
    assert (
        choose(rows, encoder=ENGLISH_ENCODER).encoder == ENGLISH_ENCODER and "may read these texts badly" in caplog.text
    )


@pytest.mark.parametrize("name", [tiny.REAL_ENCODER, "FacebookAI/roberta-base", "albert/albert-base-v2"])
def test_a_prefix_stands_before_the_first_text_also_after_saving(name, tmp_path):
    stock = AutoTokenizer.from_pretrained(name)
    with_prefix(AutoTokenizer.from_pretrained(name), "query: ").save_pretrained(tmp_path)
    stock_config = AutoConfig.from_pretrained(name)
    stock_config.save_pretrained(tmp_path)
    for second in (None, "a river"):
        assert dict(AutoTokenizer.from_pretrained(tmp_path)(" blue sky", second)) == dict(
            stock("query: blue sky", second)
        )


def test_a_prefix_reaches_every_chunk_and_pipeline(kind, encoder, tmp_path):
    predictor = graphpool.train(
        ROWS, model=kind, encoder=encoder, prefix="blue table", output=tmp_path, **tiny.SETTINGS[kind]
    )
    classify, seen, text = pipeline("text-classification", model=str(tmp_path)), [], tiny.filler(20)
    classify.model.model.encoder.register_forward_pre_hook(
        lambda _, __, inputs: seen.extend(inputs["input_ids"].tolist()), with_kwargs=True
    )
    assert classify(text)[0]["score"] == pytest.approx(predictor.predict(text)[0]["score"], abs=1e-5)
    assert [row[:3] for row in seen] == [tiny.tokenizer()("blue table").input_ids[:3]] * (3 if kind == "hipool" else 1)
    spans = predictor.explain(text).spans
    assert (spans[0].start, spans[-1].end) == (0, len(text))


def test_a_blend_with_few_examples_gives_the_same_scores_in_pipeline(tmp_path, monkeypatch):
    wide = tiny.save_encoder(tmp_path / "wide", hidden_size=256, num_hidden_layers=1)
    texts = [row["text"] for row in tiny.labelled_rows(6, seed=1)]
    graphpool.train(tiny.labelled_rows(20), encoder=wide, output=tmp_path / "model")
    predictor = graphpool.Predictor.from_pretrained(tmp_path / "model")
    expected = [answer["score"] for answer in pipeline("text-classification", model=str(tmp_path / "model"))(texts)]
    assert [answer["score"] for answer in predictor.predict(texts)] == pytest.approx(expected, abs=1e-5)

    def chosen(rows, unlabelled=None, **values):
        data = read_training_data(tiny.labelled_rows(rows), ReadOptions(), None, unlabelled)
        return choose_settings(Request.of(encoder=wide, **values), data).backend

    monkeypatch.setattr("graphpool.assembly.choices._MOST_TEXTS_IN_FLOAT32", 25)
    assert [chosen(20), chosen(22), chosen(20, texts), chosen(20, backend="int8")] == ["torch", None, None, "int8"]
