"""Reads what Word and PowerPoint files have in common: equations, diagrams and the text of shapes.

Elements are found by their local names, as the strict form of these formats has other namespaces.
"""

from typing import Any

# What stands before and after each part of an equation, when it is written on one line.
_EQUATION_SIGNS = {
    "den": ("/", ""),
    "sup": ("^", ""),
    "sub": ("_", ""),
    "rad": ("√", ""),
    "d": ("(", ")"),
    "fName": ("", " "),
}
EQUATION_NOTE = "has an equation that is laid out in two dimensions, and is read as one line of symbols"
CHART_NOTE = "has a chart, whose text is not read"
OBJECT_NOTE = "has an embedded object, such as a sheet or a formula, which is not read"


def parse_xml(content: bytes) -> Any:
    """Returns the root of an XML part. Entities are left as they are, so it can name no other file."""
    from lxml import etree

    return etree.fromstring(content, etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True))


def local_name(element: Any) -> str:
    """Returns an element's tag without its namespace."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Any, name: str) -> str | None:
    """Returns an attribute's value, whatever its namespace."""
    return next((value for key, value in element.items() if key.rpartition("}")[2] == name), None)


def remove_all(elements: Any) -> None:
    """Takes some elements out of their tree."""
    for element in list(elements):
        element.getparent().remove(element)


def remove_repeated_forms(root: Any) -> None:
    """Keeps one form of each thing that is also stored for older programs, such as a text box or an emoji."""
    for forms in list(root.iter("{*}AlternateContent")):
        with_text = [form for form in forms if next(form.iter("{*}t", "{*}relIds"), None) is not None]
        kept = (with_text or list(forms))[:1]
        remove_all(form for form in forms if form not in kept)


def equation_text(part: Any) -> str:
    """Returns an equation, or a part of one, on one line, as in "x^2+1"."""
    if local_name(part) == "t":
        return part.text or ""
    text = "".join(map(equation_text, part))
    if local_name(part) in ("num", "den", "sup", "sub") and len(text) > 1 and not text.isalnum():
        text = f"({text})"
    before, after = _EQUATION_SIGNS.get(local_name(part), ("", ""))
    return f"{before}{text}{after}" if text else ""


def has_layout(equation: Any) -> bool:
    """Returns whether an equation has parts above or below others, such as a fraction."""
    return next(equation.iter("{*}num", "{*}e"), None) is not None


def paragraph_text(paragraph: Any) -> str:
    """Returns the text of a paragraph in a shape or a diagram."""
    text = ""
    for part in paragraph:
        if local_name(part) == "br":
            text += "\n"
        else:
            text += equation_text(part)
    return text


def diagram_texts(data: bytes) -> list[str]:
    """Returns the paragraphs of a SmartArt diagram, from the part that holds its data."""
    return list(filter(None, map(paragraph_text, parse_xml(data).iter("{*}p"))))
