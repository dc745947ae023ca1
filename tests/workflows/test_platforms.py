"""Stand-ins for what these machines lack: Windows, Apple's GPUs, several GPUs and flash attention."""

import errno
import gzip
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from transformers import AttentionInterface, PreTrainedModel, TrainingArguments
from transformers.integrations.sdpa_attention import sdpa_attention_forward

import graphpool
from graphpool.finetuning import trainer
from graphpool.modeling import token_terms
from graphpool.modeling.replay import RandomState
from graphpool.modeling.term_module import Tokens
from tests import tiny
from tests.processes import GRAPHPOOL, run, run_python

ROWS = tiny.labelled_rows(12)
_watched = []


def _refuse_as_windows_does(event, arguments):
    if _watched and event in ("os.remove", "os.rename", "shutil.rmtree"):
        paths = {os.path.realpath(one) for one in arguments[:2] if isinstance(one, str | os.PathLike)}
        in_use = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
        for descriptor in Path("/proc/self/fd").iterdir():
            with suppress(OSError):
                in_use.append(str(descriptor.readlink()))
        for path in (path for path in paths if path.startswith(_watched[0])):
            if any(one == path or one.startswith(path + "/") for one in in_use if not one.endswith("(deleted)")):
                _watched.append(Path(path).name)
                raise PermissionError(13, "The file is being used by another process", path)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_no_file_is_removed_or_renamed_while_it_is_open_or_mapped(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "_watched", [str(tmp_path)])
    sys.addaudithook(_refuse_as_windows_does)
    model, options = tmp_path / "model", {"model": "hipool", "chunk_length": 12, "cache": tmp_path / "cache"}
    kept = [graphpool.train(ROWS, encoder=encoder, output=model, epochs=2, **options)]
    kept.append(graphpool.train(ROWS, encoder=model, output=model, overwrite=True, **options))
    kept.append(predictor := graphpool.Predictor.from_pretrained(model))
    predictor.save_pretrained(model)
    predictor.predict(ROWS, output=tmp_path / "results.parquet")
    graphpool.tune(ROWS, encoder=encoder, trials=1, epochs=1, **options)
    # Only locks, whose removal is tried and may fail.
    assert set(_watched[1:]) <= {".graphpool.lock", "lock"}
    assert not (model / "checkpoints").exists() and not list((tmp_path / "cache" / "runs").iterdir())


@pytest.mark.slow
def test_output_is_utf_8_whatever_the_code_page(trained, tmp_path):
    data = tiny.write_jsonl(tmp_path / "d.jsonl", [{"id": "中文", "text": "blue"}])
    done = run(
        [*GRAPHPOOL, "predict", trained, data, "--format=csv"], env={"PYTHONIOENCODING": "cp1252"}, encoding="utf-8"
    )
    assert '"中文"' in done.stdout


FORK_POOL = """
import multiprocessing, sys, torch, graphpool

def inherited(texts):
    return predictor.predict_proba(texts)

torch.set_num_threads(2)
texts = [f"red green {'blue ' * length}" for length in range(60)]
predictor = graphpool.Predictor.from_pretrained(sys.argv[1])
expected = predictor.predict_proba(texts)
with multiprocessing.get_context("fork").Pool(2) as pool:
    for function in (predictor.predict_proba, inherited):
        torch.testing.assert_close(pool.apply_async(function, [texts]).get(120), expected, atol=1e-5, rtol=0)
print(torch.get_num_threads())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its pools")
@pytest.mark.slow
def test_a_predictor_works_in_a_fork_pool_after_its_parent_used_two_threads(trained):
    assert run_python(FORK_POOL, trained, env={"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2"}).stdout == "2\n"


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_a_full_temporary_folder_is_named_when_a_file_is_unpacked(tmp_path, monkeypatch):
    data = tmp_path / "data.csv.gz"
    data.write_bytes(gzip.compress(b"text,label\n" + b"red,a\nblue,b\n" * 20))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Path("/dev/full").open("w+b", buffering=0))  # noqa: SIM115
    with pytest.raises(graphpool.GraphpoolError, match=f"No space left.*{tmp_path}.*TMPDIR"):
        graphpool.train(data, dry_run=True)


def test_a_full_disk_is_not_taken_for_an_encoder_that_does_not_convert(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    predictor = graphpool.Predictor(tiny.model("hipool"), tiny.tokenizer(), backend="int8")
    with pytest.raises(graphpool.GraphpoolError, match="TMPDIR"):
        predictor.predict("blue")


def test_keys_on_apples_gpus_are_counted_on_the_cpu():
    class OnApplesGpu(torch.Tensor):
        is_mps = True

        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def unique(self, **options):
            raise AssertionError("Apple's GPUs confuse keys over 2**24.")

    ids, texts, starts = torch.tensor([5, 6, 5, 6, 7]), torch.tensor([0, 900, 900, 900, 900]), torch.tensor([0, 1])
    expected = token_terms.count_ngrams(Tokens(ids, texts, starts), 2**20)
    found = token_terms.count_ngrams(Tokens(ids.as_subclass(OnApplesGpu), texts, starts), 2**20)
    torch.testing.assert_close(found, expected)


def test_replay_needs_only_the_functions_that_apples_module_has(monkeypatch):
    generator = torch.Generator()
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: generator.get_state())
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, device: generator.set_state(state))

    def draw():
        return torch.rand(1).item(), torch.rand(1, generator=generator).item()

    start = RandomState([torch.device("mps", 0)])
    first, second, third = draw(), draw(), draw()
    start.restore()
    assert [draw(), draw()] == [first, second]
    with start.revisited():
        assert draw() == first
    assert draw() == third


class WithFourGpus(TrainingArguments):
    def __post_init__(self):
        super().__post_init__()
        self._n_gpu = 4


def test_several_gpus_without_a_launcher_train_on_one(encoder, monkeypatch, caplog):
    expected = graphpool.train(ROWS, encoder=encoder, epochs=1, per_device_train_batch_size=2).model.state_dict()
    monkeypatch.setattr(trainer, "TrainingArguments", WithFourGpus)
    found = graphpool.train(ROWS, encoder=encoder, epochs=1, per_device_train_batch_size=2).model.state_dict()
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert "accelerate launch --multi_gpu --num_processes 4" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [{"model": "vispool"}, {"model": "vispool", "lora": True}, {"model": "hipool", "chunk_length": 12}],
    ids=str,
)
@pytest.mark.slow
def test_flash_attention_trains_in_bf16_and_the_model_is_saved(settings, encoder, tmp_path, monkeypatch):
    calls = []

    def half_precision_only(module, query, key, value, mask, **options):
        assert torch.is_autocast_enabled("cpu") or query.dtype != torch.float32, "FlashAttention takes no float32"
        calls.append(query.dtype)
        return sdpa_attention_forward(module, query, key, value, None)

    monkeypatch.setitem(AttentionInterface._global_mapping, "flash_attention_2", half_precision_only)
    monkeypatch.setattr(
        PreTrainedModel, "_check_and_adjust_attn_implementation", lambda _, name, *a, **k: name or "sdpa"
    )
    flash = {"attn_implementation": "flash_attention_2", "bf16": True, "epochs": 1}
    predictor = graphpool.train(ROWS, encoder=encoder, output=tmp_path / "model", **flash, **settings)
    assert calls and predictor.predict("blue") == graphpool.Predictor.from_pretrained(tmp_path / "model").predict(
        "blue"
    )
