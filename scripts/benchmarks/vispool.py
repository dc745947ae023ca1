"""Measures VISPool's speed."""

import itertools
import statistics
from functools import partial
from typing import Any

import torch
import vector_vis_graph
from threadpoolctl import threadpool_limits
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from graphpool import VISPoolForSequenceClassification, visibility_graph

from .measuring import Row, Setup, median_seconds, stepper

DISTILBERT = "distilbert/distilbert-base-uncased"


def _peer_graphs(x: Tensor, criterion: str = "natural", limit: int = 0) -> list[Any]:
    """Returns vector-vis-graph's adjacency matrix for each series of x [batch, n, dim]."""
    build = getattr(vector_vis_graph, f"{criterion}_vvg")
    return [build(series, penetrable_limit=limit) for series in x.detach().cpu().numpy()]


@torch.no_grad()
def visibility(setup: Setup) -> list[Row]:
    """Times `visibility_graph` on one thread, beside vector-vis-graph and the Gram product alone.

    Each time is the geometric mean over both criteria and the penetrable limits 0, 2 and 5.
    """
    import numba

    encoder = AutoModel.from_pretrained(DISTILBERT).to(setup.device)
    tokenizer = AutoTokenizer.from_pretrained(DISTILBERT)
    outputs = [encoder(setup.token_rows(tokenizer, *shape)).last_hidden_state for shape in ((32, 128), (8, 512))]
    # The peer compiles itself on its first call.
    _peer_graphs(outputs[0][:1])
    torch.set_num_threads(1)
    numba.set_num_threads(1)
    rows = []
    with threadpool_limits(1):
        for x in outputs:
            times = [
                median_seconds(
                    partial(visibility_graph, x, None, criterion, limit),
                    partial(_peer_graphs, x, criterion, limit),
                    partial(torch.matmul, x, x.mT),
                    repeats=7,
                )
                for criterion, limit in itertools.product(("natural", "horizontal"), (0, 2, 5))
            ]
            ours, peer, gram = map(statistics.geometric_mean, zip(*times, strict=True))
            work = f"`visibility_graph`, {x.shape[0]} x {x.shape[1]} DistilBERT vectors"
            rows += [Row(work, ours, "vector-vis-graph", peer), Row(work, ours, "the Gram product alone", gram)]
    return rows


def training_step(setup: Setup) -> list[Row]:
    """Times a training step of VISPool beside one of the plain head. On a GPU, it also does so in bf16."""
    ids = setup.token_rows(AutoTokenizer.from_pretrained(DISTILBERT), 32, 128)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    models = (
        VISPoolForSequenceClassification.from_encoder_pretrained(DISTILBERT),
        AutoModelForSequenceClassification.from_pretrained(DISTILBERT),
    )
    steps = [partial(stepper(model.to(setup.device)), inputs) for model in models]
    work = "VISPool training step, DistilBERT, 32 x 128"
    ours, plain = median_seconds(*steps, repeats=5)
    rows = [Row(work, ours, "the plain head", plain)]
    if setup.device != "cpu":
        for model in models:
            model.forward = torch.autocast(model.device.type, torch.bfloat16)(model.forward)
        ours, plain = median_seconds(*steps, repeats=50)
        rows.append(Row(f"{work}, bf16", ours, "the plain head", plain))
    return rows
