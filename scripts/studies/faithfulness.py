"""Measures whether the sentences and the words that `explain` scores highest carry the prediction."""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphpool import Predictor
from graphpool.explanations.evidence import Explanation
from graphpool.explanations.spans import Span

_RANDOM_DRAWS = 2
_LIME_SAMPLES = 100
# The sentences that decide each label. The last of each is used only in test texts.
_PLANTED = {
    "refund": [
        "I want my money back for this ticket.",
        "Please return the price of my ticket to me.",
        "I am asking the cinema to refund what I paid.",
        "They owe me a refund of my money.",
    ],
    "booking": [
        "I would like to book two more seats for Friday.",
        "Please reserve a seat for me at the next showing.",
        "I am asking the cinema to hold a place for me tomorrow.",
        "Can I book a seat for next week?",
    ],
}


def without(text: str, spans: Sequence[Span]) -> str:
    """Returns the text with these spans deleted."""
    for span in sorted(spans, reverse=True):
        text = text[: span.start] + text[span.end :]
    return text


def _timed(action: Callable[[], Any]) -> tuple[Any, float]:
    """Returns an action's result and its processor time, which other work on the machine does not add to."""
    started = time.process_time()
    result = action()
    return result, time.process_time() - started


def _drops(predictor: Predictor, explanations: list[Explanation], sentence_scores: list[Any]) -> list[float]:
    """Returns how far each text's label falls in probability without the tenth of its sentences that score highest."""
    shortened = []
    for explanation, scores in zip(explanations, sentence_scores, strict=True):
        tenth = max(round(len(explanation.spans) / 10), 1)
        best = np.argsort(scores)[::-1][:tenth]
        shortened.append(without(explanation.text, [explanation.spans[index] for index in best]))
    drops = []
    for explanation, record in zip(explanations, predictor.predict(shortened), strict=True):
        label = str(explanation.label)
        drops.append(explanation.prediction["scores"][label] - record["scores"][label])
    return drops


def _lime_weights(predictor: Predictor, explanation: Explanation) -> list[float]:
    """Returns LIME's weight for each sentence. LIME deletes words, so it gets the sentences' numbers as its words."""
    from lime.lime_text import LimeTextExplainer

    spans = {str(number): span for number, span in enumerate(explanation.spans)}
    label_index = predictor.labels.index(str(explanation.label))

    def probabilities(samples: list[str]) -> Any:
        texts = []
        for sample in samples:
            kept = set(sample.split())
            texts.append(without(explanation.text, [span for number, span in spans.items() if number not in kept]))
        return predictor.predict_proba(texts)[:, [label_index]]

    found = LimeTextExplainer(random_state=0).explain_instance(
        " ".join(spans), probabilities, labels=[0], num_features=len(spans), num_samples=_LIME_SAMPLES
    )
    weights = dict(found.as_list(0))
    return [weights[number] for number in spans]


def _beside_lime(predictor: Predictor, explanations: list[Explanation], our_drops: list[float]) -> dict[str, Any]:
    """Returns LIME's mean drop and ours on the same texts, and LIME's cost in predictions."""
    weights, lime_seconds = _timed(lambda: [_lime_weights(predictor, explanation) for explanation in explanations])
    lime_drops = _drops(predictor, explanations, weights)
    texts = [explanation.text for explanation in explanations]
    _, predicting_seconds = _timed(lambda: predictor.predict(texts))
    return {
        "texts": len(explanations),
        "drop": statistics.fmean(lime_drops),
        "our_drop": statistics.fmean(our_drops),
        "cost": lime_seconds / predicting_seconds,
    }


def _mean_and_error(drops: list[float]) -> dict[str, float]:
    return {"mean": statistics.fmean(drops), "error": statistics.stdev(drops) / len(drops) ** 0.5}


def deletion(predictor: Predictor, texts: list[str], lime_texts: int) -> dict[str, Any]:
    """Compares deleting the best tenth of each text's sentences with deleting a random tenth.

    Texts that get no label are left out. LIME is slow, so it explains only the first `lime_texts`.
    """
    # The first call loads what it needs, which should not be timed.
    predictor.explain(texts[0])
    records, predicting_seconds = _timed(lambda: predictor.predict(texts))
    texts = [text for text, record in zip(texts, records, strict=True) if record.get("labels") != []]
    if len(texts) < len(records):
        _, predicting_seconds = _timed(lambda: predictor.predict(texts))
    explanations, explaining_seconds = _timed(lambda: predictor.explain(texts))

    our_scores = [[span.score for span in explanation.spans] for explanation in explanations]
    our_drops = _drops(predictor, explanations, our_scores)
    generator = np.random.default_rng(0)
    random_drops = []
    for _ in range(_RANDOM_DRAWS):
        random_scores = [generator.random(len(explanation.spans)) for explanation in explanations]
        random_drops.append(_drops(predictor, explanations, random_scores))

    result: dict[str, Any] = {
        "texts": len(texts),
        "cost": explaining_seconds / predicting_seconds,
        "top": _mean_and_error(our_drops),
        "random": _mean_and_error(np.mean(random_drops, axis=0).tolist()),
    }
    if lime_texts:
        result["lime"] = _beside_lime(predictor, explanations[:lime_texts], our_drops[:lime_texts])
    return result


