"""The default recipe, from labelled rows to a saved model."""

import json
import random

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file

import graphpool
from graphpool import GraphpoolError, Predictor
from graphpool.assembly.choices import choose_settings
from graphpool.blending import blend, mixing, out_of_fold
from graphpool.blending.terms.ngrams import ngram_matrix
from graphpool.data.loading import read_training_data
from graphpool.modeling.term_module import TermInputs
from graphpool.readers.table import ReadOptions
from graphpool.settings.request import Request
from tests import tiny
from tests.processes import cli, json_lines

ROWS = tiny.labelled_rows(45, words=(2, 30), labels=("bad", "good", "plain"))
TASKS = {
    "single-label": ROWS,
    "multi-label": [row | {"label": ["a", "b"][: index % 3]} for index, row in enumerate(ROWS)],
    "regression": [row | {"label": 250_000.5 + 40_000 * (index % 3)} for index, row in enumerate(ROWS)],
}


@pytest.fixture
def fit(encoder):
    return lambda rows, kind="vispool", **options: graphpool.train(
        rows, model=kind, encoder=encoder, **tiny.SETTINGS[kind] | options
    )


def logits_of(predictor, rows):
    with torch.no_grad():
        return predictor.model(
            **predictor.tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
        ).logits


@pytest.mark.parametrize("problem_type", TASKS)
@pytest.mark.parametrize("dropped", [[], [1, 2, 3, 4], [0, 5]], ids=["every term", "few terms", "no graph or n-grams"])
def test_the_saved_model_is_the_weighted_sum_of_the_fitted_terms(
    fit, kind, problem_type, dropped, tmp_path, monkeypatch
):
    seen, fit_terms = {}, blend.fit_terms
    scales = torch.tensor([0.5, 0.25, 2.0, 0.75, 1.5, 3.0], dtype=torch.float64)
    scales[dropped] = 0

    def keep(texts, fitted):
        seen.update(terms=fit_terms(texts, fitted), vectors=texts.encoded.vectors, nodes=texts.encoded.nodes(range(18)))
        seen["tokens"] = [
            texts.model.model.read_tokens(one["input_ids"][None].long(), torch.ones(1, len(one["input_ids"])))
            for one in texts.features
        ]
        return seen["terms"]

    def fixed_mix(outputs, **_):
        chosen = scales[-len(outputs) :]
        return mixing.Mix(chosen, chosen, torch.arange(outputs.shape[2]) + 0.5)

    monkeypatch.setattr(blend, "fit_terms", keep)
    monkeypatch.setattr(out_of_fold, "fit_mix", fixed_mix)
    rows = TASKS[problem_type][:18]
    fit(rows, kind, output=tmp_path, **({"chunk_overlap": 3, "max_chunks": 3} if kind == "hipool" else {}))
    predictor = Predictor.from_pretrained(tmp_path)
    graph, attention, layer_term, prototypes, embeddings_term, ngram_term = seen["terms"]
    table = ngram_term.fit

    expected, embeddings = [], predictor.model.get_input_embeddings().weight
    for row, tokens in enumerate(seen["tokens"]):
        means = [seen["vectors"][row].layer_means()[0], embeddings[tokens.ids].mean(dim=0)]
        linear = [
            ((x - term.mean) / term.deviation).double() @ term.weights
            for x, term in zip(means, [layer_term.fit, embeddings_term.fit], strict=True)
        ]
        counts = torch.from_numpy(ngram_matrix(tokens._replace(starts=tokens.starts[:1]), len(table.idf)).toarray()[0])
        tfidf = torch.where(counts > 0, 1 + counts.log(), 0) * table.idf
        ngrams = tfidf / tfidf.norm() @ table.table[table.rows] - table.offset
        nodes, sizes, mask = seen["nodes"].batch([row], "cpu")
        inputs = TermInputs(graph.node_scale(nodes), sizes, mask, {}, {})
        cosines = prototypes.fit.cosines(means[0][None])[0]
        node_terms = [graph.network(inputs)[0], attention.network(inputs)[0]]
        outputs = torch.stack([*node_terms, linear[0], cosines, linear[1], ngrams])
        expected.append(fixed_mix(outputs[:, None]).logits(outputs[:, None])[0])
    found = logits_of(predictor, rows).double()
    if problem_type == "regression":
        targets = np.array([row["label"] for row in rows])
        found = (found - targets.mean()) / targets.std()
    # The terms were fitted on float16 vectors, which can also flip an edge of VISPool's graph.
    assert (found - torch.stack(expected)).abs().amax(dim=1).quantile(0.75) < 0.02

    names = " ".join(load_file(tmp_path / "model.safetensors"))
    assert ("ngrams" in names, "pre_classifier.attention" in names) == (5 not in dropped, 1 not in dropped)


@pytest.mark.parametrize("problem_type", TASKS)
def test_it_learns_and_reports_the_scores_that_evaluate_gives(fit, kind, problem_type):
    rows = TASKS[problem_type]
    test = [
        new | {"label": old["label"]}
        for new, old in zip(tiny.labelled_rows(45, (2, 12), ("bad", "good", "plain"), seed=1), rows, strict=True)
    ]
    predictor = fit({"train": rows, "test": test}, kind)
    scores, metric = (
        predictor.training["scores"],
        {"single-label": "accuracy", "multi-label": "f1_micro"}.get(problem_type, "pearson"),
    )
    assert scores["test"][metric] > 0.8 and scores["validation"][metric] > 0.6
    # The stored vectors are float16, which can move one text across a threshold.
    assert predictor.evaluate(test) == pytest.approx(scores["test"] | {"texts": 45}, rel=0.03)
    assert predictor.training["texts"] == {"train": 45, "validation": 45, "test": 45}
    assert predictor.model.config.format_version == 3


