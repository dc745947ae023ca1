"""Pushing and pulling with the real client."""

import json

import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoModelForSequenceClassification

from tests import tiny
from tests.loopback_hub import OWNER
from tests.processes import GRAPHPOOL, WITHOUT_GRAPHPOOL, cli_error, run, run_python

PUSH = """
import sys, graphpool
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from tests.workflows import stock

for kind in sys.argv[1:]:
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(kind), AutoTokenizer.from_pretrained(kind)
    model.push_to_hub(f"{kind}-pushed")
    model.save_pretrained(f"{kind}-saved", push_to_hub=True)
    for name in ("pushed", "saved"):
        tokenizer.push_to_hub(f"{kind}-{name}")
    trainer = stock.trainer(model, f"{kind}-trainer", push_to_hub=True, learning_rate=0.0)
    trainer.train()
    trainer.push_to_hub()
    graphpool.Predictor(model, tokenizer).push_to_hub(f"{kind}-predictor")
    assert graphpool.Predictor.from_pretrained(f"tester/{kind}-predictor").labels == list(model.config.label2id)
"""
PULL = f"""{WITHOUT_GRAPHPOOL}
import json
from transformers import pipeline

for name in sys.argv[1:]:
    classify = pipeline("text-classification", model=name, trust_remote_code=True)
    print(json.dumps(classify.model(**classify.tokenizer("blue river " * 20, return_tensors="pt")).logits.tolist()))
"""


def check_loads_by_name(hub, folders_by_name, cwd):
    done = run_python(PULL, *folders_by_name, cwd=cwd, env=hub.environment)
    inputs = tiny.tokenizer()("blue river " * 20, return_tensors="pt")
    for (name, folder), line in zip(folders_by_name.items(), done.stdout.splitlines(), strict=True):
        files = set(hub.repositories[name])
        assert {"config.json", "model.safetensors", "tokenizer.json", "modeling_graphpool.py"} <= files
        assert "README.md" in files or name.endswith("-predictor")
        expected = AutoModelForSequenceClassification.from_pretrained(folder)(**inputs).logits
        torch.testing.assert_close(torch.tensor(json.loads(line)), expected)


@pytest.mark.slow
def test_stock_pushes_load_by_name_without_graphpool(hub, tmp_path):
    names = [variant.replace(" ", "-") for variant in tiny.VARIANTS]
    for name, variant in zip(names, tiny.VARIANTS, strict=True):
        tiny.save_checkpoint(tmp_path / name, variant)
    run_python(PUSH, *names, cwd=tmp_path, env=hub.environment)
    ways = ("pushed", "saved", "trainer", "predictor")
    check_loads_by_name(hub, {f"{OWNER}/{kind}-{way}": tmp_path / kind for kind in names for way in ways}, tmp_path)


@pytest.mark.slow
def test_a_failed_push_keeps_the_model_and_resume_retries_it(kind, hub, encoder, tmp_path):
    data, output = tiny.write_jsonl(tmp_path / "data.jsonl", tiny.labelled_rows(12)), tmp_path / "model"
    command = [*GRAPHPOOL, "train", data, "-o", output, "--model", kind, "--encoder", encoder]
    command += ["--push-to-hub", "trained", "--private", *["--set", "chunk_length=12"] * (kind == "hipool")]
    hub.refuses_commits = True
    failed = run(command, env=hub.environment, check=False)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert f"The model is whole in {output}" in failed.stderr and "--resume" in failed.stderr

    hub.refuses_commits = False
    (output / "private-notes.txt").write_text("not for the Hub")
    assert "already finished" in run([*command, "--resume"], env=hub.environment).stderr
    name = f"{OWNER}/trained"
    assert "private-notes.txt" not in hub.repositories[name]
    assert hub.created[name].get("private") or hub.created[name].get("visibility") == "private"
    assert f'checkpoint = "{name}"' in ModelCard(hub.repositories[name]["README.md"].decode()).text
    assert not any(str(tmp_path.parent).encode() in content for content in hub.repositories[name].values())
    check_loads_by_name(hub, {name: output}, tmp_path)


@pytest.mark.slow
def test_a_rejected_token_stops_the_run_before_it_reads_data(hub, tmp_path):
    command = [*GRAPHPOOL, "train", "absent.csv", "-o", tmp_path / "model", "--push-to-hub", "trained"]
    assert "does not accept your token" in run(command, env=hub.environment | {"HF_TOKEN": "old"}, check=False).stderr


@pytest.mark.parametrize(("repository", "message"), [("owner/name", "hf auth login"), ("a/b/c", "owner/name")])
def test_a_missing_token_or_a_bad_name_stops_it_too(repository, message, tmp_path, monkeypatch):
    monkeypatch.setattr("graphpool.publishing.hub.get_token", lambda: None)
    assert message in cli_error("train", "absent.csv", "-o", tmp_path / "model", "--push-to-hub", repository)


PRIVATE_PUSHES = """
import sys, graphpool
from huggingface_hub import create_repo
from tests import tiny

def rows():
    # Somebody creates the repository after the first check.
    create_repo("late")
    yield from tiny.labelled_rows(10)

create_repo("early")
for name, data in (("early", "absent.csv"), ("late", rows())):
    try:
        graphpool.train(data, encoder=sys.argv[1], output=name, push_to_hub=name, private=True)
    except graphpool.GraphpoolError as error:
        print(error)
"""


@pytest.mark.slow
def test_private_never_pushes_to_a_public_repository(hub, encoder, tmp_path):
    early, late = run_python(PRIVATE_PUSHES, encoder, cwd=tmp_path, env=hub.environment).stdout.splitlines()
    assert "exists and is public" in early and "exists and is public" in late and "The model is whole" in late
    assert not any(hub.repositories.values())
