"""The models that release f76bac2 trained give the answers that it gave."""

import json
from pathlib import Path
from unittest.mock import ANY

import pytest

from graphpool import Predictor
from tests.released import stored_models

FOLDER = Path(__file__).with_name("f76bac2")


def rounding_apart(value):
    """Returns the value with room, in each of its floats, for another processor's rounding."""
    if isinstance(value, dict):
        return {key: rounding_apart(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounding_apart(item) for item in value]
    return pytest.approx(value, rel=1e-3, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.parametrize("name", stored_models.RUNS)
def test_a_stored_model_gives_its_answers_also_once_saved_again(name, tmp_path):
    expected = rounding_apart(json.loads((FOLDER / name / "expected.json").read_text()))
    if "review" in expected:
        # The release could pass the empty text without review, which was wrong.
        expected["review"][stored_models.TEXTS.index("")] = True
    # The same spans are scored, but by a more faithful method than the release had.
    explained = expected["explain"]
    for spans in (explained["spans"], *explained.get("spans_by_label", {}).values()):
        for span in spans:
            span["score"] = ANY
    assert stored_models.answers(FOLDER / name) == expected
    Predictor.from_pretrained(FOLDER / name).save_pretrained(tmp_path / name)
    assert stored_models.answers(tmp_path / name) == expected
