"""What a blend leaves out: upper layers, some texts of a large set, and in the fast recipe the encoder itself."""

import logging
import random

import numpy as np
import pytest
import torch
from transformers import AutoModel, pipeline

import graphpool
from graphpool.blending import depth, folds, growing_sample, teaching
from graphpool.encoding.frozen_pass import FrozenPass
from graphpool.encoding.layer_stack import lower_layers
from tests import tiny


@pytest.mark.parametrize(
    ("layers", "rise", "error", "is_enough"),
    [
        (8, 0.014, 0.005, True),
        (8, 0.014, 0.024, False),
        (0, 0.014, 0.024, True),
        (0, 0.03, 0.024, False),
        (0, 0.05, 0.1, False),
    ],
)
def test_thin_evidence_keeps_the_upper_layers_but_not_an_encoder_that_shows_no_gain(layers, rise, error, is_enough):
    assert depth.does_as_well(layers, rise, error, full_loss=0.77) == is_enough


@pytest.fixture(scope="module")
def deep_encoder(tmp_path_factory):
    return tiny.save_encoder(tmp_path_factory.mktemp("deep"), num_hidden_layers=4)


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(depth, "_FEWEST_ROWS", 40)
    monkeypatch.setattr(depth, "_FEWEST_LONG_DOCUMENTS", 20)
    monkeypatch.setattr(depth, "_SAMPLE_TOKENS", 0)
    # On so few random texts, the AUROC is mostly noise.
    monkeypatch.setattr(depth, "_AUROC_ALLOWED", 0.2)


def train(rows, encoder, kind="hipool", **options):
    return graphpool.train(rows, model=kind, encoder=encoder, **tiny.SETTINGS[kind], **options)


def easy_rows(count, seed=0):
    rows = tiny.labelled_rows(count, words=(8, 25), seed=seed)
    return [row | {"text": f"{tiny.CUES[row['label']]} {row['text']} {tiny.CUES[row['label']]}"} for row in rows]


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_an_encoder_is_cut_only_where_that_keeps_its_vectors(architecture, tmp_path):
    config = tiny.encoder_config(
        architecture, **{"n_layers" if architecture == "distilbert" else "num_hidden_layers": 4}
    )
    encoder = AutoModel.from_config(config).eval()
    shorter = lower_layers(encoder, 2)
    if architecture == "modernbert":
        assert shorter is None
        return
    shorter.save_pretrained(tmp_path)
    inputs = tiny.batch(20, 20)
    wanted = encoder(**inputs, output_hidden_states=True).hidden_states[2]
    torch.testing.assert_close(AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state, wanted)


@pytest.mark.slow
def test_layers_that_add_nothing_are_left_out_of_the_checkpoint(
    deep_encoder, small_samples, kind, tmp_path, caplog, encoded
):
    rows = easy_rows(60)
    with caplog.at_level(logging.INFO, "graphpool"):
        predictor = train({"train": rows, "test": rows[:9]}, deep_encoder, kind, output=tmp_path, label_names=False)
    assert "Chose 2 of the encoder's 4 layers" in caplog.text and "full_depth=True keeps them all" in caplog.text
    assert predictor.training["encoded"] == {"layers": 2, "of_layers": 4, "texts": 60}
    assert "the first 2 of the encoder's 4 layers" in (tmp_path / "README.md").read_text()
    # A chunk's stored vectors hold the lower layers too, and a token's do not.
    assert len(encoded) == (60 if kind == "hipool" else 100)

    classify = pipeline("text-classification", str(tmp_path))
    assert len(classify.model.model.encoder.encoder.layer) == 2
    texts = [row["text"] for row in easy_rows(4, seed=1)]
    assert [one["score"] for one in classify(texts)] == pytest.approx(
        [one["score"] for one in predictor.predict(texts)]
    )
    assert predictor.evaluate(rows[:9])["accuracy"] == predictor.training["scores"]["test"]["accuracy"]


