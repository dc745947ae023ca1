import pytest

from tests import tiny
from tests.processes import cli

# Enough for the tiny encoder to learn the cue words.
LEARNING = [
    "--epochs",
    12,
    "--set=learning_rate=3e-3",
    "--set=per_device_train_batch_size=8",
    "--set=metric_for_best_model=loss",
]


@pytest.fixture(scope="session")
def trained(encoder, tmp_path_factory):
    """The folder of a HiPool model that tells "bad" from "good" by the cue word."""
    folder = tmp_path_factory.mktemp("trained")
    data = tiny.write_jsonl(folder / "data.jsonl", tiny.labelled_rows(200, words=(2, 30)))
    graph = ["--model", "hipool", "--set=chunk_length=12", "--set=graph_hidden_size=16"]
    cli("train", data, "-o", folder / "model", "--encoder", encoder, *graph, *LEARNING)
    return folder / "model"


@pytest.fixture
def train(encoder, tmp_path):
    """The start of a quick train command on `rows`, which writes to tmp_path / "model"."""

    def command(rows=None, model="vispool", output="model"):
        data = tiny.write_jsonl(tmp_path / "data.jsonl", rows or tiny.labelled_rows(20))
        chosen = ["--model", model] * bool(model) + ["--set=chunk_length=12"] * (model == "hipool")
        return ["train", data, "--output", tmp_path / output, "--encoder", encoder, *chosen]

    return command
