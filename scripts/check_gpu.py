"""Runs the CUDA tests and the GPU benchmarks. It needs no network, as it makes random models and its own tokenizer.

    python scripts/check_gpu.py [--device cpu] [--output FILE]

On a CPU the models and texts are tiny, which only shows that the script works.
"""

import argparse
import logging
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from benchmarks.measuring import Row, describe_machine, median_seconds, print_rows, stepper
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, BertTokenizer

import graphpool
from graphpool.runtime.messages import at_level
from graphpool.runtime.storage import write_json

_SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_WORDS = [f"w{number}" for number in range(30_000)]
_TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
# The shapes of e5-small-v2, DistilBERT and ModernBERT-base.
_SHAPES: dict[str, Any] = {
    "bert": {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 1536},
    "distilbert": {},
    "modernbert": {},
}


class Checks:
    """Each public method is one benchmark, and yields its rows."""

    def __init__(self, device: str, folder: Path) -> None:
        self._device = torch.device(device)
        self._folder = folder
        self._is_tiny = device == "cpu"
        self._autocast = partial(torch.autocast, self._device.type, torch.bfloat16)

    def _config(self, kind: str) -> Any:
        shape = _SHAPES[kind]
        if self._is_tiny:
            shape = shape | _TINY
        return AutoConfig.for_model(kind, **shape)

    def _ids(self, rows: int, length: int) -> torch.Tensor:
        """Returns random input_ids [rows, length], or fewer and shorter ones for the tiny models."""
        shape = (2, length // 8) if self._is_tiny else (rows, length)
        return torch.randint(len(_SPECIAL_TOKENS), len(_WORDS), shape, device=self._device)

    def _labelled_rows(self, count: int, words: int) -> list[dict[str, Any]]:
        """Returns random texts of two classes. Each class has 1,000 words, and shares half of them with the other."""
        vocabularies = [_WORDS[:1000], _WORDS[500:1500]]
        rows = []
        for number in range(count):
            label = number % 2
            text = " ".join(random.Random(number).choices(vocabularies[label], k=words))
            rows.append({"text": text, "label": label})
        return rows

    def _save_encoder(self, config: Any) -> None:
        vocabulary = [*_SPECIAL_TOKENS, *_WORDS]
        BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)}).save_pretrained(self._folder)
        AutoModel.from_config(config).save_pretrained(self._folder)

    def _hipool(self, kind: str, **options: Any) -> Any:
        config = graphpool.HiPoolConfig(text_config=self._config(kind), chunk_overlap=0, **options)
        return graphpool.HiPoolForSequenceClassification(config).to(self._device).eval()

    def replay(self) -> Iterator[Row]:
        """Checks that replaying in bf16 gives the same gradients as keeping the activations, and times both."""
        model = self._hipool("bert", token_budget=600)
        ids = self._ids(2, 4096)

        def gradient(budget: int) -> torch.Tensor:
            model.config.token_budget = budget
            with self._autocast():
                loss = model(ids, labels=torch.tensor([0, 1])).loss
            return torch.cat([one.flatten() for one in torch.autograd.grad(loss, list(model.parameters()))])

        cosine = float(torch.cosine_similarity(gradient(600), gradient(10**6), dim=0))
        assert cosine > 0.99, f"the replayed gradient has a cosine of {cosine} to the kept one"
        replayed, kept = median_seconds(partial(gradient, 600), partial(gradient, 10**6), repeats=3)
        yield Row("HiPool's backward pass in bf16, replayed", replayed, "with kept activations", kept)

    def blend(self) -> Iterator[Row]:
        """Times training a blend and predicting with it, in bf16 and in float32."""
        self._save_encoder(self._config("bert"))
        count = 40 if self._is_tiny else 1500
        words = 30 if self._is_tiny else 1000
        rows = self._labelled_rows(count, words)
        texts = [row["text"] for row in rows]
        trained = []

        def train(backend: Literal["bf16", "torch"]) -> None:
            with tempfile.TemporaryDirectory() as cache:
                predictor = graphpool.train(
                    rows, model="hipool", encoder=self._folder, backend=backend, cache=cache, use_cpu=self._is_tiny
                )
            trained.append(predictor)

        bf16, float32 = median_seconds(partial(train, "bf16"), partial(train, "torch"), repeats=1)
        one_of_each = trained[:2]
        assert min(predictor.evaluate(rows)["accuracy"] or 0 for predictor in one_of_each) > 0.9
        yield Row(f"The blend on {count:,} documents of {words:,} tokens, bf16", bf16, "float32", float32)
        bf16, float32 = median_seconds(*(partial(predictor.predict, texts) for predictor in one_of_each), repeats=1)
        yield Row("Encoding and predicting for them, bf16", bf16, "float32", float32)

    def best(self) -> Iterator[Row]:
        """Times the recipe `best` beside the default, on an encoder of BERT-base's shape."""
        self._save_encoder(AutoConfig.for_model("bert", **(_TINY if self._is_tiny else {})))
        count = 20 if self._is_tiny else 1500
        words = 30 if self._is_tiny else 1000
        rows = self._labelled_rows(count, words)
        records = {}

        def train(recipe: str) -> None:
            with tempfile.TemporaryDirectory() as cache:
                options: dict[str, Any] = {"encoder": self._folder, "cache": cache, "use_cpu": self._is_tiny}
                records[recipe] = graphpool.train(rows, recipe=recipe, model="hipool", **options).training

        tuned, frozen = median_seconds(partial(train, "best"), partial(train, "blend"), repeats=1)
        assert records["best"]["tuning"]["tuned"]["score"] > 0.9 or self._is_tiny
        yield Row(f"`best` on {count:,} documents of {words:,} tokens, BERT-base's shape", tuned, "the default", frozen)

    def vispool_step(self) -> Iterator[Row]:
        """Times a training step of VISPool and of the plain head."""
        ids = self._ids(32, 128)
        models = [
            graphpool.VISPoolForSequenceClassification(graphpool.VISPoolConfig(text_config=self._config("distilbert"))),
            AutoModelForSequenceClassification.from_config(self._config("distilbert")),
        ]
        for model in models:
            model.forward = self._autocast()(model.to(self._device).forward)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        vispool, plain = median_seconds(*(partial(stepper(model), inputs) for model in models), repeats=20)
        yield Row("VISPool's training step in bf16, DistilBERT's shape", vispool, "the plain head", plain)

    def modernbert(self) -> Iterator[Row]:
        """Times HiPool beside its own encoder, which reads the same texts whole."""
        model = self._hipool("modernbert", token_budget=32_768)
        ids = self._ids(8, 8192)
        with torch.no_grad(), self._autocast():
            chunked, whole = median_seconds(partial(model, ids), partial(model.model.encoder, ids), repeats=5)
        yield Row(f"HiPool in bf16, ModernBERT's shape, {ids.shape[1]:,} tokens", chunked, "reading it whole", whole)


def _cuda_tests_pass() -> bool:
    command = [sys.executable, "-m", "pytest", "tests/workflows/test_cuda.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], env=os.environ | {"HF_HUB_OFFLINE": "1"})
    return done.returncode == 0


@at_level("graphpool", logging.ERROR)
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args(argv)
    tests_pass = True
    if arguments.device != "cpu":
        if not torch.cuda.is_available():
            parser.error("torch finds no CUDA GPU; pass --device cpu to try the script")
        tests_pass = _cuda_tests_pass()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(arguments.device, Path(folder))
        for check in (checks.replay, checks.blend, checks.best, checks.vispool_step, checks.modernbert):
            found = list(check())
            print_rows(found)
            rows += found
    if arguments.output:
        write_json(arguments.output, {"machine": describe_machine(arguments.device), "rows": list(map(vars, rows))})
    if not tests_pass:
        sys.exit("Some CUDA tests failed.")


if __name__ == "__main__":
    main()