def test_all_layers_stay_on_request_and_on_thin_evidence(deep_encoder, monkeypatch):
    monkeypatch.setattr(depth.DepthTrial, "__init__", lambda *_: pytest.fail("There is nothing to try."))
    assert train(easy_rows(20), deep_encoder).model.config.text_config.num_hidden_layers == 4
    monkeypatch.setattr(depth, "_FEWEST_ROWS_PER_CLASS", 1)
    monkeypatch.setattr(depth, "_FEWEST_ROWS", 10)
    monkeypatch.setattr(depth, "_FEWEST_LONG_DOCUMENTS", 10)
    assert train(easy_rows(20), deep_encoder, full_depth=True).model.config.text_config.num_hidden_layers == 4


@pytest.mark.parametrize("needed_for", ["labels", "novelty"])
def test_a_layer_stays_if_the_labels_or_novelty_need_it(deep_encoder, small_samples, monkeypatch, needed_for):
    labels = ["a", "b", "c", "d"]
    rows = [{"text": tiny.filler(12, seed), "label": labels[seed % 4]} for seed in range(80)]
    if needed_for == "novelty":
        # The n-grams alone get every label right.
        rows = [row | {"text": f"{row['text']} " + f"x{row['label']} " * 3} for row in rows]
    monkeypatch.setattr(depth, "_AUROC_ALLOWED", 0.02)

    class Judged(Exception):
        pass

    def with_labels_in_the_top_layer(texts):
        means = {layer: torch.randn(len(texts.targets), 16) for layer in texts.layers}
        means[4][:, :4] += 6 * torch.nn.functional.one_hot(texts.targets)
        monkeypatch.setattr(
            type(texts.encoded), "layer_means", lambda _, rows: {n: m[list(rows)] for n, m in means.items()}
        )
        trial = trial_class(texts)
        raise Judged(trial.least_sufficient([2]), trial.losses(2).mean() - trial.losses(4).mean())

    trial_class = depth.DepthTrial
    monkeypatch.setattr(depth, "DepthTrial", with_labels_in_the_top_layer)
    if needed_for == "novelty":
        monkeypatch.setattr(depth, "_LOSS_ALLOWED", 10)
    with pytest.raises(Judged) as judged:
        train(rows, deep_encoder)
    chosen, rise = judged.value.args
    assert chosen == 4 and (rise > 0.5 or needed_for == "novelty")


@pytest.mark.slow
def test_an_encoder_that_adds_nothing_to_long_texts_is_dropped(
    encoder, small_samples, monkeypatch, caplog, encoded, tmp_path
):
    monkeypatch.setattr(depth, "_TOKENS_TO_DOUBT_ENCODER", 0)
    train(easy_rows(70), encoder, output=tmp_path)
    assert "layers added nothing" in caplog.text and len(encoded) == 40
    predictor = graphpool.Predictor.from_pretrained(tmp_path)
    assert predictor.model.config.text_config.num_hidden_layers == 0
    (record,) = predictor.predict(["awful river awful stone awful"], max_novelty=0.95, evidence=1)
    assert record["label"] == "bad" and record["evidence"]
    assert "# N-grams and mean embeddings" in (tmp_path / "README.md").read_text()


