"""Other users can read the saved weights, and a change to them does not go unnoticed."""

import os
import stat
import sys

import pytest
from transformers import AutoModelForSequenceClassification

import graphpool
from tests import tiny


@pytest.fixture
def saved(encoder, tmp_path):
    graphpool.train(tiny.labelled_rows(20), encoder=encoder, model="vispool", output=tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no umask for groups")
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660)])
def test_every_file_follows_the_umask(umask, mode, encoder, tmp_path):
    before = os.umask(umask)
    try:
        graphpool.train(tiny.labelled_rows(20), encoder=encoder, model="vispool", output=tmp_path / "trained")
        tiny.model("hipool").save_pretrained(tmp_path / "stock")
        plain = AutoModelForSequenceClassification.from_config(tiny.encoder_config())
        graphpool.Predictor(plain, tiny.tokenizer()).save_pretrained(tmp_path / "plain")
    finally:
        os.umask(before)
    modes = {path.relative_to(tmp_path).as_posix(): stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("*/*")}
    assert {"trained/novelty.safetensors", "stock/model.safetensors", "plain/model.safetensors"} <= modes.keys()
    assert modes == dict.fromkeys(modes, mode)


def test_damaged_weights_get_a_warning_that_names_the_file(saved, caplog):
    graphpool.Predictor.from_pretrained(saved)
    assert "checksum" not in caplog.text
    with (saved / "model.safetensors").open("r+b") as file:
        file.seek(-1024, os.SEEK_END)
        file.write(bytes(1024))
    graphpool.Predictor.from_pretrained(saved)
    assert f"{saved}/model.safetensors does not match the checksum" in caplog.text


def test_weights_that_were_saved_over_ours_load(saved, caplog):
    model = graphpool.Predictor.from_pretrained(saved).model
    model.classifier.bias.data[0] += 100
    model.save_pretrained(saved)
    assert graphpool.Predictor.from_pretrained(saved).predict("superb")[0]["label"] == "bad"
    assert "trained it further" in caplog.text
