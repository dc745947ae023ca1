"""A real IPython kernel, driven as Jupyter drives it."""

import json

import pytest
from jupyter_client.manager import start_new_kernel

from tests.processes import ROOT, environment

pytestmark = pytest.mark.slow


@pytest.fixture
def execute(tmp_path):
    """Runs a cell and gives its messages. With `interrupt`, it presses the stop button once a bar shows."""
    manager, client = start_new_kernel(env=environment(), cwd=str(tmp_path), startup_timeout=200)

    def run(code, interrupt=False):
        messages = []

        def receive(message):
            if interrupt and message["msg_type"] == "display_data":
                manager.interrupt_kernel()
            messages.append((message["msg_type"], message["content"]))

        client.execute_interactive(code, output_hook=receive, timeout=300, stop_on_error=False)
        return messages

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def of_kind(messages, kind):
    return [content for found, content in messages if found == kind]


def test_one_bar_tables_and_an_interrupt(execute, encoder, cache, tmp_path):
    execute(
        "import graphpool, signal\nfrom tests import tiny\nrows, options = tiny.labelled_rows(300), "
        f"{{'encoder': {encoder!r}}}"
    )
    for output in (None, "stopped"):
        stopped = execute(f"graphpool.train(rows, epochs=10_000, output={output!r}, **options)", interrupt=True)
        assert [error["ename"] for error in of_kind(stopped, "error")] == [
            "RunStopped" if output else "KeyboardInterrupt"
        ]
    assert not list(cache.glob("runs/*")) and list(tmp_path.glob("stopped/checkpoints/checkpoint-*/whole.json"))

    messages = execute("graphpool.compare(rows, epochs=8, seeds=1, trials=2, per_device_train_batch_size=4, **options)")
    (bar,) = of_kind(messages, "display_data")
    assert "<progress" in bar["data"]["text/html"] and of_kind(messages, "update_display_data")
    said = "".join(stream["text"] for stream in of_kind(messages, "stream"))
    assert "Chose vispool" in said and "\r" not in said and "it/s" not in said
    assert "<td>TF-IDF + SVM</td>" in of_kind(messages, "execute_result")[0]["data"]["text/html"]

    cells = {"(model := graphpool.train(rows, **options))": "accuracy", "model.evaluate(rows)": "texts"}
    for code, header in (cells | {"model.predict(['blue'])": "score:good"}).items():
        assert f"<th>{header}</th>" in of_kind(execute(code), "execute_result")[0]["data"]["text/html"]


def test_the_manuals_notebook(execute, tmp_path):
    cells = json.loads((ROOT / "docs" / "tutorial.ipynb").read_text(encoding="utf-8"))["cells"]
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        messages = execute("".join(cell["source"]))
        assert not of_kind(messages, "error") and of_kind(messages, "execute_result")
    assert of_kind(messages, "execute_result")[0]["data"]["text/plain"].startswith("[{'label': 'billing'")
    assert (tmp_path / "report.html").is_file()
