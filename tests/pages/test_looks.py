"""Both pages on paper, and the contrast of their colours."""

import re

import numpy as np
import pypdfium2
import pytest

from graphpool.evaluation import intervals, ranking_intervals
from graphpool.pages.explanation_page import render_page
from tests.pages.samples import explanation, report

TEXT = explanation(["Corn rose.", "Oil fell."], {"corn": [2, -2]})


def printed_from_the_dark(page):
    page.emulate_media(color_scheme="dark")
    return pypdfium2.PdfDocument(page.pdf(format="A4"))


def test_the_widest_matrix_prints_every_column(show, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 2)
    monkeypatch.setattr(ranking_intervals, "_RESAMPLES", 2)
    labels = [f"a_long_name_of_a_label_{n}" for n in range(30)]
    html = report(labels, labels, labels)
    # Counts of four digits make it as wide as 30,000 texts would.
    html = re.sub(r'(--strength: 1.00">)1<', r"\g<1>7531<", html).replace("--digits: 90", "--digits: 150")
    sheets = [(sheet.get_width(), sheet.get_textpage()) for sheet in printed_from_the_dark(show(html))]
    whole = [text.get_text_bounded(right=width - 20) for width, text in sheets]
    assert "".join(whole).count("7531") == 30


def test_explanations_print_dark_on_white_with_their_shading_and_bars(show):
    sheets = printed_from_the_dark(show(render_page([TEXT] * 6)))
    assert "".join(sheet.get_textpage().get_text_bounded() for sheet in sheets).count("Graph over the chunks") == 6
    pixels = sheets[0].render(rev_byteorder=True).to_numpy()[:, :, :3].reshape(-1, 3).astype(int)

    def area(colour):
        return (abs(pixels - colour).max(axis=1) <= 3).sum()

    assert area((255, 255, 255)) > 0.6 * len(pixels)
    for colour in np.array([(0, 98, 160), (170, 68, 0)]):
        assert area(colour) > 3000, "a bar"
        assert area(0.38 * colour + 0.62 * 255) > 500, "the shading"


def contrast(first, second):
    """As WCAG 2 defines it."""
    channels = np.array([first, second]) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    darker, lighter = sorted(linear @ [0.2126, 0.7152, 0.0722])
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_colours_meet_wcag_aa(scheme, show, monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 2)
    page = show(report(["a", "b"], ["a", "a"], ["a", "b"]).replace("</main>", f"{TEXT._repr_html_()}</main>"))
    page.emulate_media(color_scheme=scheme)

    def seen(selector, name, opacity="opacity"):
        script = "(one, names) => names.map(name => getComputedStyle(one)[name])"
        colour, share = page.locator(selector).first.evaluate(script, [name, opacity])
        red, green, blue, alpha = [*map(float, re.findall(r"[\d.]+", colour)), 1][:4]
        return np.array([red, green, blue]), alpha * float(share)

    paper, _ = seen(".graphpool", "backgroundColor")

    def on_paper(*style):
        colour, share = seen(*style)
        return share * colour + (1 - share) * paper

    for text in (
        "h1",
        ".note",
        "nav a",
        ".note mark.for",
        ".note mark.against",
        ".text mark.for",
        ".text mark.against",
        "td.for",
        "td.against[style*='1.00']",
    ):
        assert contrast(on_paper(text, "color"), on_paper(text, "backgroundColor")) >= 4.5, text
    marks = [("circle", "fill", "fillOpacity"), ("path[stroke-dasharray]", "stroke", "strokeOpacity")]
    for mark in [*marks, ("rect.for", "fill"), ("rect.against", "fill")]:
        assert contrast(on_paper(*mark), paper) >= 3, mark
