"""What release f76bac2 itself leaves on disk, made here by running its code from the repository's history."""

import json
import pickle

import pytest
import torch
from safetensors.torch import load_file

import graphpool
from tests.processes import run_python
from tests.released.history import install_release, needs_history
from tests.released.stored_models import HIPOOL, MULTI_LABEL, RUNS, TEXTS

RELEASE = "f76bac2"
pytestmark = [pytest.mark.slow, needs_history(RELEASE)]
BLENDS = [name for name, (_, options) in RUNS.items() if "epochs" not in options]

# The run with Trainer is copied after its second checkpoint, as a kill would leave it.
# It has each row twice, and that release did not keep copies together in its holdout.
SCRIPT = """
import pickle, shutil, sys
import graphpool
from graphpool.estimators import TextClassifier
from graphpool.finetuning.checkpoints import Checkpoints
from tests.released.stored_models import HIPOOL, MULTI_LABEL, ROWS, RUNS, TEXTS

def copying(self, *arguments, on_save=Checkpoints.on_save, **keywords):
    on_save(self, *arguments, **keywords)
    saves.append(1)
    if len(saves) == 2:
        shutil.copytree("trainer", "trainer-stopped")

encoder, saves = sys.argv[1], []
for name in sys.argv[2:]:
    rows, options = RUNS[name]
    graphpool.train(rows, output=name, encoder=encoder, cache="cache", **options)
graphpool.HiPoolModel.from_encoder_pretrained(encoder, chunk_length=12).save_pretrained("by-script")
Checkpoints.on_save = copying
by_loss = HIPOOL | {"epochs": 4, "metric_for_best_model": "loss"}
predictor = graphpool.train(MULTI_LABEL * 2, output="trainer", encoder=encoder, cache="cache", **by_loss)
estimator = TextClassifier(encoder=encoder).fit([row["text"] for row in ROWS], [row["label"] for row in ROWS])
with open("pickled", "wb") as file:
    pickle.dump([(one, one.predict_proba(TEXTS)) for one in (predictor, estimator)], file)
"""


def test_its_runs_cache_and_pickles_are_still_of_use(encoder, encoded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python(SCRIPT, encoder, *BLENDS, env=install_release(RELEASE, tmp_path))
    for name in BLENDS:
        rows, options = RUNS[name]
        stored_terms = json.loads((tmp_path / name / "training.json").read_text())["terms"]
        finished = graphpool.train(rows, output=name, encoder=encoder, cache="cache", resume=True, **options)
        assert finished.training["terms"] == stored_terms

        # Training again replaces all its files, and finds every text in its cache. It never encoded the labels' names.
        options = options | {"label_names": False}
        again = graphpool.train(rows, output=name, encoder=encoder, cache="cache", overwrite=True, **options)
        assert {path.name for path in (tmp_path / name).glob("[!.]*")} == set(again.training["files"])
    assert encoded == []
    # Its handler.py differs from today's, and is still known as graphpool's own.
    graphpool.init(encoder, model="hipool", chunk_length=12, output="by-script", overwrite=True)

    # Of epochs whose scores tie, that release kept the first. The loss leaves no tie.
    graphpool.train(
        MULTI_LABEL * 2,
        output="trainer-stopped",
        encoder=encoder,
        epochs=4,
        metric_for_best_model="loss",
        resume=True,
        **HIPOOL,
    )
    resumed, unbroken = (load_file(f"{folder}/model.safetensors") for folder in ("trainer-stopped", "trainer"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=1e-6)

    for loaded, probabilities in pickle.loads((tmp_path / "pickled").read_bytes()):
        assert loaded.predict_proba(TEXTS) == pytest.approx(probabilities, abs=1e-5)
