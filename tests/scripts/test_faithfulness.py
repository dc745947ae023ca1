import json

from graphpool.inference.explanation import Span
from scripts import faithfulness
from tests import tiny


def test_exactly_a_fifth_is_deleted_in_the_order_given():
    assert faithfulness.without_a_fifth("abcdefghijklmnopqrst", [Span(17, 20, 1), Span(2, 9, 0)]) == "abdefghijklmnopq"


def test_deleting_the_top_spans_hurts_a_trained_model_most(trained, tmp_path, capsys):
    data = tiny.write_jsonl(tmp_path / "data.jsonl", tiny.labelled_rows(30, words=(48, 48)))
    faithfulness.main([str(trained), data, "--min-words=40"])
    result = json.loads(capsys.readouterr().out)
    assert result["texts"] == 30 and result["top_drop"] > max(0.1, 2 * result["random_drop"])
