"""Measures VISPool's speed."""

import itertools
import random
import statistics
from functools import partial
from typing import Any

import numpy as np
import torch
import vector_vis_graph
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer, TrainerState, TrainingArguments

from graphpool import VISPoolForSequenceClassification, visibility_graph
from graphpool.data.loading import read_training_data
from graphpool.encoding.features import Featurizer, pad_batch
from graphpool.encoding.stored_tokens import StoredTokens
from graphpool.finetuning.inputs import LengthOrderedDataset
from graphpool.modeling.graphs import DenseGraph
from graphpool.readers.table import ReadOptions

from .measuring import Row, Setup, median_seconds, seconds, stepper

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


def _padded(batch: dict[str, Tensor], length: int) -> dict[str, Tensor]:
    """Pads each tensor [batch, n] with zeros to [batch, length]."""
    return {name: F.pad(tensor, (0, length - tensor.shape[1])) for name, tensor in batch.items()}


def glue_training(setup: Setup) -> list[Row]:
    """Times the mean training step over 24 batches of GLUE, beside the way in which the paper's code takes it.

    That way pads every batch to 128 tokens, so it costs the same for any batch and runs only on every sixth.
    """
    model = VISPoolForSequenceClassification.from_encoder_pretrained(DISTILBERT).to(setup.device)
    tokenizer = AutoTokenizer.from_pretrained(DISTILBERT, model_max_length=128)

    def papers_forward(**inputs: Tensor) -> Tensor:
        nodes = model.model.encoder(**inputs).last_hidden_state
        graph = DenseGraph(torch.from_numpy(np.stack(_peer_graphs(nodes))).to(nodes))
        for layer in model.model.pre_classifier.layers:
            nodes = layer(nodes, graph)
        return model.classifier(nodes[:, 0])

    our_step = stepper(model)
    papers_step = stepper(model, papers_forward)
    rows: list[Row] = []
    for task, title in (("cola", "CoLA"), ("mrpc", "MRPC")):
        examples = read_training_data(setup.data / f"glue-{task}", ReadOptions()).examples("train")
        tokens = StoredTokens(Featurizer(tokenizer, model.config), examples)
        ordered = LengthOrderedDataset(tokens, tokens.lengths)
        ordered.on_epoch_begin(TrainingArguments(per_device_train_batch_size=32, use_cpu=True), TrainerState(), None)
        starts = random.Random(0).sample(range(0, len(ordered) - 32, 32), 24)
        batches = [pad_batch([ordered[start + row] for row in range(32)], tokenizer.pad_token_id) for start in starts]
        batches = [{name: batch[name] for name in ("input_ids", "attention_mask")} for batch in batches]
        padded = [_padded(batch, 128) for batch in batches]
        if not rows:
            # Both ways warm up before the first task.
            our_step(batches[0])
            papers_step(padded[0])
        ours = []
        papers = []
        for index, batch in enumerate(batches):
            ours.append(seconds(partial(our_step, batch)))
            if index % 6 == 0:
                papers.append(seconds(partial(papers_step, padded[index])))
        peer = "padding to 128, graphs from vector-vis-graph"
        rows.append(Row(f"VISPool training step on {title}", statistics.fmean(ours), peer, statistics.fmean(papers)))
    return rows
