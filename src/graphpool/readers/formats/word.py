"""Extracts the text of Word documents.

mammoth converts a document to HTML. It would drop some text that Word shows, and keep some that Word hides, so the
document is first rewritten with plain runs and paragraphs in place of those.
"""

import io
import posixpath
import re
import tempfile
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

from .base import DocumentFormat, Extraction, FileClues
from .mail import WebArchive
from .office_xml import (
    CHART_NOTE,
    EQUATION_NOTE,
    OBJECT_NOTE,
    attribute,
    diagram_texts,
    equation_text,
    has_layout,
    local_name,
    parse_xml,
    remove_all,
    remove_repeated_forms,
)
from .rich_text import RichText
from .web_page import WebPage, visible_text

# Only the content of these is shown.
_WRAPPERS = (
    *("fldSimple", "dir", "bdo", "ruby", "rubyBase", "hyperlink", "customXml", "moveTo", "oMathPara"),
    *("AlternateContent", "Choice", "Fallback"),
)
# The small letters above ruby, text that was moved away, and what holds no text at all.
_UNREAD_TAGS = ("rt", "moveFrom", "rubyPr", "oMathParaPr", "commentReference")
_PLAINER_TAGS = {"cr": "br", "ptab": "tab"}
_IGNORED_ELEMENT = re.compile(r"An unrecognised element was ignored: (?:.*[:}])?(\w+)")
_NOT_IN_XML = re.compile("[\x00-\x1f\ufffe\uffff]")
_LINK_BACK_FROM_NOTE = re.compile(r'<a href="#(?:footnote|endnote)-ref-[^"]*">↑</a>')


class Word(DocumentFormat):
    """A .docx file, with its headers, footers, text boxes and footnotes."""

    name = "Word"
    extensions = (".docx", ".docm")

    def has_signature(self, clues: FileClues) -> bool:
        if clues.is_damaged_zip:
            return clues.extension in self.extensions
        return clues.has_office_folder("word/")

    def extract(self, path: Path, encoding: str | None) -> Extraction:
        import mammoth

        with zipfile.ZipFile(path) as archive:
            rewriter = _Rewriter(archive)
            converted = mammoth.convert_to_html(rewriter.plain_document(), include_embedded_style_map=False)
        notes = rewriter.notes
        # Most of mammoth's warnings are about looks. These are about text.
        for warning in converted.messages:
            ignored = _IGNORED_ELEMENT.fullmatch(warning.message)
            if ignored and rewriter.has_text_in(ignored[1]):
                notes.append(f"has text in an element {ignored[1]!r}, which is not read")
            elif "w:sym" in warning.message:
                notes.append("has a symbol from a picture font, which is not read")
        return Extraction(visible_text(_LINK_BACK_FROM_NOTE.sub("", converted.value)), notes=notes)


