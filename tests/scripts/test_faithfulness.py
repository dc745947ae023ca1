import json

from graphpool.explanations.evidence import Span
from scripts import faithfulness
from tests import tiny
from tests.explanations import cues


def test_exactly_a_fifth_is_deleted_in_the_order_given():
    assert faithfulness.without_a_fifth("abcdefghijklmnopqrst", [Span(17, 20, 1), Span(2, 9, 0)]) == "abdefghijklmnopq"


def test_deleting_the_top_spans_hurts_a_trained_model_most(tmp_path, capsys):
    cues.train_detector(tmp_path / "model", chunk_overlap=0)
    rows = [{"text": cues.document(100, position, seed=position)} for position in range(0, 100, 5)]
    data = tiny.write_jsonl(tmp_path / "data.jsonl", [*rows, {"text": "too short"}])
    capsys.readouterr()
    faithfulness.main([str(tmp_path / "model"), data, "--min-words=100"])
    result = json.loads(capsys.readouterr().out)
    assert result["texts"] == 20 and result["top_drop"] > max(0.5, 2 * result["random_drop"])
