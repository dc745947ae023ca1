"""Runs the manual's examples. Most of them get a tiny encoder in place of the one that they name."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import openpyxl
import pytest
from huggingface_hub import ModelCard

import graphpool
from scripts import tables
from tests import tiny
from tests.loopback_hub import OWNER
from tests.processes import GRAPHPOOL, ROOT, cli, environment, json_lines, run, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("model_cards/*.md"))]


FENCED_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', flags=re.DOTALL | re.MULTILINE)


def fenced_blocks(page):
    """Returns the language, the title and the content of each block. Only a block of output has a title."""
    return FENCED_BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, language):
    return [content for own, title, content in fenced_blocks(page) if own == language and not title]


def outputs(page):
    return [content for _, title, content in fenced_blocks(page) if title == "Output"]


def run_commands(page):
    """Runs a page's commands, and checks that the JSON and the CSV files that it shows have the real fields."""
    for language, title, content in fenced_blocks(page):
        if language == "bash":
            for line in content.splitlines():
                printed = cli(*shlex.split(line)[1:]).stdout
        elif language == "json":
            # The tiny data has two classes, which adds the metric "f1". The manual's sample has four.
            real_fields = [field for field in json_lines(printed)[0] if field != "f1"]
            assert list(json_lines(content)[0]) == real_fields
        elif title.endswith(".csv"):
            assert content.splitlines()[0] == Path(title).read_text(encoding="utf-8-sig").splitlines()[0]


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    """Work in an empty folder, where the encoders' Hub names are paths to a tiny one."""
    monkeypatch.chdir(tmp_path)
    for name in ("FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"):
        tiny.save_encoder(tmp_path / name, max_position_embeddings=512)
    for name in ("reviews.csv", "messages.csv", "held-out.csv", "new.csv"):
        rows = [f"{row['text']},{row['label']}\n" for row in tiny.labelled_rows(20)]
        (tmp_path / name).write_text("".join(["text,label\n", *rows]))


@pytest.mark.slow
def test_the_workflows_page(in_folder, hub, tmp_path):
    cli("train", "messages.csv", "--output", "model")
    cli(*shlex.split(blocks("docs/workflows.md", "bash")[0])[1:])
    # The page ends with an accuracy of 0, 0.5 or 1. Here the model is asked again, directly.
    check = """
found = [int(model.eval()(**tokenizer(text, return_tensors="pt")).logits.argmax()) for text in data["text"]]
assert scores["accuracy"] == ((found[0] == 0) + (found[1] == 1)) / 2
assert not model.classifier.weight.equal(merged.classifier.weight)
assert classify("superb")[0]["label"] == graphpool.Predictor.from_pretrained("model").predict("superb")[0]["label"]
classify_trained = pipeline("text-classification", model="trained", trust_remote_code=True)
assert [classify_trained(text)[0]["label"] for text in data["text"]] == [f"LABEL_{number}" for number in found]
"""
    run_python("\n".join([*blocks("docs/workflows.md", "python"), check]), cwd=tmp_path, env=hub.environment)
    assert "modeling_hipool.py" in hub.repositories[f"{OWNER}/my-classifier"]


@pytest.mark.slow
def test_the_page_on_tuning_the_encoder(in_folder, tmp_path):
    run_commands("docs/best.md")
    assert json.loads((tmp_path / "model" / "training.json").read_text())["tuning"]["texts"] == 20


def test_the_readmes_python(in_folder, tmp_path, capsys):
    names = {}
    exec(blocks("README.md", "python")[0], names)
    saved = graphpool.Predictor.from_pretrained(tmp_path / "my-model")
    assert capsys.readouterr().out.strip() == str(saved.predict("Slow to start, but worth the wait."))
    assert saved.evaluate("held-out.csv")["accuracy"] > 0.9


@pytest.mark.slow
def test_the_python_page(in_folder, capsys):
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert names["vectors"].shape == (20, 16) and names["scores"].mean() > 0.7
    refusal = outputs("docs/python.md")[1]
    assert refusal in capsys.readouterr().out


