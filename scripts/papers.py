"""Run a table of either paper, skipping the runs that are done, and print it.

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
BASELINES = ("bert", "roberta", "bigbird", "longformer", "tobert")
HIPOOL_TABLES = {
    "hipool-2": ([*(f"baselines/{name}" for name in BASELINES), "paper/bert", "paper/roberta"], DOCUMENTS),
    "hipool-3": (
        [f"paper/{name}" for name in ("simple", "cnn", "transformer", "aggr-mean", "aggr-std", "aggr-pna", "roberta")],
        ("amazon-2048",),
    ),
    "hipool-4": ([f"paper/{name}" for name in ("roberta", "bert", "cnn", "no-overlap")], DOCUMENTS[3:]),
    "hipool-6": ([f"paper/{a}{b}" for a in ("bert", "roberta") for b in ("-gcn", "-gat", "")], DOCUMENTS),
    "hipool-imdb-long": (["baselines/bigbird", "baselines/longformer", "paper/roberta"], ("imdb-long",)),
}
LENGTHS = (512, 1024, 2048, 3072, 4096)


@dataclass
class Cell:
    recipe: str
    variation: str = ""
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def dataset(self) -> str:
        return self.recipe.rpartition("/")[2]


def cells(table: str) -> Iterator[Cell]:
    if table == "vispool-1":
        yield from (Cell(name) for name in packaged_recipes() if name.startswith("vispool-paper/"))
    elif table in HIPOOL_TABLES:
        yield from (Cell(f"hipool-{row}/{dataset}") for row, dataset in product(*HIPOOL_TABLES[table]))
    else:
        for row, dataset, length in product(HIPOOL_TABLES["hipool-imdb-long"][0], DOCUMENTS[4:], LENGTHS):
            name = f"hipool-{row}/{dataset}"
            # The fewest of the paper's chunks, 300 long and 148 apart, that cover the length.
            limit = (
                {"max_length": length} if "baselines" in row else {"max_chunks": 1 + math.ceil((length - 300) / 148)}
            )
            yield Cell(name, f" at {length}", limit)


def run(cell: Cell, seed: int, arguments: argparse.Namespace) -> dict[str, Any]:
    """The scores by split. A run is known by its settings, so tables share runs, and other settings make new ones."""
    values: dict[str, Any] = cell.values | keywords({"assignments": arguments.set}) | {"seed": seed}
    is_glue = cell.recipe.startswith("vispool")
    if is_glue and arguments.data is None:
        source, subset = "nyu-mll/glue", cell.dataset
    else:
        source, subset = str(arguments.data / f"{'glue-' * is_glue}{cell.dataset}"), None
    described = json.dumps([load_recipe(cell.recipe) | values, Path(source).name], sort_keys=True)
    folder = arguments.output / cell.recipe / f"seed-{seed}-{hashlib.sha256(described.encode()).hexdigest()[:8]}"
    result = read_json(folder.with_suffix(".json"))
    if result is None:
        print(f"Running {cell.recipe}{cell.variation} with seed {seed}", file=sys.stderr)
        result = train(source, subset=subset, recipe=cell.recipe, output=folder, resume=True, **values).training
        write_json(folder.with_suffix(".json"), result)
        shutil.rmtree(folder)
    return result["scores"]


def format_cell(cell: Cell, runs: list[dict[str, Any]]) -> str:
    usual = [("validation", "accuracy")] if cell.recipe.startswith("vispool") else [("test", "f1_micro")]
    return " / ".join(
        mean_and_spread([scores[split][metric] or 0 for scores in runs]) if split in runs[0] else "no data"
        for split, metric in GLUE_FIGURES.get(cell.dataset, usual)
    )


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
        runs = [run(cell, 42 + offset, arguments) for offset in range(arguments.seeds)]
        table.setdefault(cell.recipe.rpartition("/")[0], {})[cell.dataset + cell.variation] = format_cell(cell, runs)
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    rows = [[name, *(row.get(column, "") for column in columns)] for name, row in table.items()]
    print(markdown_table(["Recipe", *columns], rows), end="")


if __name__ == "__main__":
    try:
        main()
    except GraphpoolError as error:
        sys.exit(f"Error: {error}")
