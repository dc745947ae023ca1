"""Builds the HiPool paper's long-document benchmark from its public sources, and prints its Table 1.

    python scripts/long_documents.py SOURCES OUTPUT [NAME ...]

Each dataset is built from its original files, wherever they lie under SOURCES:

    hyperpartisan    articles-training-byarticle-*.xml and ground-truth-training-byarticle-*.xml (SemEval-2019 Task 4)
    20newsgroups     the folders 20news-bydate-train and 20news-bydate-test
    imdb, imdb-long  the folder aclImdb; without it, stanfordnlp/imdb from the Hub
    ildc             ILDC_multi.csv; without it, the gated Exploration-Lab/IL-TUR from the Hub
    amazon-512       reviews_Electronics*.json.gz (He and McAuley, 2016)
    amazon-2048      reviews_Books*.json.gz

A dataset that OUTPUT already holds is not built again.
"""

import argparse
import gzip
import json
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import datasets
import numpy as np
from transformers import AutoTokenizer

from graphpool import GraphpoolError, load_data
from graphpool.experiments.comparison_table import markdown_table
from graphpool.readers.files import read_file
from graphpool.readers.raw_file import RawFile
from graphpool.readers.reading import Reading

Example = dict[str, str]
Splits = dict[str, list[Example]]
AMAZON_2048_SIZE = 10_000


class Sources:
    """Finds the original files in a folder, and counts the tokens of their texts."""

    def __init__(self, folder: Path, tokenizer: str) -> None:
        self._folder = folder
        self._tokenizer = AutoTokenizer.from_pretrained(tokenizer)

    def find(self, pattern: str) -> Path | None:
        """Returns the first path under the folder that matches a pattern, or None."""
        return min(self._folder.rglob(pattern), default=None)

    def require(self, pattern: str) -> Path:
        """Returns the first path that matches a pattern, and refuses to go on without one."""
        path = self.find(pattern)
        if path is None:
            raise GraphpoolError(f"There is no {pattern} under {self._folder}. Download it, or name other datasets.")
        return path

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer(text, add_special_tokens=False, verbose=False).input_ids)


def split_8_1_1(examples: list[Example]) -> Splits:
    """Shuffles the examples in place, and divides them into 80% for training, 10% for validation and 10% for test."""
    random.Random(0).shuffle(examples)
    train_end = len(examples) * 8 // 10
    validation_end = len(examples) * 9 // 10
    return {
        "train": examples[:train_end],
        "validation": examples[train_end:validation_end],
        "test": examples[validation_end:],
    }


def _label_folders(folder: Path, labels: Iterable[str], encoding: str) -> list[Example]:
    """Reads the files in each label's sub-folder, apart from the hidden ones."""
    files = (file for label in sorted(labels) for file in sorted((folder / label).glob("[!.]*")))
    return [{"text": file.read_text(encoding), "label": file.parent.name} for file in files]


def _table_rows(path: Path) -> Iterator[dict[str, Any]]:
    return (row.cells for row in read_file(RawFile(path), Reading()).rows())


def hyperpartisan(sources: Sources) -> Splits:
    """Builds Hyperpartisan from the shared task's labelled training articles."""
    truth = ElementTree.parse(sources.require("ground-truth-training-byarticle*.xml")).iter("article")
    names = {"true": "hyperpartisan", "false": "not_hyperpartisan"}
    labels = {article.attrib["id"]: names[article.attrib["hyperpartisan"]] for article in truth}
    articles = ElementTree.parse(sources.require("articles-training-byarticle*.xml")).iter("article")
    examples = []
    for article in articles:
        words = " ".join(article.itertext()).split()
        examples.append({"text": " ".join(words), "label": labels[article.attrib["id"]]})
    return split_8_1_1(examples)


def newsgroups(sources: Sources) -> Splits:
    """Builds 20 Newsgroups, with its division by date."""
    folders = {split: sources.require(f"20news-bydate-{split}") for split in ("train", "test")}
    return {
        split: _label_folders(folder, (path.name for path in folder.iterdir() if path.is_dir()), "latin-1")
        for split, folder in folders.items()
    }


def imdb(sources: Sources) -> Splits:
    """Builds IMDB from its original folder, or from the Hub if that is missing."""
    names = ("neg", "pos")
    folder = sources.find("aclImdb")
    if folder:
        return {split: _label_folders(folder / split, names, "utf-8") for split in ("train", "test")}
    loaded = datasets.load_dataset("stanfordnlp/imdb")
    return {
        split: [{"text": row["text"], "label": names[row["label"]]} for row in loaded[split]]
        for split in ("train", "test")
    }


