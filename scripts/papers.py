"""Runs the experiments of one table of either paper, and prints the table. Runs that are done are skipped.

    python scripts/papers.py vispool-1 --output runs/papers
    python scripts/papers.py hipool-2 --output runs/papers --data benchmark --only '*/hyperpartisan' --seeds 5

VISPool's Table 1 reads GLUE from the Hub, or from the folders glue-cola, glue-mrpc... under --data. HiPool's tables
read the folders that scripts/long_documents.py builds. hipool-lengths is that paper's Figure 2.
"""

import argparse
import hashlib
import json
import math
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import Any

from graphpool import GraphpoolError, train
from graphpool.experiments.comparison_table import markdown_table, mean_and_spread
from graphpool.runtime.storage import read_json, write_json
from graphpool.settings.recipe_files import load_recipe, packaged_recipes
from graphpool_cli.options import keywords

# The split and the metric of each figure in a cell.
GLUE_FIGURES = {
    "cola": [("validation", "matthews_correlation")],
    "mrpc": [("validation", "accuracy"), ("validation", "f1")],
    "qqp": [("validation", "accuracy"), ("validation", "f1")],
    "stsb": [("validation", "pearson"), ("validation", "spearman")],
    "mnli": [("validation", "accuracy"), ("validation_mismatched", "accuracy")],
}
DOCUMENTS = ("hyperpartisan", "20newsgroups", "imdb", "amazon-512", "amazon-2048", "ildc")
LONG_DOCUMENTS = ("amazon-512", "amazon-2048", "ildc")
LONGEST_DOCUMENTS = ("amazon-2048", "ildc")
BASELINES = ("bert", "roberta", "bigbird", "longformer", "tobert")
LONG_TEXT_MODELS = ["baselines/bigbird", "baselines/longformer", "paper/roberta"]
# The rows and the datasets of each table. The recipe of a cell is hipool-ROW/DATASET.
HIPOOL_TABLES = {
    "hipool-2": ([*(f"baselines/{name}" for name in BASELINES), "paper/bert", "paper/roberta"], DOCUMENTS),
    "hipool-3": (
        [f"paper/{name}" for name in ("simple", "cnn", "transformer", "aggr-mean", "aggr-std", "aggr-pna", "roberta")],
        ("amazon-2048",),
    ),
    "hipool-4": ([f"paper/{name}" for name in ("roberta", "bert", "cnn", "no-overlap")], LONG_DOCUMENTS),
    "hipool-6": (
        [f"paper/{name}" for name in ("bert-gcn", "bert-gat", "bert", "roberta-gcn", "roberta-gat", "roberta")],
        DOCUMENTS,
    ),
    "hipool-imdb-long": (LONG_TEXT_MODELS, ("imdb-long",)),
}
# The input lengths of the HiPool paper's Figure 2, in tokens.
LENGTHS = (512, 1024, 2048, 3072, 4096)
# That paper's chunks have this many tokens, and start this many tokens apart.
_CHUNK_LENGTH = 300
_CHUNK_STRIDE = 148
_FIRST_SEED = 42


@dataclass
class Cell:
    """One cell of a table is a recipe, with any settings that replace the recipe's own."""

    recipe: str
    variation: str = ""  # follows the dataset's name in the column's title
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def row(self) -> str:
        return self.recipe.rpartition("/")[0]

    @property
    def dataset(self) -> str:
        return self.recipe.rpartition("/")[2]

    @property
    def is_glue(self) -> bool:
        return self.recipe.startswith("vispool")


def _length_limit(row: str, length: int) -> dict[str, int]:
    """Returns the setting that makes a row's model read only the first `length` tokens."""
    if row.startswith("baselines/"):
        return {"max_length": length}
    fewest_chunks = 1 + math.ceil((length - _CHUNK_LENGTH) / _CHUNK_STRIDE)
    return {"max_chunks": fewest_chunks}


def cells(table: str) -> Iterator[Cell]:
    """Yields the cells of a table, row by row."""
    if table == "vispool-1":
        yield from (Cell(name) for name in packaged_recipes() if name.startswith("vispool-paper/"))
    elif table in HIPOOL_TABLES:
        yield from (Cell(f"hipool-{row}/{dataset}") for row, dataset in product(*HIPOOL_TABLES[table]))
    else:
        for row, dataset, length in product(LONG_TEXT_MODELS, LONGEST_DOCUMENTS, LENGTHS):
            yield Cell(f"hipool-{row}/{dataset}", f" at {length}", _length_limit(row, length))


def _source_and_subset(cell: Cell, data: Path | None) -> tuple[str, str | None]:
    """Returns where a cell's data is. Without a folder of data, that is GLUE on the Hub."""
    if data is None:
        return "nyu-mll/glue", cell.dataset
    if cell.is_glue:
        return str(data / f"glue-{cell.dataset}"), None
    return str(data / cell.dataset), None


def run(cell: Cell, seed: int, arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the scores of one run by split, and trains only if they are not saved yet.

    A run is named by a hash of its settings. So tables share their runs, and other settings make new ones.
    """
    values: dict[str, Any] = cell.values | keywords({"assignments": arguments.set}) | {"seed": seed}
    source, subset = _source_and_subset(cell, arguments.data)
    described = json.dumps([load_recipe(cell.recipe) | values, Path(source).name], sort_keys=True)
    digest = hashlib.sha256(described.encode()).hexdigest()[:8]
    folder = arguments.output / cell.recipe / f"seed-{seed}-{digest}"
    result = read_json(folder.with_suffix(".json"))
    if result is None:
        print(f"Running {cell.recipe}{cell.variation} with seed {seed}", file=sys.stderr)
        result = train(source, subset=subset, recipe=cell.recipe, output=folder, resume=True, **values).training
        write_json(folder.with_suffix(".json"), result)
        shutil.rmtree(folder)
    return result["scores"]


def format_cell(cell: Cell, runs: list[dict[str, Any]]) -> str:
    """Returns the mean and the spread of each figure that the paper gives for a cell."""
    usual_figures = [("validation", "accuracy")] if cell.is_glue else [("test", "f1_micro")]
    figures = []
    for split, metric in GLUE_FIGURES.get(cell.dataset, usual_figures):
        if split in runs[0]:
            # A correlation that is undefined counts as zero.
            figures.append(mean_and_spread([scores[split][metric] or 0 for scores in runs]))
        else:
            figures.append("no data")
    return " / ".join(figures)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=["vispool-1", *HIPOOL_TABLES, "hipool-lengths"])
    parser.add_argument("--output", type=Path, required=True, help="keeps one small file for each finished run")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", default="*", help="a pattern of recipe names")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as in graphpool train")
    arguments = parser.parse_args(argv)
    if arguments.data is None and arguments.table != "vispool-1":
        parser.error("HiPool's tables need --data: the folder that scripts/long_documents.py built")
    chosen = [cell for cell in cells(arguments.table) if fnmatch(cell.recipe, arguments.only)]
    if not chosen:
        parser.error(f"no recipe of {arguments.table} matches {arguments.only!r}; `graphpool recipes` lists them")

    table: dict[str, dict[str, str]] = {}
    for cell in chosen:
        runs = [run(cell, _FIRST_SEED + offset, arguments) for offset in range(arguments.seeds)]
        table.setdefault(cell.row, {})[cell.dataset + cell.variation] = format_cell(cell, runs)
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    rows = [[name, *(row.get(column, "") for column in columns)] for name, row in table.items()]
    print(markdown_table(["Recipe", *columns], rows), end="")


if __name__ == "__main__":
    try:
        main()
    except GraphpoolError as error:
        sys.exit(f"Error: {error}")
