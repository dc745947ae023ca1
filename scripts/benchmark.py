"""Measures speed and memory, each beside something to compare it with. Run it on an idle machine.

    python scripts/benchmark.py DATA [NAME ...] [--device cuda] [--output results/benchmarks]

DATA holds the folders 20newsgroups, hyperpartisan, banking77, banking77-5 and glue-sst2, in any form that graphpool
reads.
"""

import argparse
from pathlib import Path

from benchmarks import few_labels, hipool, reading, recipe, scale, serving, sharing, vispool
from benchmarks.measuring import Setup, describe_machine, in_new_process, print_rows

from graphpool.runtime.storage import write_json

BENCHMARKS = {
    "visibility": vispool.visibility,
    "vispool-step": vispool.training_step,
    "padding": hipool.padding,
    "training-memory": hipool.training_memory,
    "million-tokens": hipool.million_tokens,
    "default-recipe": recipe.default_recipe,
    "fast-recipe": recipe.fast_recipe,
    "first-result": recipe.first_result,
    "short-texts": recipe.short_texts,
    "matrix-rate": recipe.matrix_rate,
    "suggesting": few_labels.suggesting,
    "unlabelled": few_labels.unlabelled,
    "few-examples": few_labels.few_examples,
    "million-rows": scale.million_rows,
    "pdfs": scale.pdfs,
    "processes": sharing.processes,
    "limits": scale.limits,
    "serving": serving.serving,
    "streaming": reading.streaming,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--output", type=Path, default=Path("results/benchmarks"))
    arguments = parser.parse_args()
    unknown = set(arguments.names) - set(BENCHMARKS)
    if unknown:
        parser.error(f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(BENCHMARKS)}")

    setup = Setup(arguments.data, arguments.device)
    for name in arguments.names or BENCHMARKS:
        rows = in_new_process(BENCHMARKS[name], setup)
        result = {"machine": describe_machine(setup.device), "rows": [vars(row) for row in rows]}
        write_json(arguments.output / f"{name}-{setup.device.replace(':', '')}.json", result)
        print_rows(rows)


if __name__ == "__main__":
    main()
