"""Works out from a page's styles which of its text is hidden, and where its lines break.

It follows the style sheets inside the page as a screen would, apart from the rules that depend on the screen's size.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cssselect
import tinycss2
from lxml import etree

_UNSEEN_TAGS = {
    *("script", "style", "template", "noscript", "title", "desc", "datalist", "rt", "rp", "annotation"),
    # The content of these is for browsers that cannot show the thing itself. Office puts its settings in the last.
    *("iframe", "noembed", "audio", "video", "canvas", "xml"),
}
_PROPERTIES = re.compile(
    "display|visibility|opacity|font|height|overflow|clip|left|top|text-indent|white-space|animation"
)
_ZERO = re.compile(r"0+(\.0+)?[a-z%]*")
_FAR_OFF_THE_PAGE = re.compile(r"-\d{4,}[a-z]+|-\d{3}r?em")
# Text that is only for screen readers is clipped to a pixel or less.
_EMPTY_CLIP = re.compile(r"rect\((?:[01](?:px)?[\s,]*){4}\)")
_RELATIVE_SIZE = re.compile(r"[\d.]+(em|%)|inherit|smaller|larger")
_BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table", "table-row", "table-cell")
_INLINE_TAGS = ("span", "a", "label", "b", "strong", "i", "em", "small", "font", "time", "cite", "code")
_CLASS_OR_ID = re.compile(r"[.#]([\w-]+)")
_SCREEN_MEDIA = ("", "all", "screen", "only screen")

Style = dict[str, str]


class _Declaration(NamedTuple):
    """One property's value for an element. Of those that sort alike, the last wins."""

    priority: tuple[int, ...]
    name: str
    value: str


def apply_styles(tree: Any, style_sheets: Sequence[str]) -> None:
    """Removes the text that is hidden, and makes a `div` of each element that is styled as a block."""
    styles = _styles(tree, style_sheets)
    # Each element waits with what it inherits: whether it is invisible, and whether its letters have no size.
    waiting = [(tree, False, False)]
    while waiting:
        element, is_invisible, has_no_size = waiting.pop()
        style = styles.get(element, {})
        if _is_removed(element, style):
            element.drop_tree()
            continue
        if style.get("visibility", "inherit") != "inherit":
            is_invisible = style["visibility"] in ("hidden", "collapse")
        # Mail often has no size on a container, and gives one back to the text inside it.
        size = style.get("font-size", style.get("font", "inherit"))
        if _ZERO.fullmatch(size) or not _RELATIVE_SIZE.fullmatch(size):
            has_no_size = bool(_ZERO.fullmatch(size))
        if is_invisible or has_no_size:
            element.text = " " if element.text else None
            for child in element:
                child.tail = " " if child.tail else None
        _lay_out(element, style, styles.get(element.getparent(), {}))
        waiting += [(child, is_invisible, has_no_size) for child in element]


def _is_removed(element: Any, style: Style) -> bool:
    """Returns whether nothing of an element is shown."""
    # A page that hides all of itself is waiting for a script to show it.
    if element.tag in ("html", "body"):
        return False
    is_closed = "hidden" in element.attrib or (element.tag == "dialog" and "open" not in element.attrib)
    if element.tag in _UNSEEN_TAGS or style.get("display", "none" if is_closed else "") == "none":
        return True
    is_transparent = _ZERO.fullmatch(style.get("opacity", "")) and not {"animation", "animation-name"} & style.keys()
    has_no_height = any(_ZERO.fullmatch(style.get(name, "")) for name in ("height", "max-height"))
    is_cut_off = has_no_height and "hidden" in (style.get("overflow"), style.get("overflow-y"))
    is_far_off = any(_FAR_OFF_THE_PAGE.fullmatch(style.get(name, "")) for name in ("left", "top", "text-indent"))
    return bool(is_transparent or is_cut_off or is_far_off or _EMPTY_CLIP.fullmatch(style.get("clip", "")))


def _lay_out(element: Any, style: Style, parent_style: Style) -> None:
    """Leaves an element with only the tag and the style that say how its lines break."""
    # The children of these containers are blocks, whatever their own tags.
    is_item = parent_style.get("display", "").endswith(("flex", "grid"))
    if (is_item or style.get("display") in _BLOCK_DISPLAYS) and element.tag in _INLINE_TAGS:
        element.tag = "div"
    element.attrib.pop("style", None)
    if style.get("white-space", "").startswith("pre"):
        element.set("style", "white-space: pre")


def _styles(tree: Any, style_sheets: Sequence[str]) -> dict[Any, Style]:
    """Returns the style of each element that has one, after the cascade."""
    own_sheets = [sheet.text or "" for sheet in tree.iter("style") if sheet.get("media", "").lower() in _SCREEN_MEDIA]
    declarations: dict[Any, list[_Declaration]] = defaultdict(list)
    names = {name for value in tree.xpath("//@class | //@id") for name in value.split()}
    for sheet in (*style_sheets, *own_sheets):
        for rule in _screen_rules(tinycss2.parse_stylesheet(sheet)):
            if _declarations(rule.content, ()):
                for specificity, elements in _selected(tree, tinycss2.serialize(rule.prelude), names):
                    found = _declarations(rule.content, (0, *specificity))
                    for element in elements:
                        declarations[element] += found
    for element in tree.xpath("//*[@style]"):
        declarations[element] += _declarations(element.get("style"), (1,))
    return {
        element: {one.name: one.value for one in sorted(found, key=lambda one: one.priority)}
        for element, found in declarations.items()
    }


def _screen_rules(rules: list[Any]) -> Iterator[Any]:
    for rule in rules:
        if rule.type == "qualified-rule":
            yield rule
        elif rule.type == "at-rule" and rule.lower_at_keyword == "media" and rule.content:
            media = tinycss2.serialize(rule.prelude).lower().split(",")
            if any(medium.strip() in _SCREEN_MEDIA for medium in media):
                yield from _screen_rules(tinycss2.parse_rule_list(rule.content))


def _declarations(source: Any, specificity: tuple[int, ...]) -> list[_Declaration]:
    """Returns those declarations of a rule, or of a style attribute, that can change what is read."""
    return [
        _Declaration((one.important, *specificity), one.lower_name, tinycss2.serialize(one.value).strip().lower())
        for one in tinycss2.parse_blocks_contents(source, skip_comments=True)
        if one.type == "declaration" and _PROPERTIES.search(one.lower_name)
    ]


def _selected(tree: Any, selectors: str, names: set[str]) -> list[tuple[tuple[int, int, int], list[Any]]]:
    """Returns the specificity and the elements of each selector. As in a browser, an unknown one selects nothing."""
    translator = cssselect.HTMLTranslator()
    try:
        parsed = [selector for selector in cssselect.parse(selectors) if _may_select(selector, names)]
        return [(selector.specificity(), tree.xpath(translator.selector_to_xpath(selector))) for selector in parsed]
    except (cssselect.SelectorError, etree.XPathError):
        return []


def _may_select(selector: cssselect.Selector, names: set[str]) -> bool:
    """Returns False for a selector that needs a class or an id that the page lacks, which saves searching the page."""
    if selector.pseudo_element:
        return False
    # After a bracket or an escape, a name may be one that must be absent, or no name at all.
    plain_start = re.split(r"[(\[]|\S*\\", selector.canonical(), maxsplit=1)[0]
    return names.issuperset(_CLASS_OR_ID.findall(plain_start))
