"""Checkpoints load without graphpool, and in every later version of it."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

import graphpool
from graphpool import GraphpoolError
from tests import tiny
from tests.processes import WITHOUT_GRAPHPOOL, cli, run_python
from tests.workflows import stock

RELEASED = Path(__file__).parent.parent / "released"
TEXT = tiny.filler(40)

LOAD_AND_SAVE_AGAIN = f"""{WITHOUT_GRAPHPOOL}
import json
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer, pipeline

def read(folder):
    config = AutoConfig.from_pretrained(folder, trust_remote_code=True)
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=True)
    inputs = tokenizer({TEXT!r}, return_tensors="pt")
    base = AutoModel.from_pretrained(folder, trust_remote_code=True)
    model = AutoModelForSequenceClassification.from_pretrained(folder, trust_remote_code=True)
    classify = pipeline("text-classification", model=folder, trust_remote_code=True)
    print(json.dumps({{
        "readout": config.readout,
        "pooled": base(**inputs).pooler_output.tolist(),
        "logits": model(**inputs).logits.tolist(),
        "score": classify({TEXT!r})[0]["score"],
    }}))
    return model, tokenizer

for folder in sys.argv[1:]:
    for part in read(folder):
        part.save_pretrained(folder + "_again")
    read(folder + "_again")
"""


@pytest.mark.slow
def test_every_checkpoint_stands_alone_and_so_does_its_copy(encoder, tmp_path):
    data, folders = tiny.write_jsonl(tmp_path / "data.jsonl", tiny.labelled_rows(12)), []
    for kind in tiny.CLASSIFIERS:
        model = tiny.save_checkpoint(tmp_path / kind, kind, readout="max", layer_norm=False)
        stock.trainer(model, tmp_path / f"{kind}_trainer", save_strategy="epoch").train()
        chunks = ["--set", "chunk_length=12"] * (kind == "hipool")
        command = ["train", data, "-o", tmp_path / f"{kind}_cli", "--model", kind, "--encoder", encoder, "--epochs", 1]
        cli(*command, "--set", "readout=max", *chunks)
        graphpool.train(
            data, output=tmp_path / f"{kind}_blend", model=kind, encoder=encoder, readout="max", **tiny.SETTINGS[kind]
        )
        folders += [
            tmp_path / kind,
            tmp_path / f"{kind}_trainer" / "checkpoint-2",
            tmp_path / f"{kind}_cli",
            tmp_path / f"{kind}_blend",
        ]

    done = run_python(LOAD_AND_SAVE_AGAIN, *folders, cwd=tmp_path, env={"HF_MODULES_CACHE": str(tmp_path / "modules")})
    results = [json.loads(line) for line in done.stdout.splitlines()]
    for folder, original, copy in zip(folders, results[::2], results[1::2], strict=True):
        # No flag here: with the package imported, its classes win.
        model = AutoModelForSequenceClassification.from_pretrained(folder)
        assert type(model) in tiny.CLASSIFIERS.values()
        inputs = AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")
        logits = model(**inputs).logits
        assert original == copy
        assert original["readout"] == AutoConfig.from_pretrained(folder).readout == "max"
        torch.testing.assert_close(torch.tensor(original["logits"]), logits)
        torch.testing.assert_close(torch.tensor(original["pooled"]), AutoModel.from_pretrained(folder)(**inputs)[1])
        assert original["score"] == pytest.approx(logits.softmax(dim=-1).max().item())
        assert not list(folder.glob("*model*.bin"))


@pytest.mark.slow
def test_importing_graphpool_loads_only_the_models():
    done = run_python("import sys, graphpool; print(*sorted(sys.modules))")
    loaded = {name.split(".")[1] for name in done.stdout.split() if name.startswith("graphpool.")}
    assert loaded == {"configuration", "modeling"}
    assert not {"datasets", "evaluate", "typer"} & set(done.stdout.split())


@pytest.mark.parametrize(
    "folder", sorted(RELEASED.glob("format-*/*pool")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_a_released_checkpoint_gives_its_logits(folder):
    expected = json.loads((folder / "expected.json").read_text())
    model, report = AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    inputs = AutoTokenizer.from_pretrained(folder)(expected["texts"], padding=True, return_tensors="pt")
    torch.testing.assert_close(model(**inputs).logits, torch.tensor(expected["logits"]), rtol=1e-4, atol=1e-5)


def test_a_newer_format_is_refused_before_its_options_are_read(kind, tmp_path):
    folder = shutil.copytree(RELEASED / "format-1" / kind, tmp_path / kind)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"format_version": 99, "readout": "new"}))
    with pytest.raises(GraphpoolError, match=r"format_version 99.*Upgrade graphpool"):
        AutoModelForSequenceClassification.from_pretrained(folder)
