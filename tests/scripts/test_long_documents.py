"""The builders, on small files in the sources' formats."""

import csv
import gzip
import json

import datasets
import pytest

from graphpool import GraphpoolError, load_data
from scripts import long_documents


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def build(encoder, tmp_path):
    def built(name):
        long_documents.main([str(tmp_path / "sources"), str(tmp_path / "built"), name, "--tokenizer", encoder])
        return {
            split: [(row["text"], rows.features["label"].int2str(row["label"])) for row in rows]
            for split, rows in load_data(tmp_path / "built" / name).items()
        }

    return built


def test_hyperpartisan(build, tmp_path, capsys):
    articles = "".join(
        f'<article id="{i:07}" title="T"><p>blue {"river " * i}</p><p>a <a href="x">stone</a></p></article>'
        for i in range(20)
    )
    truth = "".join(
        f'<article hyperpartisan="{str(i % 2 == 1).lower()}" id="{i:07}" labeled-by="article"/>'
        for i in reversed(range(20))
    )
    write(tmp_path / "sources" / "articles-training-byarticle-20181122.xml", f"<articles>{articles}</articles>")
    write(tmp_path / "sources" / "ground-truth-training-byarticle-20181122.xml", f"<articles>{truth}</articles>")
    splits = build("hyperpartisan")
    assert [len(rows) for rows in splits.values()] == [16, 2, 2]
    expected = {(f"blue {'river ' * i}a stone", "hyperpartisan" if i % 2 else "not_hyperpartisan") for i in range(20)}
    assert {row for rows in splits.values() for row in rows} == expected
    cells = [cell.strip() for cell in capsys.readouterr().out.splitlines()[2].split("|")[2:-1]]
    assert cells == ["12.50", "22", "3", "12", "21", "20", "2"]


def test_newsgroups(build, tmp_path):
    for split in ("train", "test"):
        for group in ("alt.atheism", "sci.med"):
            write(
                tmp_path / "sources" / f"20news-bydate-{split}" / group / "53068",
                f"From: é\n\n{split}".encode("latin-1"),
            )
    assert build("20newsgroups")["test"] == [("From: é\n\ntest", "alt.atheism"), ("From: é\n\ntest", "sci.med")]


def test_imdb_and_its_long_reviews(build, tmp_path):
    for split in ("train", "test"):
        for label in ("neg", "pos", "unsup"):
            for words in (512, 513):
                write(tmp_path / "sources" / "aclImdb" / split / label / f"{words}_7.txt", "blue " * words)
        write(tmp_path / "sources" / "aclImdb" / split / "urls_pos.txt", "not a review")
    assert [label for _, label in build("imdb")["train"]] == ["neg", "neg", "pos", "pos"]
    assert build("imdb-long")["test"] == [("blue " * 513, "neg"), ("blue " * 513, "pos")]


@pytest.mark.parametrize("from_hub", [False, True])
def test_ildc_keeps_its_splits(build, from_hub, tmp_path, monkeypatch):
    rows = [
        [f"Appeal,\n{split}", label, split, "1951_10.txt"] for split in ("train", "dev", "test") for label in (0, 1)
    ]
    (tmp_path / "sources").mkdir()
    if from_hub:
        names = {"multi_train": "train", "multi_dev": "dev", "test": "test"}
        hub = {
            name: [{"text": row[0], "label": row[1]} for row in rows if row[2] == split]
            for name, split in names.items()
        }
        monkeypatch.setattr(datasets, "load_dataset", lambda *_: hub)
    else:
        with (tmp_path / "sources" / "ILDC_multi.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["text", "label", "split", "name"], *rows])
    assert build("ildc")["validation"] == [("Appeal,\ndev", "rejected"), ("Appeal,\ndev", "accepted")]


@pytest.mark.parametrize(
    ("category", "limit", "sizes"), [("Electronics", 512, [24, 3, 3]), ("Books", 2048, [16, 2, 2])]
)
def test_amazon_filters_samples_and_splits(build, category, limit, sizes, tmp_path, monkeypatch):
    monkeypatch.setattr(long_documents, "AMAZON_2048_SIZE", 20)
    reviews = [{"asin": "0", "reviewText": "a " * (limit + i), "overall": 1.0 + i % 5} for i in range(-3, 31)]
    lines = "\n".join(map(json.dumps, [*reviews, {"asin": "1", "overall": 5.0}]))
    write(tmp_path / "sources" / f"reviews_{category}_5.json.gz", gzip.compress(lines.encode()))
    splits = build(f"amazon-{limit}")
    assert [len(rows) for rows in splits.values()] == sizes
    extra_words = {len(text.split()) - limit: label for rows in splits.values() for text, label in rows}
    assert len(extra_words) == sum(sizes) and min(extra_words) > 0
    assert all(label == str(1 + extra % 5) for extra, label in extra_words.items())


def test_a_missing_source_is_named(build):
    with pytest.raises(GraphpoolError, match="reviews_Books"):
        build("amazon-2048")
