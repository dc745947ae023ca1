"""One of several processes, which runs the calls in a JSON file and notes what it reads. Run by test_sharing.py."""

import json
import logging
import os
import sys
from pathlib import Path

import pyarrow.parquet

from graphpool import GraphpoolError, Predictor
from graphpool.data import texts
from graphpool.jobs import blocks
from graphpool.jobs.journal import Journal
from graphpool.readers.formats import parquet
from graphpool.readers.raw_file import RawFile
from graphpool.readers.worker import Worker
from graphpool.runtime.processes import leave_process_group


def use_small_sizes(assign):
    assign(texts, "_WINDOW_TEXTS", 50)
    assign(blocks, "WINDOW_CHARACTERS", 2000)
    assign(parquet, "_ROWS_IN_PIECE", 100)


class Messages(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.seen = []

    def emit(self, record):
        self.seen.append(record.getMessage())


def run_call(predictor, method, source, options):
    """Returns what a call gives or the message of its error, and its warnings."""
    messages = Messages()
    logging.getLogger("graphpool").addHandler(messages)
    try:
        result = getattr(predictor, method)(source, **options)
    except GraphpoolError as error:
        result = str(error)
    finally:
        logging.getLogger("graphpool").removeHandler(messages)
    return {"result": result.tolist() if method == "logits" else result, "warnings": messages.seen}


def spy(owner, name, notes, describe):
    original = getattr(owner, name)

    def noting(*arguments, **keywords):
        notes.append(describe(*arguments, **keywords))
        return original(*arguments, **keywords)

    setattr(owner, name, noting)


def main(folder):
    use_small_sizes(setattr)
    notes = {"files": [], "extracted": [], "groups": [], "blocks": []}
    spy(RawFile, "open", notes["files"], lambda raw: raw.path.name)
    spy(Worker, "parse", notes["extracted"], lambda _, raw, *others: raw.path.name)
    spy(pyarrow.parquet.ParquetFile, "iter_batches", notes["groups"], lambda *_, row_groups: row_groups)
    spy(Journal, "append", notes["blocks"], lambda _, number, entries: number)

    predictor = Predictor.from_pretrained(folder / "model", device="cpu")
    answers = {}
    for name, call in json.loads((folder / "calls.json").read_text()).items():
        answers[name] = run_call(predictor, *call) | {kind: list(noted) for kind, noted in notes.items()}
        for noted in notes.values():
            noted.clear()
    (folder / f"answers-{os.environ['RANK']}.json").write_text(json.dumps(answers))
    leave_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
