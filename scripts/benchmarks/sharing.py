"""Measures the CPU time that `predict` takes in four processes together, beside that in one.

Run as a module, it is one of those processes: python -m benchmarks.sharing MODEL INPUT OUTPUT
"""

import json
import os
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

import graphpool
from graphpool.runtime.processes import leave_process_group

from .measuring import Row, Setup, run
from .scale import write_pdfs

_PROCESSES = 4
_PDFS = 2000
_SHARDS = 200
_ROWS_IN_SHARD = 200
_TRAINING_ROWS = 400


def _cpu_seconds() -> float:
    """Returns the CPU time of this process and of its children that have ended, such as the readers of PDFs."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def _predict(model: str, source: str, output: str) -> None:
    """Loads the model and predicts, and stores the CPU time of that beside the output."""
    # A first load imports the model's code and its encoder's. The second is timed.
    graphpool.Predictor.from_pretrained(model, device="cpu")
    started = _cpu_seconds()
    graphpool.Predictor.from_pretrained(model, device="cpu").predict(source, output=output)
    Path(f"{output}.{os.environ['RANK']}.json").write_text(json.dumps(_cpu_seconds() - started))
    leave_process_group()


def _summed_seconds(model: Path, source: Path, output: Path, processes: int) -> float:
    """Starts the processes with the variables that a launcher sets, and returns their CPU time together."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": processes, "LOCAL_WORLD_SIZE": processes}
    group |= {"ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": 1, "PYTHONPATH": Path(__file__).parent.parent}

    def seconds_of(rank: int) -> float:
        run(sys.executable, "-m", __name__, model, source, output, RANK=rank, LOCAL_RANK=rank, **group)
        return json.loads(Path(f"{output}.{rank}.json").read_text())

    with ThreadPoolExecutor(processes) as pool:
        return sum(pool.map(seconds_of, range(processes)))


def _write_shards(texts: list[str], folder: Path) -> None:
    for shard in range(_SHARDS):
        ids = range(shard * _ROWS_IN_SHARD, (shard + 1) * _ROWS_IN_SHARD)
        table = pa.table({"id": list(ids), "text": [texts[number % len(texts)] for number in ids]})
        parquet.write_table(table, folder / f"part-{shard:05}.parquet")


def processes(setup: Setup) -> list[Row]:
    """Measures the `fast` recipe on a folder of PDFs and on one of Parquet shards. The results must be the same."""
    posts = graphpool.load_data(setup.data / "20newsgroups")["train"]
    rows = []
    with tempfile.TemporaryDirectory() as name:
        model, pdfs, shards = (Path(name) / part for part in ("model", "pdfs", "shards"))
        graphpool.train(posts.shuffle(seed=0).select(range(_TRAINING_ROWS)), recipe="fast", output=model)
        pdfs.mkdir()
        write_pdfs(setup, pdfs, _PDFS)
        shards.mkdir()
        _write_shards(posts["text"][:], shards)
        inputs = {f"{_PDFS:,} PDFs": pdfs, f"{_SHARDS} Parquet shards of {_ROWS_IN_SHARD} posts": shards}
        for description, source in inputs.items():
            outputs = [source.with_suffix(f".{count}.jsonl") for count in (_PROCESSES, 1)]
            shared = _summed_seconds(model, source, outputs[0], _PROCESSES)
            alone = _summed_seconds(model, source, outputs[1], 1)
            assert outputs[0].read_bytes() == outputs[1].read_bytes()
            rows.append(Row(f"CPU time of {_PROCESSES} processes, {description}", shared, "one process", alone))
    return rows


if __name__ == "__main__":
    _predict(*sys.argv[1:])
