"""Do the spans that `explain` scores highest carry the prediction?

    python scripts/faithfulness.py MODEL DATA [--split test] [--texts 100] [--min-words 2000] [--output FILE]

For long texts with a predicted label, this deletes the fifth of the characters with the highest scores, and then a
fifth made of the same spans in random order, and prints how much each lowers that label's probability.
"""

import argparse
import json
import random
import statistics
from pathlib import Path

from graphpool import Predictor
from graphpool.data.texts import stream_examples
from graphpool.explanations.evidence import Span
from graphpool.readers.table import ReadOptions
from graphpool.runtime.storage import write_json
from graphpool.task import trained_columns

RANDOM_DRAWS = 3


def without_a_fifth(text: str, spans: list[Span]) -> str:
    """Delete the spans in the order given, the last only in part, until a fifth of the text is gone."""
    characters, remaining = list(text), len(text) // 5
    for span in spans:
        length = min(span.end - span.start, remaining)
        characters[span.start : span.start + length] = [""] * length
        remaining -= length
    return "".join(characters)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--split")
    parser.add_argument("--texts", type=int, default=100)
    parser.add_argument("--min-words", type=int, default=2000)
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args(argv)

    predictor, generator = Predictor.from_pretrained(arguments.model), random.Random(0)
    options = ReadOptions(trained_on=trained_columns(predictor.model.config))
    probabilities, top_drops, random_drops = [], [], []
    for example in stream_examples(Path(arguments.data), options, arguments.split, False)[1]:
        if len(example.text.split()) < arguments.min_words:
            continue
        (explanation,) = predictor.explain([example.text])
        if explanation.label is None or explanation.prediction.get("labels") == []:
            continue
        spans = explanation.spans
        orders = [
            sorted(spans, key=lambda span: -span.score),
            *(generator.sample(spans, len(spans)) for _ in range(RANDOM_DRAWS)),
        ]
        shortened = [without_a_fifth(example.text, order) for order in orders]
        probabilities.append(explanation.prediction["scores"][explanation.label])
        top, *others = (
            probabilities[-1] - record["scores"][explanation.label] for record in predictor.predict(shortened)
        )
        top_drops.append(top)
        random_drops.append(statistics.fmean(others))
        if len(top_drops) == arguments.texts:
            break
    if len(top_drops) < 2:
        parser.error("fewer than two texts are long enough and have a predicted label; lower --min-words")

    result = {"texts": len(top_drops), "min_words": arguments.min_words, "probability": statistics.fmean(probabilities)}
    for name, drops in (("top", top_drops), ("random", random_drops)):
        result[f"{name}_drop"] = statistics.fmean(drops)
        result[f"{name}_standard_error"] = statistics.stdev(drops) / len(drops) ** 0.5
    print(json.dumps(result))
    if arguments.output:
        write_json(arguments.output, result)


if __name__ == "__main__":
    main()
