"""Two real CPU processes on loopback give what one process gives."""

import json
import sys

import pytest
import torch
from safetensors.torch import load_file

from tests import tiny
from tests.processes import cli, free_port, json_lines, run, torchrun
from tests.workflows import distributed_worker, stock

pytestmark = pytest.mark.slow


def test_ddp_and_fsdp_give_the_single_process_weights(tmp_path):
    models = {"vispool": tiny.save_checkpoint(tmp_path / "vispool", "vispool")}
    models["hipool"] = tiny.save_checkpoint(tmp_path / "hipool", "hipool", token_budget=24)
    models["blend"] = tiny.save_checkpoint(tmp_path / "blend", "hipool blend", token_budget=24)
    run([*torchrun(), distributed_worker.__file__, *(tmp_path / kind for kind in models)])

    for kind, model in models.items():
        examples = stock.examples(distributed_worker.LENGTHS)
        arguments = {"per_device_train_batch_size": 2, "train_sampling_strategy": "sequential"}
        stock.trainer(model, tmp_path / "single", examples, **arguments).train()
        for way in ("ddp", "fsdp"):
            found = load_file(tmp_path / kind / way / "model.safetensors")
            torch.testing.assert_close(found, model.state_dict(), rtol=1e-4, atol=1e-5)


def accelerate_launch():
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    return [*launcher, "--main_process_ip", "127.0.0.1", "--main_process_port", free_port()]


def two_machines(command):
    """Start the command as two nodes of one process each, and return the first node's result."""
    from concurrent.futures import ThreadPoolExecutor

    node = [sys.executable, "-m", "torch.distributed.run", "--nnodes", 2, "--nproc_per_node", 1]
    node += ["--master_addr", "127.0.0.1", "--master_port", free_port()]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, ([*node, "--node_rank", rank, *command] for rank in (0, 1)))
    assert second.stdout == ""
    return first


@pytest.mark.skipif(torch.cuda.is_available(), reason="compares CPU processes")
@pytest.mark.parametrize(
    ("launch", "settings"),
    [
        (
            lambda command: run([*torchrun(), *command]),
            ["hipool", "chunk_length=12", "token_budget=24", "learning_rate=0.1"],
        ),
        (lambda command: run([*accelerate_launch(), *command]), ["vispool"]),
        (two_machines, ["hipool", "chunk_length=12"]),
    ],
    ids=["torchrun", "accelerate", "two-nodes-frozen"],
)
def test_train_gives_the_single_process_model_and_writes_once(launch, settings, tmp_path):
    encoder = tiny.save_encoder(tmp_path / "encoder", dropout=0.0)
    tiny.write_jsonl(tmp_path / "data" / "train.jsonl", tiny.labelled_rows(16, words=(1, 50)))
    tiny.write_jsonl(tmp_path / "data" / "validation.jsonl", tiny.labelled_rows(5, seed=1))
    command = ["train", tmp_path / "data", "--encoder", encoder, "--epochs", 1, "--model", settings[0]]
    command += [f"--set={value}" for value in (*settings[1:], "graph_dropout=0", "optim=sgd", "head_learning_rate=0.1")]

    done = launch(["-m", "graphpool_cli", *command, "-o", tmp_path / "two", "--set=per_device_train_batch_size=2"])
    cli(*command, "-o", tmp_path / "one", "--set=per_device_train_batch_size=4")
    assert len(json_lines(done.stdout)) == done.stderr.count("Saved the model") == 1
    weights = [load_file(tmp_path / name / "model.safetensors") for name in ("two", "one")]
    torch.testing.assert_close(*weights, rtol=1e-4, atol=1e-5)


def test_two_processes_share_a_blends_encoding(encoder, tmp_path):
    unlabelled = [{"text": tiny.filler(20, seed)} for seed in range(6)]
    data = tiny.write_jsonl(tmp_path / "data.jsonl", tiny.labelled_rows(16, words=(1, 50)) + unlabelled)
    command = ["train", data, "--encoder", encoder, "--model=hipool", "--set=chunk_length=12"]
    done = run([*torchrun(), "-m", "graphpool_cli", *command, "-o", tmp_path / "two"])
    said = [line for line in done.stderr.splitlines() if "Encoding" in line]
    assert said == ["Encoding 8 train texts.", "Encoding 3 unlabelled texts.", "Encoding 2 label names."]
    assert len(json_lines(done.stdout)) == 1
    assert "Encoding" not in cli(*command, "-o", tmp_path / "one").stderr
    # Fitting enlarges the rounding, which differs between two processes on some processors.
    weights = [load_file(tmp_path / name / "model.safetensors") for name in ("two", "one")]
    torch.testing.assert_close(*weights, rtol=2e-3, atol=2e-3)


def test_predict_and_evaluate_write_each_result_once_and_in_order(tmp_path):
    tiny.save_checkpoint(tmp_path / "model", "hipool", id2label={0: "bad", 1: "good", 2: "plain"})
    data = tiny.write_jsonl(tmp_path / "data.jsonl", tiny.labelled_rows(7, words=(1, 50)))
    shared = json_lines(run([*torchrun(), "-m", "graphpool_cli", "predict", tmp_path / "model", data]).stdout)
    alone = json_lines(cli("predict", tmp_path / "model", data).stdout)
    assert [row["score"] for row in shared] == pytest.approx([row["score"] for row in alone], abs=1e-5)
    shared = run([*torchrun(), "-m", "graphpool_cli", "evaluate", tmp_path / "model", data]).stdout
    assert json.loads(shared) == json.loads(cli("evaluate", tmp_path / "model", data).stdout)


@pytest.mark.skipif(torch.cuda.is_available(), reason="compares CPU processes")
def test_two_processes_tune_the_encoder_as_one_does(encoder, tmp_path):
    data = tiny.write_jsonl(tmp_path / "data.jsonl", tiny.labelled_rows(35, words=(1, 50)))
    command = ["train", data, "--recipe", "best", "--encoder", encoder, "--model", "hipool", "--epochs", 3]
    command += ["--set=chunk_length=12", "--set=learning_rate=1e-3"]

    done = run([*torchrun(), "-m", "graphpool_cli", *command, "-o", tmp_path / "two"])
    cli(*command, "-o", tmp_path / "one")
    assert done.stderr.count("The run should take") == done.stderr.count("Saved the model") == 1
    two, one = (json.loads((tmp_path / name / "training.json").read_text())["tuning"] for name in ("two", "one"))
    assert two["kept"] and one["kept"]
    assert two["tuned"]["loss"] == pytest.approx(one["tuned"]["loss"], rel=0.02)


@pytest.mark.skipif(torch.cuda.is_available(), reason="compares CPU processes")
def test_two_processes_choose_the_depth_that_one_does(tmp_path):
    encoder = tiny.save_encoder(tmp_path / "encoder", num_hidden_layers=4)
    data = tiny.write_jsonl(tmp_path / "data.jsonl", tiny.labelled_rows(320, words=(8, 16)))
    command = ["train", data, "--encoder", encoder, "--model", "hipool", "--set=chunk_length=12"]

    run([*torchrun(), "-m", "graphpool_cli", *command, "-o", tmp_path / "two"])
    cli(*command, "-o", tmp_path / "one")
    two, one = (json.loads((tmp_path / name / "training.json").read_text())["encoded"] for name in ("two", "one"))
    assert two == one == {"layers": 2, "of_layers": 4, "texts": 320}