@pytest.mark.slow
def test_the_time_of_a_comparison_counts_the_sample_of_a_dropped_encoder(encoder, small_samples, monkeypatch, caplog):
    monkeypatch.setattr(depth, "_TOKENS_TO_DOUBT_ENCODER", 0)
    encode = FrozenPass.__call__
    day = 86_400
    monkeypatch.setattr(FrozenPass, "__call__", lambda *arguments: (encode(*arguments)[0], day))
    comparison = graphpool.compare(easy_rows(100), encoder=encoder, seeds=1, trials=1)
    assert "layers added nothing" in caplog.text
    assert comparison["models"][0]["training_seconds"] // day == 1


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"time_column": "day"}, {"encode_all": True}], ids=str)
def test_a_large_set_is_encoded_only_until_the_score_levels_off(encoder, monkeypatch, caplog, encoded, options):
    monkeypatch.setattr(folds, "_MOST_CROSS_VALIDATED", 100)
    monkeypatch.setattr(growing_sample, "_FEWEST_TOKENS", 0)
    monkeypatch.setattr(growing_sample, "_FIRST_ROWS", 40)
    rows = [row | {"day": number} for number, row in enumerate(easy_rows(600))]
    for row in rows[::7]:
        row["label"] = "good"
    # A rare label has to reach the encoder's terms too, or all its texts would be novel.
    rows += [{"text": f"zebra {tiny.filler(9, seed)}", "label": "rare", "day": 54 * seed} for seed in range(12)]
    with caplog.at_level(logging.INFO, "graphpool"):
        predictor = train({"train": rows, "test": easy_rows(30, seed=1)}, encoder, label_names=False, **options)
    texts = predictor.training["encoded"]["texts"]
    assert len(encoded) == texts + 30
    assert texts == len(rows) if "encode_all" in options else texts < 0.8 * len(rows)
    assert ("Encoding stopped" in caplog.text) == ("encode_all" not in options)
    assert predictor.training["scores"]["test"]["accuracy"] > 0.9
    assert predictor.predict(f"zebra {tiny.filler(9, 99)}", max_novelty=0.95)[0]["label"] == "rare"


def own_words(count, seed):
    """Each class has five words. A few labelled texts show only some of their pairs."""
    generator = random.Random(seed)
    words = {"a": tiny.FILLER[:5], "b": tiny.FILLER[5:10]}
    labels = ["a", "b"] * (count // 2)
    return [{"text": " ".join(generator.choices(words[label], k=6)), "label": label} for label in labels]


@pytest.mark.slow
def test_the_fast_recipe_learns_from_the_encoders_labels_and_still_has_no_layer(encoder, monkeypatch, caplog, encoded):
    monkeypatch.setattr(teaching, "_FEWEST_TEXTS", 50)
    data = {"train": own_words(8, 0), "test": own_words(100, 1)}
    options = {"recipe": "fast", "encoder": encoder, "chunk_length": 12}
    unlabelled = [row["text"] for row in own_words(200, 2)]
    alone = graphpool.train(data, unlabelled=unlabelled, teacher=False, **options)
    assert not encoded
    with caplog.at_level(logging.INFO, "graphpool"):
        taught = graphpool.train(data, unlabelled=unlabelled, **options)
    assert "so they are used" in caplog.text and encoded
    assert taught.model.config.text_config.num_hidden_layers == 0
    assert taught.model.config.blend["ngram_rows"] > alone.model.config.blend["ngram_rows"]
    assert taught.training["scores"]["test"]["accuracy"] >= alone.training["scores"]["test"]["accuracy"]


@pytest.mark.slow
def test_the_teacher_gives_no_held_out_label_away(encoder, monkeypatch):
    monkeypatch.setattr(teaching, "_FEWEST_TEXTS", 50)
    generator = random.Random(0)
    texts = [" ".join(generator.choices(tiny.VOCABULARY[5:47], k=4)) for _ in range(100)]
    rows = [{"text": text, "label": generator.choice("ab")} for text in texts]
    # Each labelled text has two relatives, which a teacher that knew its label would pass that on to.
    unlabelled = [f"{text} {tiny.filler(3, seed)}" for text in texts for seed in generator.sample(range(999), 2)]
    taught = []
    fit = teaching._Lesson.cross_validated_terms
    monkeypatch.setattr(teaching._Lesson, "cross_validated_terms", lambda self: taught.extend(fit(self)) or taught)
    graphpool.train(rows, unlabelled=unlabelled, recipe="fast", encoder=encoder, chunk_length=12)
    is_b = np.array([row["label"] == "b" for row in rows])
    assert taught and all((term.held_out.argmax(dim=1).numpy() == is_b).mean() < 0.62 for term in taught)
