import pytest

from tests import tiny


@pytest.fixture
def train(encoder, tmp_path):
    """The start of a quick train command on `rows`, which writes to tmp_path / "model"."""

    def command(rows=None, model="vispool", output="model"):
        data = tiny.write_jsonl(tmp_path / "data.jsonl", rows or tiny.labelled_rows(20))
        chosen = ["--model", model] * bool(model) + ["--set=chunk_length=12"] * (model == "hipool")
        return ["train", data, "--output", tmp_path / output, "--encoder", encoder, *chosen]

    return command
