"""Extracts the text of RTF files.

striprtf decodes the text. It would read hidden and deleted words, and skip text boxes, headers and footnotes, so the
control words for those are rewritten first.
"""

import re
from pathlib import Path

from .base import SOFT_HYPHEN, DocumentFormat, Extraction, UnreadableError
from .office_xml import OBJECT_NOTE

_TOKEN = re.compile(r"\\(?P<word>[a-zA-Z]+)(?P<number>-?\d+)? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[^\\{}]+", re.DOTALL)
_REWRITES = [
    (r"(\\\*\s*)?\\(shptxt|footnote|header[lrf]?|footer[lrf]?)(?![a-z]) ?", r"\\line "),
    (r"(\\\*\s*)?\\(shp|shpgrp|shpinst)(?![a-z]) ?", ""),
    (r"\\(cell|nestcell|row|column)(?![a-z]) ?", r"\\line "),
    (r"\\listtext(?![a-z])", r"\\*\\listtext"),
    # striprtf would add a link's address to its words.
    (r"(?<=\\fldinst)([^}]{0,500}?)HYPERLINK", r"\1"),
]
_HIDING_WORDS = ("v", "deleted")
_UNREAD = {
    r"\\objdata(?![a-z])": OBJECT_NOTE,
    r"\\mmath(?![a-zA-Z])": "has an equation, which is not read",
    r"\\fldinst[^}]{0,500}?\bEQ\b": "has words with a reading above them, or an equation, which are not read",
}


class RichText(DocumentFormat):
    """An RTF file. Many programs give one the extension .doc."""

    name = "RTF"
    extensions = (".rtf",)
    signatures = (b"{\\rtf", b"\xef\xbb\xbf{\\rtf")

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        return read_rtf(path.read_bytes())


def read_rtf(content: bytes) -> Extraction:
    """Returns the text that a word processor shows for some RTF."""
    from striprtf.striprtf import remove_pict_groups, rtf_to_text

    start = content.find(b"{\\rtf")
    if start < 0:
        raise UnreadableError("is damaged: it does not start as RTF does. Save it again")
    source = remove_pict_groups(content[start:].decode("latin-1"))
    notes = [note for pattern, note in _UNREAD.items() if re.search(pattern, source)]
    # A backslash that is text must not be taken for the start of a control word. Any byte beyond ASCII is in the
    # font's code page, as its escape would be.
    source = re.sub(r"\\\\|[\x80-\xff]", lambda match: f"\\'{ord(match[0][0]):02x}", source)
    source = _without_hidden_text(source)
    for pattern, replacement in _REWRITES:
        source = re.sub(pattern, replacement, source)
    text = rtf_to_text(source, errors="replace").replace(SOFT_HYPHEN, "")
    if "\ufffd" in text:
        notes.append("has bytes that its code page lacks, which are read as \ufffd")
    return Extraction(re.sub(r"\n{3,}", "\n\n", text), notes=notes)


def _without_hidden_text(source: str) -> str:
    kept = []
    # For each open group, the control words that now hide its text.
    groups: list[set[str]] = [set()]
    for token in _TOKEN.finditer(source):
        word = token["word"]
        if token[0] == "{":
            groups.append(set(groups[-1]))
        elif token[0] == "}":
            groups.pop()
        elif word == "plain" or (word in _HIDING_WORDS and token["number"] == "0"):
            groups[-1] -= set(_HIDING_WORDS) if word == "plain" else {word}
        elif word in _HIDING_WORDS:
            groups[-1].add(word)
        elif groups[-1] and word not in ("f", "uc", "par", "cell"):
            continue
        # The space keeps a control word apart from whatever now follows it.
        kept.append(f"{token[0].rstrip()} " if word else token[0])
        if len(groups) == 1:
            return "".join(kept)
    raise UnreadableError("is damaged: it is cut short. Copy or save it again")
