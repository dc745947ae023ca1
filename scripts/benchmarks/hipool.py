"""Measures HiPool's speed and memory."""

from typing import Any

import torch

from graphpool import HiPoolForSequenceClassification, load_tokenizer
from graphpool.data.texts import Example
from graphpool.encoding.batching import compute_logits
from graphpool.encoding.features import Featurizer

from .measuring import TWO_LAYER_BERT, Row, Setup, in_new_process, peak_megabytes, seconds


def _load(setup: Setup, **options: Any) -> tuple[Any, Any]:
    model = HiPoolForSequenceClassification.from_encoder_pretrained(TWO_LAYER_BERT, **options).to(setup.device)
    return model, load_tokenizer(TWO_LAYER_BERT, model.config)


@torch.no_grad()
def padding(setup: Setup) -> list[Row]:
    """Counts the positions and the real tokens that reach the encoder. Only its input matters, so it has no layers."""
    model, tokenizer = _load(setup, text_config={"num_hidden_layers": 0})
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


def _training_peak(setup: Setup, tokens: int) -> float:
    model, tokenizer = _load(setup)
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
    model, tokenizer = _load(setup)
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