@pytest.mark.parametrize(("copies", "is_large"), [(1, False), (2, False), (2, True)])
@pytest.mark.slow
def test_shuffled_labels_score_at_chance(fit, kind, copies, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr("graphpool.blending.folds._MOST_CROSS_VALIDATED", 100)
    generator = random.Random(0)
    rows = [
        {"text": tiny.filler(12, seed), "label": generator.choice("ab")} for seed in range(400 if is_large else 300)
    ]
    # A copy may differ in what the tokenizer ignores.
    training = fit(
        [row | {"text": row["text"].upper() if copy else row["text"]} for copy in range(copies) for row in rows], kind
    ).training
    scores = [training["scores"]["validation"]["accuracy"], *(term["score"] for term in training["terms"])]
    assert 0.35 < min(scores) <= max(scores) < 0.65, scores
    assert training["texts"]["validation"] == (len(rows) // 5 if is_large else len(rows)) * copies


def test_a_validation_split_is_scored_and_not_trained_on(fit):
    flipped = [row | {"label": "bad" if row["label"] == "good" else "good"} for row in ROWS]
    alone, beside = fit(ROWS), fit({"train": ROWS, "validation": flipped})
    torch.testing.assert_close(alone.model.state_dict(), beside.model.state_dict(), rtol=0, atol=0)
    assert beside.training["scores"]["validation"]["accuracy"] < 0.1


@pytest.mark.parametrize("labels", ["ab", "aabb", "aabbcc", "aaaaaaab", "aaaaabbbc"])
@pytest.mark.slow
def test_a_handful_of_examples_trains(fit, kind, labels):
    cues = dict(zip("abc", tiny.CUES.values(), strict=True))
    predictor = fit(
        [
            {"text": f"{cues[label]} {tiny.FILLER[row]} {cues[label]}", "label": label}
            for row, label in enumerate(labels)
        ],
        kind,
    )
    assert np.isfinite(predictor.predict_proba(list(cues.values()))).all()
    repeated = [label for label in cues if labels.count(label) > 1]
    assert [
        record["label"] for record in predictor.predict([f"{cues[label]} table {cues[label]}" for label in repeated])
    ] == repeated


def test_texts_that_are_all_the_same_are_refused(fit):
    with pytest.raises(GraphpoolError, match="as the same text"):
        fit([{"text": "blue", "label": label} for label in "abab"])


@pytest.mark.slow
def test_probabilities_are_calibrated_and_class_weights_move_them(fit):
    generator = random.Random(0)
    chances = {"awful": 0.05, "superb": 0.35}
    rows = [
        {"text": f"{cue} {tiny.filler(5, seed)}", "label": "rare" if generator.random() < chance else "usual"}
        for seed in range(300)
        for cue, chance in chances.items()
    ]
    new = [f"{cue} {tiny.filler(5, seed)}" for cue in chances for seed in range(1000, 1050)]
    plain, balanced = (
        fit(rows, "hipool", class_weights=name).predict_proba(new)[:, 0].reshape(2, -1).mean(axis=1)
        for name in ("none", "balanced")
    )
    assert plain == pytest.approx(list(chances.values()), abs=0.06)
    assert balanced == pytest.approx([4 * chance / (1 + 3 * chance) for chance in chances.values()], abs=0.1)


def test_the_command_and_the_card_show_each_term(train, tmp_path):
    done = cli(*train(ROWS, None))
    (summary,), record = json_lines(done.stdout), json.loads((tmp_path / "model" / "training.json").read_text())
    assert summary["best_epoch"] == 17 and "Chose the blend" in done.stderr and "flatter" in done.stderr
    card, lines = (
        ModelCard.load(tmp_path / "model" / "README.md").text,
        [line.split() for line in done.stderr.splitlines()],
    )
    assert [term["name"] for term in record["terms"]] == [
        "graph",
        "label attention",
        "layer 2",
        "prototypes",
        "embeddings",
        "n-grams",
    ]
    for name, score, weight, without in map(dict.values, record["terms"]):
        assert (
            f"| {name} | {score:.4f} | {weight:.2f} | {without:.4f} |" in card
            and [*name.split(), f"{score:.3f}", f"{weight:.2f}", f"{without:.3f}"] in lines
        )
    assert "can reveal which words" in card and "out-of-fold" in card


@pytest.mark.parametrize("problem_type", TASKS)
def test_a_blend_without_its_graph_is_the_one_fitted_on_a_graph_that_says_nothing(
    encoder, problem_type, cache, monkeypatch
):
    data = read_training_data({"train": TASKS[problem_type], "test": TASKS[problem_type][::4]}, ReadOptions())
    settings = choose_settings(Request("blend", {"model": "hipool", "encoder": encoder, "chunk_length": 12}), data)
    whole, fit_mix = blend.fit_blend(data, settings, cache), mixing.fit_mix
    without, count = whole.without("graph", "test").logits, len(whole.terms)

    def silenced(outputs, priors, **others):
        if len(outputs) < count:
            return fit_mix(outputs, priors=priors, **others)
        mix = fit_mix(outputs[1:], priors=priors[1:], **others)
        return mixing.Mix(*(torch.nn.functional.pad(one, (1, 0)) for one in mix[:2]), mix.bias)

    monkeypatch.setattr(out_of_fold, "fit_mix", silenced)
    silent = blend.fit_blend(data, settings, cache)
    for parameter in silent.model.model.pre_classifier.graph.parameters():
        parameter.data.normal_()
    torch.testing.assert_close(without, logits_of(silent, TASKS[problem_type][::4]), atol=0.02, rtol=1e-3)
