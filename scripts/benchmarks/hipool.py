"""Measures HiPool's speed and memory."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, LongformerConfig

from graphpool import HiPoolForSequenceClassification, load_tokenizer
from graphpool.assembly.new_model import build_model_and_tokenizer
from graphpool.data.holdout import hold_out
from graphpool.data.loading import read_training_data
from graphpool.data.texts import Example
from graphpool.encoding.batching import batch_budget, compute_logits, length_batches
from graphpool.encoding.features import Featurizer
from graphpool.methods import fit
from graphpool.modeling.chunking import cut_chunks
from graphpool.readers.table import ReadOptions
from graphpool.settings.request import Request, resolve_settings

from .measuring import TWO_LAYER_BERT, Row, Setup, in_new_process, median_seconds, peak_megabytes, seconds

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def _load(setup: Setup, encoder: str, **options: Any) -> tuple[Any, Any]:
    model = HiPoolForSequenceClassification.from_encoder_pretrained(encoder, **options).to(setup.device)
    return model, load_tokenizer(encoder, model.config)


@torch.no_grad()
def padding(setup: Setup) -> list[Row]:
    """Counts the positions and the real tokens that reach the encoder. Only its input matters, so it has no layers."""
    model, tokenizer = _load(setup, TWO_LAYER_BERT, text_config={"num_hidden_layers": 0})
    positions = 0
    tokens = 0

    def count(_encoder: Any, _arguments: Any, inputs: dict[str, torch.Tensor]) -> None:
        nonlocal positions, tokens
        positions += inputs["attention_mask"].numel()
        tokens += int(inputs["attention_mask"].sum())

    model.model.encoder.register_forward_pre_hook(count, with_kwargs=True)
    texts = setup.texts("20newsgroups")
    for start in range(0, len(texts), 8):
        model(**tokenizer(texts[start : start + 8], padding=True, return_tensors="pt").to(setup.device))
    work = "Encoder positions, 20 Newsgroups in arrival order, 8 a batch"
    return [Row(work, positions / 1e6, "real tokens in the chunks", tokens / 1e6, "million")]


@torch.no_grad()
def overhead(setup: Setup) -> list[Row]:
    """Times HiPool beside its bare encoder, which gets the chunks ready cut, in the batch size that suits it best."""
    model, tokenizer = _load(setup, MINILM)
    # Each text fills 13 chunks exactly: 298 tokens in the first, 148 new ones in each other, and 2 special tokens.
    ids = setup.token_rows(tokenizer, 4, 298 + 12 * 148 + 2)
    chunks = cut_chunks(ids, torch.ones_like(ids, dtype=torch.bool), None, model.config).input_ids

    def bare(size: int) -> None:
        for batch in chunks.split(size):
            model.model.encoder(batch)

    ours, *bare_times = median_seconds(partial(model, ids), *(partial(bare, size) for size in (4, 13, 52)), repeats=9)
    work = "HiPool inference, all-MiniLM-L6-v2, 52 chunks"
    return [Row(work, ours, "the bare encoder on the same chunks", min(bare_times))]


@torch.no_grad()
def against_modernbert(setup: Setup) -> list[Row]:
    """Times HiPool on one long text, beside the same encoder when it reads the text whole."""
    model, tokenizer = _load(setup, "answerdotai/ModernBERT-base", chunk_overlap=0)
    whole = AutoModel.from_pretrained("answerdotai/ModernBERT-base").to(setup.device)
    ids = setup.token_rows(tokenizer, 1, 8192)
    work = "HiPool without overlap, ModernBERT-base, 8,192 tokens"
    peer = "ModernBERT-base reading it whole"
    for warm_up in (model, whole):
        warm_up(ids[:, :300])
    return [Row(work, seconds(partial(model, ids)), peer, seconds(partial(whole, ids)))]


@torch.no_grad()
def against_longformer(setup: Setup) -> list[Row]:
    """Times HiPool with and without overlap on one long text, beside a Longformer with random weights."""
    overlapping, tokenizer = _load(setup, "FacebookAI/roberta-base")
    disjoint, _ = _load(setup, "FacebookAI/roberta-base", chunk_overlap=0)
    shape = LongformerConfig(vocab_size=len(tokenizer), attention_window=512, max_position_embeddings=4098)
    longformer = AutoModelForSequenceClassification.from_config(shape).to(setup.device).eval()
    ids = setup.token_rows(tokenizer, 1, 4096)
    passes = [partial(model, ids) for model in (overlapping, disjoint, longformer)]
    with_overlap, without_overlap, longformer_time = median_seconds(*passes, repeats=3)
    peer = "Longformer-base's shape, random weights"
    return [
        Row("HiPool, roberta-base, 4,096 tokens", with_overlap, peer, longformer_time),
        Row("HiPool without overlap, roberta-base, 4,096 tokens", without_overlap, peer, longformer_time),
    ]


def _training_peak(setup: Setup, tokens: int) -> float:
    model, tokenizer = _load(setup, TWO_LAYER_BERT)
    optimizer = torch.optim.AdamW(model.train().parameters())
    model(setup.token_rows(tokenizer, 1, tokens), labels=torch.tensor([1])).loss.backward()
    optimizer.step()
    return peak_megabytes(setup.device)


def training_memory(setup: Setup) -> list[Row]:
    """Measures the peak memory of a training step on a very long text, beside that on a shorter one."""
    long, short = (in_new_process(_training_peak, setup, tokens) for tokens in (128 * 1024, 8 * 1024))
    return [Row("Peak memory of a training step, two-layer BERT, 128k tokens", long, "8k tokens", short, "MB")]


def _inference(setup: Setup, tokens: int) -> tuple[float, float]:
    """Returns the seconds and the peak megabytes that it takes to get from a text to its logits."""
    model, tokenizer = _load(setup, TWO_LAYER_BERT)
    passage = tokenizer.decode(setup.token_rows(tokenizer, 1, 10_002)[0], skip_special_tokens=True)
    featurize = Featurizer(tokenizer, model.config)
    compute_logits(model, featurize([Example("warm-up", passage)]))
    document = Example("document", " ".join([passage] * (tokens // 10_000)))
    return seconds(lambda: compute_logits(model, featurize([document]))), peak_megabytes(setup.device)


def million_tokens(setup: Setup) -> list[Row]:
    """Measures the time and the memory for a text of a million tokens, beside those for a tenth of that."""
    long_seconds, long_megabytes = in_new_process(_inference, setup, 1_000_000)
    short_seconds, short_megabytes = in_new_process(_inference, setup, 100_000)
    work = "Tokenizing and inference, two-layer BERT, 1,000,000 tokens"
    return [
        Row(work, long_seconds, "100,000 tokens", short_seconds),
        Row(work, long_megabytes, "100,000 tokens", short_megabytes, "MB"),
    ]


def frozen_epochs(setup: Setup) -> list[Row]:
    """Times a whole run with its evaluations and checkpoints, beside one pass of the encoder over tokenized texts."""
    data = read_training_data(setup.data / "hyperpartisan", ReadOptions())
    del data.splits["test"]
    examples = list(data.examples("train"))
    values = {"num_train_epochs": 10, "freeze_encoder": True, "backend": "torch", "use_cpu": setup.device == "cpu"}
    settings = resolve_settings(Request(values=values), "hipool")
    model = build_model_and_tokenizer(settings, data)[0].to(setup.device)
    features = Featurizer(load_tokenizer(settings.encoder, model.config), model.config)(examples)

    @torch.no_grad()
    def one_pass() -> None:
        for _, inputs in length_batches(model, features, batch_budget(model)):
            model.model.encode_chunks(**inputs)

    with_validation = hold_out(data, "validation", 0.1, 0)
    with tempfile.TemporaryDirectory() as folder:
        ours = seconds(partial(fit, with_validation, settings, Path(folder), Path(folder) / "cache"))
    work = f"Ten frozen epochs on Hyperpartisan, {settings.encoder.split('/')[-1]}"
    return [Row(work, ours, "one pass of the encoder", seconds(one_pass))]
