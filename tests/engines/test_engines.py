"""Runs the manual's examples on the real engines, each with two workers on loopback. `make test-engines` runs these."""

import sys
import tempfile
from importlib.util import find_spec

import pandas as pd
import pytest

from graphpool import Predictor
from tests import tiny
from tests.processes import run_python
from tests.workflows.test_manual import blocks

pytestmark = [pytest.mark.slow, pytest.mark.engines]

TEXTS = pd.DataFrame({"id": range(4400), "text": [tiny.filler(n % 9, n) or None for n in range(4400)]})
COUNT_LOADS = """
import graphpool
from tests.engines.counting import CountedPredictor
graphpool.Predictor = CountedPredictor
"""
START_RAY = """
import ray
ray.init(address="local", num_cpus=3, num_gpus=0, include_dashboard=False, object_store_memory=200_000_000)
"""
SPARK_OPTIONS = {
    "spark.master": "local[2]",
    "spark.ui.enabled": "false",
    # A job this short gains nothing from Java's optimising compiler.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # Each file becomes a task, so that a worker gets several.
    "spark.sql.files.maxPartitionBytes": "1m",
}


def needs(package):
    return pytest.mark.skipif(find_spec(package) is None, reason="`make test-engines` installs the engines")


@pytest.fixture
def check_example(tmp_path):
    """Runs the example that has some words, and compares its results with those of `predict`."""
    tiny.save_checkpoint(tmp_path / "model", "hipool blend")
    for name in ("texts", "loads"):
        (tmp_path / name).mkdir()
    for number in range(4):
        TEXTS[1100 * number : 1100 * (number + 1)].to_parquet(tmp_path / "texts" / f"{number}.parquet", index=False)

    def check(words, output, setup="", **variables):
        (example,) = [block for block in blocks("docs/scale.md", "python") if words in block]
        run_python(COUNT_LOADS + setup + example, cwd=tmp_path, env={"LOADS": str(tmp_path / "loads"), **variables})

        found = pd.read_parquet(tmp_path / output).sort_values("id")
        expected = Predictor.from_pretrained(tmp_path / "model").predict(tmp_path / "texts")
        assert list(found["id"]) == [record["id"] for record in expected] == list(TEXTS["id"])
        assert list(found["label"]) == [record["label"] for record in expected]
        assert list(found["score"]) == pytest.approx([record["score"] for record in expected], abs=1e-5)
        calls_of_workers = [path.read_text().split() for path in (tmp_path / "loads").iterdir()]
        # An engine may give every batch to the worker that is ready first.
        assert {calls.count("loaded") for calls in calls_of_workers} == {1}
        assert any("reused" in calls for calls in calls_of_workers)

    return check


def test_dataset_map(check_example, tmp_path):
    check_example("num_proc", "scored.parquet", HF_HOME=str(tmp_path / "hf"), HF_HUB_OFFLINE="1")


@needs("pyspark")
def test_spark(check_example):
    options = " ".join(f"--conf {name}={value}" for name, value in SPARK_OPTIONS.items())
    check_example(
        "mapInPandas",
        "scored",
        PYSPARK_SUBMIT_ARGS=f"{options} pyspark-shell",
        PYSPARK_PYTHON=sys.executable,
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="localhost",
    )


@needs("ray")
def test_ray(check_example, tmp_path):
    # Without this file Ray asks the cloud providers' metadata addresses where it runs, even with its statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    # Ray keeps sockets in its folder, whose path must therefore be short.
    with tempfile.TemporaryDirectory() as ray_folder:
        check_example(
            "map_batches",
            "scored",
            START_RAY,
            HOME=str(tmp_path),
            RAY_TMPDIR=ray_folder,
            RAY_USAGE_STATS_ENABLED="0",
            # Despite its name, this keeps Ray on loopback on every system.
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
