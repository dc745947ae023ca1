"""Do the sentences that `explain` scores highest carry the prediction?"""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphpool import Predictor
from graphpool.explanations.evidence import Explanation, Span

_RANDOM_DRAWS, LIME_SAMPLES = 2, 100
# By label, and the last of each only in test texts.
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
    for span in sorted(spans, reverse=True):
        text = text[: span.start] + text[span.end :]
    return text


def _timed(action: Callable[[], Any]) -> tuple[Any, float]:
    """In seconds of the processor, which other work on the machine does not add to."""
    started = time.process_time()
    return action(), time.process_time() - started


def _drops(predictor: Predictor, explanations: list[Explanation], scores: list[Any]) -> list[float]:
    """For each text, how far its label's probability falls without the tenth of its sentences that score highest."""
    shortened = []
    for one, own in zip(explanations, scores, strict=True):
        best = np.argsort(own)[::-1][: max(round(len(one.spans) / 10), 1)]
        shortened.append(without(one.text, [one.spans[index] for index in best]))
    pairs = zip(explanations, predictor.predict(shortened), strict=True)
    return [one.prediction["scores"][str(one.label)] - record["scores"][str(one.label)] for one, record in pairs]


def _lime(predictor: Predictor, one: Explanation) -> list[float]:
    """LIME's weight for each sentence. It sees each as one word."""
    from lime.lime_text import LimeTextExplainer

    def probabilities(samples: list[str]) -> Any:
        kept = (set(sample.split()) for sample in samples)
        texts = [without(one.text, [span for n, span in enumerate(one.spans) if str(n) not in own]) for own in kept]
        return predictor.predict_proba(texts)[:, [predictor.labels.index(str(one.label))]]

    words, count = " ".join(map(str, range(len(one.spans)))), len(one.spans)
    found = LimeTextExplainer(random_state=0).explain_instance(words, probabilities, [0], None, count, LIME_SAMPLES)
    weights = dict(found.as_list(0))
    return [weights[word] for word in words.split()]


def deletion(predictor: Predictor, texts: list[str], lime_texts: int) -> dict[str, Any]:
    """On the texts that get a label. LIME explains only the first few, as it is slow."""
    predictor.explain(texts[0])
    records, predicting = _timed(lambda: predictor.predict(texts))
    texts = [text for text, record in zip(texts, records, strict=True) if record.get("labels") != []]
    if len(texts) < len(records):
        _, predicting = _timed(lambda: predictor.predict(texts))
    explanations, explaining = _timed(lambda: predictor.explain(texts))
    generator = np.random.default_rng(0)
    top = _drops(predictor, explanations, [[span.score for span in one.spans] for one in explanations])
    draws = ([generator.random(len(one.spans)) for one in explanations] for _ in range(_RANDOM_DRAWS))
    chance = np.mean([_drops(predictor, explanations, scores) for scores in draws], axis=0).tolist()
    result: dict[str, Any] = {"texts": len(texts), "cost": explaining / predicting}
    for name, drops in (("top", top), ("random", chance)):
        result[name] = {"mean": statistics.fmean(drops), "error": statistics.stdev(drops) / len(drops) ** 0.5}
    if few := explanations[:lime_texts]:
        scores, sampling = _timed(lambda: [_lime(predictor, one) for one in few])
        result["lime"] = {"texts": len(few), "drop": statistics.fmean(_drops(predictor, few, scores))}
        result["lime"] |= {"our_drop": statistics.fmean(top[: len(few)])}
        result["lime"] |= {"cost": sampling / _timed(lambda: predictor.predict(texts[: len(few)]))[1]}
    return result


def planted_rows(texts: list[str], is_test: bool) -> list[dict[str, str]]:
    """Each text with one more sentence, which alone decides its label."""
    rows = []
    for number, text in enumerate(texts):
        generator, label = random.Random(number), list(_PLANTED)[number % 2]
        sentence = _PLANTED[label][-1] if is_test and number % 4 < 2 else generator.choice(_PLANTED[label][:-1])
        parts = text.split(". ")
        parts.insert(generator.randrange(len(parts)), sentence.removesuffix("."))
        rows.append({"text": ". ".join(parts).replace("?. ", "? "), "label": label, "sentence": sentence})
    return rows


def planted(predictor: Predictor, rows: list[dict[str, str]]) -> dict[str, Any]:
    """How many rows get their label, and in how many the top span for that label is the planted sentence."""
    explanations = [predictor.explain([row["text"]], label=row["label"])[0] for row in rows]
    pairs = list(zip(explanations, rows, strict=True))
    return {
        "texts": len(rows),
        "right": sum(one.prediction["label"] == row["label"] for one, row in pairs),
        "found": sum(one.quote(max(one.spans, key=lambda span: span.score)) == row["sentence"] for one, row in pairs),
    }
