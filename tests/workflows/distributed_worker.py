"""One of two processes. Rank 0 gets texts of one chunk and rank 1 long ones. Run by test_distributed.py."""

import os
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForSequenceClassification

from tests import tiny
from tests.workflows import stock

LENGTHS = (3, 58, 5, 41)


def train_with_ddp(source, output):
    trainer = stock.trainer(
        AutoModelForSequenceClassification.from_pretrained(source),
        output,
        stock.examples(LENGTHS),
        per_device_train_batch_size=1,
        train_sampling_strategy="sequential",
        ddp_backend="gloo",
        ddp_find_unused_parameters=False,
    )
    trainer.train()
    assert isinstance(trainer.model_wrapped, torch.nn.parallel.DistributedDataParallel)
    trainer.save_model()


def train_with_fsdp(source, output):
    model, rank = AutoModelForSequenceClassification.from_pretrained(source).train(), int(os.environ["RANK"])
    mesh = init_device_mesh("cpu", (2,))
    for module in (*model.model.encoder.encoder.layer, model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    # The rates of Trainer's linear schedule over two steps.
    for length, rate in zip(LENGTHS[rank::2], (0.1, 0.05), strict=True):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        model(**tiny.batch(length), labels=torch.tensor([length % 3])).loss.backward()
        optimizer.step()
    weights = {
        name: one.full_tensor() if hasattr(one, "full_tensor") else one for name, one in model.state_dict().items()
    }
    if rank == 0:
        output.mkdir()
        save_file(weights, output / "model.safetensors")


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        train_with_ddp(folder, folder / "ddp")
        train_with_fsdp(folder, folder / "fsdp")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