@pytest.mark.slow
def test_the_readmes_commands(in_folder, tmp_path):
    for line in blocks("README.md", "bash")[0].splitlines():
        words = shlex.split(line, comments=True)[1:]
        if words[0] == "compare":
            words += ["--seeds=1", "--trials=1"]
        cli(*words)
    assert (tmp_path / "why.html").is_file() and (tmp_path / "comparison" / "comparison.md").is_file()


@pytest.mark.slow
def test_the_commands_and_short_examples(in_folder, tmp_path, capsys):
    # The page on review names a label of the manual's sample.
    for name in ("messages.csv", "held-out.csv"):
        Path(name).write_text(Path(name).read_text("utf-8").replace(",bad\n", ",billing\n"))
    for page in ("training", "checking", "review", "scale", "deploying", "explanations", "experiments"):
        run_commands(f"docs/{page}.md")
    assert (tmp_path / "results.csv").is_file() and (tmp_path / "explanation.html").is_file()
    exec(blocks("docs/models.md", "python")[0], {})
    exec(blocks("docs/few-labels.md", "python")[0], {})
    capsys.readouterr()
    exec(blocks("docs/explanations.md", "python")[0], {})
    label, *scored_words = capsys.readouterr().out.splitlines()
    assert label in ("billing", "good")
    shown_words = outputs("docs/explanations.md")[0].splitlines()[1:]
    assert [line.split()[1] for line in scored_words] == [line.split()[1] for line in shown_words]


@pytest.mark.slow
def test_the_quickstart_with_the_real_encoder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_the_sample, train_in_python = blocks("docs/index.md", "python")
    exec(write_the_sample, {})
    run_commands("docs/index.md")
    exec(train_in_python, {})
    assert capsys.readouterr().out == outputs("docs/index.md")[-1]


@pytest.mark.slow
def test_the_tutorial_with_the_real_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/tutorial.md", "python")[0], {})
    commands = map(shlex.split, "".join(blocks("docs/tutorial.md", "bash")).splitlines())
    from_names, suggest, from_few, *steps, serve, by_text, by_file = commands
    assert "Typical texts" in cli(*from_names[1:]).stderr
    assert json.loads(cli("evaluate", "first", "new/labels.csv").stdout)["accuracy"] > 0.6
    cli(*suggest[1:])
    truth = dict(line.split(",") for line in Path("labelled/labels.csv").read_text("utf-8").splitlines())
    book = openpyxl.load_workbook("next.xlsx")
    for file, label, *_ in book.active[2:17]:
        label.value = truth[Path(file.value).name]
    book.save("next.xlsx")
    assert "with the 60 unlabelled texts" in cli(*from_few[1:]).stderr
    assert json.loads(cli("evaluate", "second", "new/labels.csv").stdout)["accuracy"] > 0.7

    printed = {words[1]: cli(*words[1:]).stdout for words in steps}
    assert json.loads(printed["evaluate"])["accuracy"] > 0.7
    header, first, *others = openpyxl.load_workbook("answers.xlsx").active.values
    assert len(others) == 19 and first[0].endswith("0.eml") and first[header.index("evidence")]

    command = [*GRAPHPOOL, *serve[1:-1], "0"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as server:
        try:
            port = next(line for line in server.stderr if line.startswith("Serving")).strip().rpartition(":")[2]
            scores, document = (
                json.loads(run([word.replace("8000", port) for word in words], env={"no_proxy": "*"}).stdout)
                for words in (by_text, by_file)
            )
        finally:
            server.terminate()
    assert scores[0]["label"] == "billing" and document["label"] == first[header.index("label")]


def test_the_reference_lists_every_public_name():
    listed = re.findall(
        r"^::: graphpool\.(.*)", (ROOT / "docs/reference/interface.md").read_text("utf-8"), flags=re.MULTILINE
    )
    assert sorted(listed) == sorted(
        [*graphpool.__all__, *(f"estimators.{one}" for one in graphpool.estimators.__all__)]
    )


def test_the_plot_is_current():
    assert tables.PLOT.read_text("utf-8") == tables.cost_plot()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_tables_are_current(page):
    text = page.read_text("utf-8")
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", text)):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), flags=re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
    assert tables.with_current_tables(text) == text


def test_each_architecture_has_a_valid_card(kind):
    card = ModelCard.load(ROOT / "model_cards" / f"{kind}.md")
    assert card.data.pipeline_tag == "text-classification" and kind in card.data.tags