def imdb_long(sources: Sources) -> Splits:
    """Builds the part of IMDB whose reviews have over 512 tokens."""
    return {
        split: [example for example in examples if sources.count_tokens(example["text"]) > 512]
        for split, examples in imdb(sources).items()
    }


def ildc(sources: Sources) -> Splits:
    """Builds ILDC from its original table, or from the Hub if that is missing."""
    path = sources.find("ILDC_multi.csv")
    if path:
        rows = list(_table_rows(path))
        parts = [[row for row in rows if row["split"] == name] for name in ("train", "dev", "test")]
    else:
        loaded = datasets.load_dataset("Exploration-Lab/IL-TUR", "cjpe")
        parts = [loaded[name] for name in ("multi_train", "multi_dev", "test")]
    return {
        split: [{"text": row["text"], "label": ("rejected", "accepted")[int(row["label"])]} for row in part]
        for split, part in zip(("train", "validation", "test"), parts, strict=True)
    }


def _amazon_reviews(path: Path, longer_than: int) -> list[Example]:
    """Returns the reviews of over so many words, each labelled with its number of stars."""
    # These files unpack to more than graphpool's reader takes from one compressed file.
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        reviews = (
            review for review in map(json.loads, lines) if len(review.get("reviewText", "").split()) > longer_than
        )
        return [{"text": review["reviewText"], "label": str(int(review["overall"]))} for review in reviews]


def amazon_512(sources: Sources) -> Splits:
    """Builds Amazon-512 from the reviews of electronics that have over 512 words."""
    return split_8_1_1(_amazon_reviews(sources.require("reviews_Electronics*.json.gz"), 512))


def amazon_2048(sources: Sources) -> Splits:
    """Builds Amazon-2048 from a sample of the reviews of books that have over 2,048 words."""
    reviews = _amazon_reviews(sources.require("reviews_Books*.json.gz"), 2048)
    return split_8_1_1(random.Random(0).sample(reviews, min(AMAZON_2048_SIZE, len(reviews))))


BUILDERS: dict[str, Callable[[Sources], Splits]] = {
    "hyperpartisan": hyperpartisan,
    "20newsgroups": newsgroups,
    "imdb": imdb,
    "imdb-long": imdb_long,
    "amazon-512": amazon_512,
    "amazon-2048": amazon_2048,
    "ildc": ildc,
}


def write_splits(splits: Splits, folder: Path) -> None:
    """Writes one file for each split. The folder gets its name only when it is complete."""
    partial = folder.with_name(f".{folder.name}.partial")
    partial.mkdir(parents=True, exist_ok=True)
    for split, examples in splits.items():
        with gzip.open(partial / f"{split}.jsonl.gz", "wt", encoding="utf-8") as file:
            file.writelines(json.dumps(example) + "\n" for example in examples)
    partial.rename(folder)


def statistics(folder: Path, sources: Sources) -> list[str]:
    """Returns a dataset's row of the paper's Table 1."""
    splits = list(load_data(folder).values())
    lengths = np.array([sources.count_tokens(text) for split in splits for text in split["text"]])
    counts = [lengths.max(), lengths.min(), *np.percentile(lengths, [50, 95]), len(lengths)]
    classes = splits[0].features["label"].num_classes
    return [folder.name, f"{lengths.mean():,.2f}", *(f"{count:,.0f}" for count in counts), str(classes)]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("names", nargs="*", help="all by default")
    parser.add_argument("--tokenizer", default="google-bert/bert-base-uncased", help="counts the tokens")
    arguments = parser.parse_args(argv)
    unknown = set(arguments.names) - set(BUILDERS)
    if unknown:
        parser.error(f"there is no dataset {unknown.pop()!r}; choose from {', '.join(BUILDERS)}")

    sources = Sources(arguments.sources, arguments.tokenizer)
    rows = []
    for name in arguments.names or BUILDERS:
        if not (arguments.output / name).exists():
            write_splits(BUILDERS[name](sources), arguments.output / name)
        rows.append(statistics(arguments.output / name, sources))
    print(markdown_table(["Dataset", "Mean tokens", "Max", "Min", "Median", "95th", "Total", "Classes"], rows), end="")


if __name__ == "__main__":
    try:
        main()
    except (GraphpoolError, OSError) as error:
        sys.exit(f"Error: {error}")
