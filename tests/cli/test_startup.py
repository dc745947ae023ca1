"""A command imports what it uses, and little else."""

import pytest

from tests import tiny
from tests.processes import json_lines, run_python

pytestmark = pytest.mark.slow

COMMAND_THEN_STATE = """
import contextlib, gc, json, sys
from graphpool_cli.main import main

with contextlib.suppress(SystemExit):
    main()
print(json.dumps({"modules": list(sys.modules), "collects": gc.isenabled(), "frozen": gc.get_freeze_count()}))
"""
FOR_TRAINER = {"datasets", "evaluate", "transformers.trainer", "graphpool.finetuning", "sklearn.svm"}
FOR_TRAINING = {"graphpool.api", "graphpool.settings", "graphpool.data.labelled_data", "pandas", "peft", "scipy"}
FOR_OTHER_INPUTS_AND_OUTPUTS = {"chardet", "fastapi", "matplotlib", "onnx", "openpyxl"}


def test_a_prediction_imports_nothing_that_only_other_work_needs(tmp_path):
    tiny.save_checkpoint(tmp_path / "model", "hipool blend")
    data = tiny.write_jsonl(tmp_path / "new.jsonl", [{"text": "blue river"}])
    prediction, state = json_lines(run_python(COMMAND_THEN_STATE, "predict", tmp_path / "model", data).stdout)
    assert 0 < prediction["score"] <= 1
    assert (FOR_TRAINER | FOR_TRAINING | FOR_OTHER_INPUTS_AND_OUTPUTS) & set(state["modules"]) == set()
    assert state["collects"] and state["frozen"]


def test_the_fast_recipe_trains_without_importing_trainer(encoder, tmp_path):
    data = tiny.write_jsonl(tmp_path / "data.jsonl", tiny.labelled_rows())
    arguments = [
        "train",
        data,
        "-o",
        tmp_path / "model",
        "--recipe=fast",
        "--encoder",
        encoder,
        "--set=chunk_length=12",
    ]
    scores, state = json_lines(run_python(COMMAND_THEN_STATE, *arguments).stdout)
    assert "validation" in scores
    assert FOR_TRAINER & set(state["modules"]) == set()
