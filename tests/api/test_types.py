"""What mypy says of a user's script, with graphpool laid out as it is installed."""

import re
import shutil
import sys

import pytest

from tests.processes import ROOT, run

# A line that mypy must refuse ends in the name that its error has to quote.
SCRIPT = """
from pathlib import Path
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import graphpool

predictor = graphpool.train("tickets.csv", text_column="body", learning_rate=1e-4)
assert_type(predictor, graphpool.Predictor)
assert_type(graphpool.Predictor.from_pretrained("my-model"), graphpool.Predictor)
assert_type(graphpool.train("tickets.csv", dry_run=True), graphpool.DataSummary)
assert_type(graphpool.audit("tickets.csv")[0], graphpool.AuditRecord)
assert_type(graphpool.compare("tickets.csv"), graphpool.Comparison)
assert_type(graphpool.tune("tickets.csv"), graphpool.Search)

records = predictor.predict(["A text."], top_k=2, keep_columns=["date"])
assert_type(records[0], graphpool.Prediction)
assert_type(records[0]["scores"], dict[str, float])
assert_type(records[0]["evidence"][0]["text"], str)
assert_type(records.unreadable, int)
assert_type(predictor.embed(["A text."]), NDArray[np.float32])
assert_type(predictor.evaluate("test.csv")["accuracy"], float | None)
assert_type(predictor.evaluate("test.csv", against="old")["against"], graphpool.ModelChange)
assert_type(predictor.explain("A text."), graphpool.Explanation)
assert_type(predictor.explain(["A text."])[0].spans[0], graphpool.Span)
assert_type(predictor.explain(Path("new.csv"), output="why.jsonl", resume=True), list[graphpool.Explanation])
assert_type(graphpool.explain("my-model", "A text.").to_dict(), graphpool.ExplanationRecord)
assert_type(graphpool.explain("my-model", ["A text."]), list[graphpool.Explanation])

graphpool.train("tickets.csv", epochs="three")  # train
graphpool.train("tickets.csv", learning_rate="high")  # train
graphpool.train("tickets.csv", text_colum="body")  # text_colum
predictor.predict("A text.", top_k="two")  # top_k
predictor.predict("A text.", header="yes")  # header
predictor.predict("A text.", text_colum="body")  # text_colum
predictor.evaluate("test.csv", keep_columns="date")  # keep_columns
records[0]["lable"]  # lable
"""


@pytest.mark.slow
def test_mypy_knows_the_results_and_refuses_wrong_calls(tmp_path):
    pytest.importorskip("mypy")
    package = tmp_path / "site" / "graphpool"
    shutil.copytree(ROOT / "src" / "graphpool", package)
    for name in ("configuration", "modeling"):
        shutil.copytree(ROOT / name, package / name)
    (tmp_path / "script.py").write_text(SCRIPT)

    # The cache saves reading torch again on the next run.
    options = ["--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache" / "user-script"]
    command = [sys.executable, "-m", "mypy", *options, "script.py"]
    done = run(command, cwd=tmp_path, check=False, env={"PYTHONPATH": str(package.parent)})

    errors = re.findall(r"^script\.py:(\d+): error: (.*)", done.stdout, re.MULTILINE)
    assert errors, done.stdout + done.stderr
    for number, line in enumerate(SCRIPT.splitlines(), start=1):
        messages = " ".join(message for place, message in errors if int(place) == number)
        _, _, name = line.partition("  # ")
        if name:
            assert f'"{name}"' in messages, line
        else:
            assert messages == "", line
