"""The plot of scores against time, as a browser draws it."""

from itertools import combinations

import pytest

from graphpool.pages.cost_plot import plot_costs
from tests.pages.browser import chromium

POINTS = {
    "HiPool blend": (1000, 86),
    "The blend without its graph": (1000, 86),
    "Linear head, first 8,192 tokens, frozen encoder": (100, 78.1),
    "<b>&": (10, 78),
    "At once": (0, 78),
}


def test_points_lie_at_their_values_and_every_name_can_be_read(tmp_path):
    (tmp_path / "plot.svg").write_text(plot_costs(POINTS, "Test accuracy"), encoding="utf-8")
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "plot.svg").as_uri())
        names = page.locator(".name").all_text_contents()
        frame, labels = page.locator("rect").bounding_box(), [one.bounding_box() for one in page.locator(".name").all()]
        dots = dict(zip(names, (one.bounding_box() for one in page.locator("circle").all()), strict=True))
        ticks = {words: page.get_by_text(words, exact=True).bounding_box() for words in ("10", "1,000", "78", "86")}
    assert sorted(names) == sorted(POINTS)
    for name, across, down in (("HiPool blend", "1,000", "86"), ("<b>&", "10", "78")):
        for start, size, tick in (("x", "width", ticks[across]), ("y", "height", ticks[down])):
            assert dots[name][start] + dots[name][size] / 2 == pytest.approx(tick[start] + tick[size] / 2, abs=2)
    assert all(above["y"] + above["height"] <= below["y"] for above, below in combinations(labels, 2))
    assert all(one["x"] + one["width"] <= frame["x"] + frame["width"] for one in labels)