class _Rewriter:
    """Makes a copy of a document in which all that is shown is plain text."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.notes: list[str] = []
        self._archive = archive
        self._main = next(iter(self._related("", "officeDocument").values()), "word/document.xml")
        self._roots: dict[str, Any] = {}  # of the parts that are rewritten, by name
        self._hidden_styles: set[str | None] = set()
        self._namespace = ""

    def plain_document(self) -> io.BytesIO:
        """Returns the copy, as a .docx file without pictures."""
        from lxml import etree

        for name in self._related(self._main, "styles").values():
            self._roots[name] = self._read_styles(name)
        for name in (self._main, *self._related(self._main, "footnotes", "endnotes").values()):
            self._roots[name] = self._rewrite(name)
        body = self._roots[self._main].find("{*}body")
        if body is not None:
            body[:0] = self._margin("header")
            body.extend(self._margin("footer"))

        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as plain:
            for name in self._archive.namelist():
                if name in self._roots:
                    plain.writestr(name, etree.tostring(self._roots[name], encoding="utf-8"))
                elif name.endswith((".xml", ".rels")):
                    plain.writestr(name, self._archive.read(name))
        return copy

    def has_text_in(self, tag: str) -> bool:
        """Returns whether any element of the copy with this local name holds text."""
        return any(root.find(f".//{{*}}{tag}//{{*}}t") is not None for root in self._roots.values())

    def _related(self, part: str, *kinds: str) -> dict[str | None, str]:
        """Returns the names of the parts of some kinds that a part refers to, by the id of each reference."""
        folder, name = posixpath.split(part)
        names = self._archive.NameToInfo
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        related = {}
        for reference in parse_xml(self._archive.read(listing)) if listing in names else ():
            target = posixpath.normpath(posixpath.join("/", folder, reference.get("Target", ""))).lstrip("/")
            if reference.get("Type", "").rpartition("/")[2] in kinds and target in names:
                related[reference.get("Id")] = target
        return related

    def _read_styles(self, name: str) -> Any:
        root = parse_xml(self._archive.read(name))
        for style in root.iter("{*}style"):
            # These attributes are optional, but mammoth needs them.
            for key, default in (("type", "paragraph"), ("styleId", "")):
                style.set(style.tag.removesuffix("style") + key, attribute(style, key) or default)
            if _is_hidden(style, _value(style, "{*}basedOn") in self._hidden_styles):
                self._hidden_styles.add(attribute(style, "styleId"))
        return root

    def _margin(self, kind: str) -> list[Any]:
        """Returns the paragraphs and tables of the headers or the footers. Those that say the same are read once."""
        by_text = {}
        for name in self._related(self._main, kind).values():
            root = self._rewrite(name)
            by_text["".join(text.text or "" for text in root.iter("{*}t"))] = root
        return [block for root in by_text.values() for block in root]

    def _rewrite(self, name: str) -> Any:
        from lxml import etree

        root = parse_xml(self._archive.read(name))
        self._namespace = root.tag.removesuffix(local_name(root))
        remove_repeated_forms(root)
        remove_all(root.iter(*(f"{{*}}{tag}" for tag in _UNREAD_TAGS)))
        remove_all(run for run in root.iter(f"{self._namespace}r") if self._is_hidden_run(run))
        etree.strip_tags(root, *(f"{{*}}{tag}" for tag in _WRAPPERS))
        for element in list(root.iter("{*}br", "{*}cr", "{*}ptab")):
            # A break of a page or a column ends a line too.
            element.tag = self._namespace + _PLAINER_TAGS.get(local_name(element), "br")
            element.attrib.clear()
        for equation in list(root.iter("{*}oMath")):
            if has_layout(equation):
                self.notes.append(EQUATION_NOTE)
            equation.getparent().replace(equation, self._run(equation_text(equation)))
        for chunk in list(root.iter("{*}altChunk")):
            part = self._related(name, "aFChunk").get(attribute(chunk, "id"))
            _insert_after(chunk, self._paragraphs(self._embedded_text(part).splitlines()))
        # From the end, the drawings inside a text box are taken out before that box is.
        for drawing in reversed(list(root.iter("{*}drawing", "{*}pict", "{*}object"))):
            _insert_after(next(drawing.iterancestors("{*}p"), drawing), self._drawn_blocks(drawing, name))
            remove_all([drawing])
        return root

    def _is_hidden_run(self, run: Any) -> bool:
        # The marks of a field must stay, so that its start and its end still match.
        if run.find("{*}fldChar") is not None:
            return False
        styles = {_value(run, "{*}rPr/{*}rStyle")}
        styles.update(_value(paragraph, "{*}pPr/{*}pStyle") for paragraph in islice(run.iterancestors("{*}p"), 1))
        return _is_hidden(run, bool(styles & self._hidden_styles))

    def _drawn_blocks(self, drawing: Any, part: str) -> list[Any]:
        """Returns the paragraphs and tables of a drawing's text boxes and diagrams."""
        blocks = [block for box in drawing.iter("{*}txbxContent") for block in box]
        for diagram in drawing.iter("{*}relIds"):
            data = self._related(part, "diagramData").get(attribute(diagram, "dm"))
            if data is None:
                self.notes.append("has a diagram whose text is missing")
            else:
                blocks += self._paragraphs(diagram_texts(self._archive.read(data)))
        if drawing.find(".//{*}chart") is not None:
            self.notes.append(CHART_NOTE)
        if local_name(drawing) == "object":
            self.notes.append(OBJECT_NOTE)
        return blocks

    def _embedded_text(self, part: str | None) -> str:
        """Returns the text of a whole file that Word shows as a part of the document."""
        suffix = Path(part or "").suffix.casefold()
        formats = [one for one in (WebPage(), WebArchive(), RichText(), Word()) if suffix in one.extensions]
        if part is None or not formats:
            self.notes.append("has an embedded part that is not read. Open the document in Word and save it")
            return ""
        with tempfile.TemporaryDirectory(prefix="graphpool-") as folder:
            path = Path(folder) / "part"
            path.write_bytes(self._archive.read(part))
            extraction = formats[0].extract(path, None)
        self.notes.extend(extraction.notes)
        # RTF spells an emoji as two halves, which XML cannot hold apart.
        return extraction.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _run(self, text: str) -> Any:
        from lxml import etree

        run = etree.Element(f"{self._namespace}r")
        etree.SubElement(run, f"{self._namespace}t").text = _NOT_IN_XML.sub(" ", text)
        return run

    def _paragraphs(self, texts: list[str]) -> list[Any]:
        paragraphs = []
        for run in map(self._run, texts):
            paragraphs.append(run.makeelement(f"{self._namespace}p"))
            paragraphs[-1].append(run)
        return paragraphs


def _value(element: Any, path: str) -> str | None:
    found = element.find(path)
    return None if found is None else attribute(found, "val")


def _is_hidden(run_or_style: Any, is_inherited: bool) -> bool:
    switch = run_or_style.find("{*}rPr/{*}vanish")
    return is_inherited if switch is None else attribute(switch, "val") not in ("0", "false", "off")


def _insert_after(element: Any, blocks: list[Any]) -> None:
    for block in reversed(blocks):
        element.addnext(block)
