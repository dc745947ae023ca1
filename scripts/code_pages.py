"""Measures how often a short table that is not UTF-8 is read rightly.

    python scripts/code_pages.py /usr/share/locale

The texts are the translated messages of the programs on a computer. The code pages in `readers/charsets.py` were chosen
on the "validation" half of those programs, and the manual gives the figures of the "test" half.
"""

import argparse
import csv
import gettext
import io
import random
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from graphpool.readers.charsets import detect_encoding

LANGUAGES = {
    "Windows-1252": dict.fromkeys(["ca", "da", "de", "es", "fi", "fr", "it", "nb", "nl", "pt", "sv"], "cp1252"),
    "Windows-1250": dict.fromkeys(["cs", "hu", "pl"], "cp1250"),
    "Windows-1251": dict.fromkeys(["bg", "ru", "uk"], "cp1251"),
    "Greek, Hebrew, Arabic, Thai": {"el": "cp1253", "he": "cp1255", "ar": "cp1256", "th": "cp874"},
    "Turkish, Lithuanian": {"tr": "cp1254", "lt": "cp1257"},
    "Chinese, Japanese, Korean": {"zh_CN": "gbk", "zh_TW": "big5", "ja": "cp932", "ko": "cp949"},
}
ROW_COUNTS = (2, 5, 20, 100)
TABLES_PER_LANGUAGE = 100
# An English table may have only one character beyond ASCII, which gives detection the least to go on.
ENGLISH_WORDS = [
    "£5",
    "€20",
    "café",
    "naïve",
    "résumé",
    "José",
    "Müller",
    "señor",
    "“fine”",
    "½",
    "20°C",
    "©",
    "Acme®",
    "Acme™",
    "•",
    "…",
    "—",
    "§4",
]


def messages(folder: Path, encoding: str, half: str) -> list[str]:
    """Returns the sentences of one language that an encoding can hold, from one half of the programs."""
    found = set()
    for path in folder.glob("LC_MESSAGES/*.mo"):
        is_test = zlib.crc32(path.name.encode()) % 2 == 1
        # The iso files list the names of countries and languages.
        if is_test != (half == "test") or path.name.startswith("iso"):
            continue
        with path.open("rb") as file, suppress(ValueError, IndexError):
            found.update(gettext.GNUTranslations(file)._catalog.values())  # type: ignore[attr-defined]
    sentences = (" ".join(text.split()) for text in found if 15 <= len(text) <= 120 and "%" not in text)
    return sorted(text for text in sentences if text.encode(encoding, "replace").decode(encoding) == text)


def tables(sentences: list[str], rows: int) -> Iterator[str]:
    """Yields CSV tables of random sentences. None is plain ASCII, which every encoding reads alike."""
    generator = random.Random(0)
    count = 0
    while count < TABLES_PER_LANGUAGE:
        table = as_table(generator.choices(sentences, k=rows))
        if not table.isascii():
            count += 1
            yield table


def english_tables(sentences: list[str], rows: int) -> Iterator[str]:
    """Yields CSV tables of ASCII sentences, with one word in each that is not ASCII."""
    generator = random.Random(0)
    for _ in range(TABLES_PER_LANGUAGE * 10):
        first, *others = generator.choices(sentences, k=rows)
        words = first.split()
        words.insert(generator.randint(0, len(words)), generator.choice(ENGLISH_WORDS))
        yield as_table([" ".join(words), *others])


def as_table(texts: list[str]) -> str:
    """Returns a CSV table of some texts and their labels."""
    table = io.StringIO()
    csv.writer(table).writerows([("text", "label"), *zip(texts, cycle("ab"))])
    return table.getvalue()


def is_read_rightly(table: str, encoding: str) -> bool:
    """Returns whether a table that is saved in an encoding comes back as it was."""
    content = table.encode(encoding)
    return content.decode(detect_encoding(content), "replace") == table


def print_row(name: str, languages: int, results: dict[int, list[bool]]) -> None:
    """Prints the share of right readings for each number of rows."""
    shares = " | ".join(f"{sum(right) / len(right):.1%}" for right in results.values())
    print(f"| {name} | {languages} | {shares} |")


def main() -> None:
    """Prints a Markdown table of the shares of tables that are read rightly."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locales", type=Path, help="A folder with the gettext catalogues of each language.")
    parser.add_argument("--half", choices=["validation", "test"], default="test")
    arguments = parser.parse_args()
    print("| Saved as | Languages |", " | ".join(f"{rows} rows" for rows in ROW_COUNTS), "|")
    print("|---" * (2 + len(ROW_COUNTS)) + "|")
    english = messages(arguments.locales / "en_GB", "ascii", arguments.half)
    results = {rows: [is_read_rightly(one, "cp1252") for one in english_tables(english, rows)] for rows in ROW_COUNTS}
    print_row("Windows-1252, English with one other word", 1, results)
    for name, encodings in LANGUAGES.items():
        results = {rows: [] for rows in ROW_COUNTS}
        for language, encoding in encodings.items():
            sentences = messages(arguments.locales / language, encoding, arguments.half)
            for rows in ROW_COUNTS:
                results[rows] += [is_read_rightly(table, encoding) for table in tables(sentences, rows)]
        print_row(name, len(encodings), results)


if __name__ == "__main__":
    main()
