"""A run takes the prompt from an encoder's setup for sentence-transformers, and names what it does not take."""

import json
import shutil

import pytest
from transformers import AutoTokenizer

import graphpool
from tests import tiny

ROWS = tiny.labelled_rows(12)


def set_up(encoder, folder, pooling, modules=("Pooling", "Normalize"), **config):
    shutil.copytree(encoder, folder)
    listed = [{"path": f"1_{kind}", "type": f"sentence_transformers.models.{kind}"} for kind in modules]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    (folder / "config_sentence_transformers.json").write_text(json.dumps(config))
    return folder


def tokens(tokenizer):
    return tokenizer.convert_ids_to_tokens(tokenizer("stone").input_ids)


def test_the_default_prompt_is_the_prefix_unless_one_is_given(encoder, tmp_path, caplog):
    prompts = {"prompts": {"query": "blue river ", "other": "seven "}, "default_prompt_name": "query"}
    folder = set_up(encoder, tmp_path / "encoder", {"pooling_mode_mean_tokens": True}, **prompts)
    for prefix, expected in ((None, ["blue", "river"]), ("walk", ["walk"]), ("", [])):
        predictor = graphpool.train(ROWS, encoder=folder, model="vispool", prefix=prefix)
        assert tokens(predictor.tokenizer) == ["[CLS]", *expected, "stone", "[SEP]"]
    graphpool.init(folder, model="vispool", output=tmp_path / "start")
    assert tokens(AutoTokenizer.from_pretrained(tmp_path / "start"))[1:3] == ["blue", "river"]
    assert "does not take over" not in caplog.text


def test_a_run_that_began_without_the_prompt_resumes_without_it(encoder, tmp_path):
    folder = set_up(encoder, tmp_path / "encoder", {})
    options = {"encoder": folder, "model": "vispool", "output": tmp_path / "model"}
    first = graphpool.train(ROWS, **options)
    prompts = {"prompts": {"query": "blue "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    assert graphpool.train(ROWS, resume=True, **options).checksum == first.checksum


def test_the_pooling_of_earlier_versions_is_named(encoder, tmp_path, caplog):
    pooling = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    graphpool.train(ROWS, encoder=set_up(encoder, tmp_path / "encoder", pooling), dry_run=True)
    assert caplog.text.count("with cls pooling, which") == 1


@pytest.mark.slow
def test_what_sentence_transformers_itself_saves_is_understood(encoder, tmp_path, caplog):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer

    modules = [Transformer(encoder), Pooling(16, "cls"), Dense(16, 8), Normalize()]
    model = SentenceTransformer(modules=modules, prompts={"query": "blue river "}, default_prompt_name="query")
    model.save(str(tmp_path), create_model_card=False)
    predictor = graphpool.train(ROWS, encoder=tmp_path, model="vispool")
    assert predictor.tokenizer("stone").input_ids == model.tokenizer("blue river stone").input_ids
    assert "with cls pooling and a Dense layer, which" in caplog.text
