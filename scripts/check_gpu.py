"""Run the CUDA tests and the GPU benchmarks, with no network: the weights are random and the tokenizer is made here.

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
from typing import Any

import torch
from benchmarks.measuring import Row, describe_machine, median_seconds, print_rows, stepper
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, BertTokenizer

import graphpool
from graphpool.runtime.messages import at_level
from graphpool.runtime.storage import write_json

_WORDS = [f"w{number}" for number in range(30_000)]
_TINY = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
# The shapes of e5-small-v2, DistilBERT and ModernBERT-base.
_SHAPES: dict[str, Any] = {
    "bert": {"hidden_size": 384, "num_hidden_layers": 12, "num_attention_heads": 12, "intermediate_size": 1536},
    "distilbert": {},
    "modernbert": {},
}


class Checks:
    def __init__(self, device: str, folder: Path) -> None:
        self._device, self._folder, self._is_tiny = torch.device(device), folder, device == "cpu"
        self._autocast = partial(torch.autocast, self._device.type, torch.bfloat16)

    def _config(self, kind: str) -> Any:
        return AutoConfig.for_model(kind, **_SHAPES[kind] | (_TINY if self._is_tiny else {}))

    def _ids(self, rows: int, length: int) -> torch.Tensor:
        return torch.randint(5, len(_WORDS), (2, length // 8) if self._is_tiny else (rows, length), device=self._device)

    def _hipool(self, kind: str, **options: Any) -> Any:
        config = graphpool.HiPoolConfig(text_config=self._config(kind), chunk_overlap=0, **options)
        return graphpool.HiPoolForSequenceClassification(config).to(self._device).eval()

    def replay(self) -> Iterator[Row]:
        """Under bf16, replaying must give the gradients of keeping the activations."""
        model, ids = self._hipool("bert", token_budget=600), self._ids(2, 4096)

        def gradient(budget: int) -> torch.Tensor:
            model.config.token_budget = budget
            with self._autocast():
                loss = model(ids, labels=torch.tensor([0, 1])).loss
            return torch.cat([one.flatten() for one in torch.autograd.grad(loss, list(model.parameters()))])

        cosine = float(torch.cosine_similarity(gradient(600), gradient(10**6), dim=0))
        assert cosine > 0.99, f"the replayed gradient has a cosine of {cosine} to the kept one"
        times = median_seconds(partial(gradient, 600), partial(gradient, 10**6), repeats=3)
        yield Row("HiPool's backward pass in bf16, replayed", times[0], "with kept activations", times[1])

    def blend(self) -> Iterator[Row]:
        """Frozen encoding on both back ends, and the whole of `train`."""
        vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS]
        BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)}).save_pretrained(self._folder)
        AutoModel.from_config(self._config("bert")).save_pretrained(self._folder)
        count, words = (40, 30) if self._is_tiny else (1500, 1000)
        texts = [" ".join(random.Random(row).choices(_WORDS[row % 2 * 500 :][:1000], k=words)) for row in range(count)]
        rows, trained = [{"text": text, "label": row % 2} for row, text in enumerate(texts)], []

        def train(backend: str) -> None:
            with tempfile.TemporaryDirectory() as cache:
                options = {"model": "hipool", "backend": backend, "cache": cache, "use_cpu": self._is_tiny}
                trained.append(graphpool.train(rows, encoder=self._folder, **options))

        times = median_seconds(partial(train, "bf16"), partial(train, "torch"), repeats=1)
        assert min(one.evaluate(rows)["accuracy"] for one in trained[:2]) > 0.9
        yield Row(f"The blend on {count:,} documents of {words:,} tokens, bf16", times[0], "float32", times[1])
        times = median_seconds(*(partial(one.predict, texts) for one in trained[:2]), repeats=1)
        yield Row("Encoding and predicting for them, bf16", times[0], "float32", times[1])

    def vispool_step(self) -> Iterator[Row]:
        """The target is 1.10x. The CUDA tests check that the graph never waits for the host."""
        ids = self._ids(32, 128)
        models = [
            graphpool.VISPoolForSequenceClassification(graphpool.VISPoolConfig(text_config=self._config("distilbert"))),
            AutoModelForSequenceClassification.from_config(self._config("distilbert")),
        ]
        for model in models:
            model.forward = self._autocast()(model.to(self._device).forward)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        times = median_seconds(*(partial(stepper(model), inputs) for model in models), repeats=20)
        yield Row("VISPool's training step in bf16, DistilBERT's shape", times[0], "the plain head", times[1])

    def modernbert(self) -> Iterator[Row]:
        model, ids = self._hipool("modernbert", token_budget=32_768), self._ids(8, 8192)
        with torch.no_grad(), self._autocast():
            times = median_seconds(partial(model, ids), partial(model.model.encoder, ids), repeats=5)
        yield Row(
            f"HiPool in bf16, ModernBERT's shape, {ids.shape[1]:,} tokens", times[0], "reading it whole", times[1]
        )


@at_level("graphpool", logging.ERROR)
def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--output", type=Path)
    arguments = parser.parse_args(argv)
    status, rows = 0, []
    if arguments.device != "cpu":
        if not torch.cuda.is_available():
            parser.error("torch finds no CUDA GPU; pass --device cpu to try the script")
        tests = [sys.executable, "-m", "pytest", "tests/workflows/test_cuda.py"]
        status = subprocess.run(
            tests, cwd=Path(__file__).parents[1], env=os.environ | {"HF_HUB_OFFLINE": "1"}
        ).returncode
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(arguments.device, Path(folder))
        for check in (checks.replay, checks.blend, checks.vispool_step, checks.modernbert):
            rows += print_rows(list(check()))
    if arguments.output:
        write_json(arguments.output, {"machine": describe_machine(arguments.device), "rows": list(map(vars, rows))})
    if status:
        sys.exit("Some CUDA tests failed.")


if __name__ == "__main__":
    main()