def _probabilities(predictor: Predictor, explanations: list[Explanation], texts: list[str]) -> NDArray[np.float64]:
    """Returns the probability [texts] that each of the texts gets for the label of its explanation."""
    outputs = [predictor.labels.index(str(explanation.label)) for explanation in explanations]
    return predictor.predict_proba(texts)[np.arange(len(texts)), outputs]


def _scores_by_deletion_alone(predictor: Predictor, explanation: Explanation) -> NDArray[np.float64]:
    """Returns scores [words] that rank each word only by how far the probability falls without it."""
    texts = [without(explanation.text, [span]) for span in explanation.spans]
    return -_probabilities(predictor, [explanation] * len(texts), texts)


def _effect(predictor: Predictor, explanations: list[Explanation], chosen: list[list[Span]]) -> dict[str, Any]:
    """Returns how far the label's probability falls without each text's chosen spans, and what it is with only them."""
    deleted = []
    kept = []
    for explanation, spans in zip(explanations, chosen, strict=True):
        deleted.append(without(explanation.text, spans))
        kept.append(" ".join(map(explanation.quote, sorted(spans))))
    whole = _probabilities(predictor, explanations, [explanation.text for explanation in explanations])
    return {
        "drop": _mean_and_error((whole - _probabilities(predictor, explanations, deleted)).tolist()),
        "alone": _mean_and_error(_probabilities(predictor, explanations, kept).tolist()),
    }


def _best(spans: list[Span], scores: Any, count: int) -> list[Span]:
    return [spans[index] for index in np.argsort(scores)[::-1][:count]]


def word_deletion(predictor: Predictor, texts: list[str]) -> dict[str, Any]:
    """Compares the words that `explain` scores highest with those that deletion alone finds, and with random ones.

    Each way chooses a fifth of a text's words. Then each chooses as many words as the first quotation has.
    """
    explanations = predictor.explain(texts)
    generator = np.random.default_rng(0)
    fifths: dict[str, list[list[Span]]] = defaultdict(list)
    quoted: dict[str, list[list[Span]]] = defaultdict(list)
    for explanation in explanations:
        words = explanation.spans
        others = {
            "deletion alone": _scores_by_deletion_alone(predictor, explanation),
            "random": generator.random(len(words)),
        }
        for way, scores in {"ours": [word.score for word in words], **others}.items():
            fifths[way].append(_best(words, scores, max(round(len(words) / 5), 1)))

        phrase = max(explanation.phrases(), key=lambda span: span.score)
        quoted["ours"].append([phrase])
        for way, scores in others.items():
            quoted[way].append(_best(words, scores, sum(phrase.start <= word.start < phrase.end for word in words)))
    return {
        "texts": len(texts),
        "fifth": {way: _effect(predictor, explanations, chosen) for way, chosen in fifths.items()},
        "quotation": {way: _effect(predictor, explanations, chosen) for way, chosen in quoted.items()},
    }


def planted_rows(texts: list[str], is_test: bool) -> list[dict[str, str]]:
    """Returns each text with one more sentence, which alone decides its label.

    Half of the test texts get a wording that no training text has.
    """
    rows = []
    for number, text in enumerate(texts):
        generator = random.Random(number)
        label = list(_PLANTED)[number % 2]
        *usual_wordings, unseen_wording = _PLANTED[label]
        gets_unseen_wording = is_test and number % 4 < 2
        sentence = unseen_wording if gets_unseen_wording else generator.choice(usual_wordings)
        parts = text.split(". ")
        parts.insert(generator.randrange(len(parts)), sentence.removesuffix("."))
        rows.append({"text": ". ".join(parts).replace("?. ", "? "), "label": label, "sentence": sentence})
    return rows


def planted(predictor: Predictor, rows: list[dict[str, str]]) -> dict[str, Any]:
    """Counts the rows that get their label, and those whose top span for that label is the planted sentence."""
    right = 0
    found = 0
    for row in rows:
        (explanation,) = predictor.explain([row["text"]], label=row["label"])
        top_span = max(explanation.spans, key=lambda span: span.score)
        if explanation.prediction["label"] == row["label"]:
            right += 1
        if explanation.quote(top_span) == row["sentence"]:
            found += 1
    return {"texts": len(rows), "right": right, "found": found}
