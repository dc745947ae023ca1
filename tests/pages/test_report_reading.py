"""What a reader of the report concludes from it."""

import pytest

from graphpool.evaluation import intervals, ranking_intervals
from graphpool.pages import report_page
from graphpool.pages.figures import quantity
from graphpool.pages.plots import Axis
from graphpool_cli.score_tables import show_score_tables
from tests.pages.samples import ARABIC_AFTER_LATIN, cells, evaluation, left_edges, report


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 20)
    monkeypatch.setattr(ranking_intervals, "_RESAMPLES", 20)


def test_the_weakest_label_leads_with_what_was_given_instead_and_keeps_its_name_on_a_phone(show):
    labels = ["corn", "oil", "stray", "tea", "wheat", *(f"absent {n}" for n in range(28))]
    true = [["corn"]] * 4 + [["oil", "wheat"]] * 5 + [["tea"]]
    said = [["corn"]] * 4 + [["oil", "corn"]] * 3 + [["oil"]] * 2 + [["stray"]]
    page = show(report(true, said, labels))
    table = cells(page, "labels")
    assert [row[0] for row in table] == ["wheat", "tea", "corn", "oil", "stray"]
    assert table[0][1:] == ["–", "0.000", "0.000", "5", "0", "5", "0", "corn\xa0(3), nothing\xa0(2)"]  # noqa: RUF001
    assert "28 label(s)" in page.locator("#absent").inner_text() and not page.locator("#absent p").is_visible()
    page.locator("#absent summary").click()
    assert page.locator("#absent p").inner_text() == ", ".join(labels[5:])

    page.set_viewport_size({"width": 360, "height": 700})
    name = page.locator("#labels tbody th").first
    before = name.bounding_box()["x"]
    assert (
        page.locator("#labels").evaluate("table => (table.parentNode.scrollLeft = 999, table.parentNode.scrollLeft)")
        > 200
    )
    assert name.bounding_box()["x"] == pytest.approx(before, abs=1)


def test_every_mistake_is_counted_and_can_be_read_to_its_end(show, monkeypatch):
    monkeypatch.setattr(report_page, "_MOST_TEXTS", 40)
    texts = ["word " * 200 + "the end", ARABIC_AFTER_LATIN, *(f"text {n}" for n in range(58))]
    page = show(report(["0"] * 45 + ["2"] * 15, ["1"] * 45 + ["2"] * 15, ["0", "1", "2"], texts=texts))
    assert page.locator("#confusions thead th").all_inner_texts() == ["True label", "0", "1", "2"]
    assert cells(page, "confusions")[0] == ["0", "0", "45", "0"]
    assert page.locator("h2").last.inner_text() == "Mistakes: 45 of 60 texts"
    assert "first 40 of 45" in page.locator("#mistakes").inner_text()

    first, last = page.locator("#mistakes li").first, page.locator("#mistakes li").nth(39)
    assert "the end" not in first.inner_text() and not last.is_visible()
    first.locator("summary").click()
    page.locator("#mistakes .more > summary").click()
    assert first.inner_text().count("word") == 200 and first.inner_text().strip().endswith("the end")
    assert last.is_visible()

    edges = left_edges(page.locator("#mistakes li").nth(1), ["Subject", "order", "بالعالم", "ABC", "مرحبا"])
    assert edges == sorted(edges)


@pytest.mark.parametrize(
    ("unit", "error", "mse", "mae", "largest"),
    [
        (0.001, 0.0012, "0.000001440", "0.001200", "0.002200"),
        (500_000.0, 254_134.0, "64,584,089,956", "254,134", "754,134"),
    ],
)
def test_a_regressions_numbers_can_be_read_at_any_size(unit, error, mse, mae, largest, show):
    true = [unit * n for n in range(1, 11)]
    page = show(report(true, [target + error for target in true]))
    scores = {name: values for name, *values in cells(page, "scores")}
    assert scores["mse"] == [mse, f"{mse} to {mse}"] and scores["mae"][0] == mae
    text = page.locator("main").text_content()
    assert f"Predicted {largest}" in text and "e+" not in text and "e-0" not in text


@pytest.mark.parametrize(
    ("answers", "metric"),
    [(([1.5, 2.5, 4.5], [2.0] * 3), "pearson"), ((["a", "b", "b"], ["b"] * 3, ["a", "b"]), "matthews_correlation")],
)
def test_a_correlation_with_a_constant_has_no_interval(answers, metric):
    assert intervals.score_intervals(evaluation(*answers))[metric] is None
    assert "0.000 to 0.000" not in report(*answers)


def test_a_draw_in_which_a_correlation_is_undefined_does_not_count_as_zero():
    assert intervals.score_intervals(evaluation([1.5, 2.5], [1.0, 2.0]))["pearson"] == pytest.approx((1, 1))


def test_numbers_and_ticks():
    assert [quantity(value) for value in (0, 3.5, -828_912.3, 1e-12)] == ["0", "3.500", "-828,912", "1.000e-12"]
    assert quantity(2001.52, beside=0.25) == "2,001.52"
    assert list(Axis.around("", [0, 2e6]).ticks.values()) == ["0", "0.5M", "1M", "1.5M", "2M"]
    assert list(Axis.around("", [0, 1e-4]).ticks.values())[:3] == ["0", "0.00002", "0.00004"]
    assert list(Axis.around("", [0, 2000]).ticks.values()) == ["0", "500", "1,000", "1,500", "2,000"]


def test_the_terminal_puts_the_weakest_of_many_labels_first_and_does_not_renumber_them(capsys):
    labels = [str(n) for n in range(20)]
    show_score_tables(evaluation(["0", "7", "7"], ["0", "0", "0"], labels))
    shown = capsys.readouterr().err
    assert [line.split()[0] for line in shown.splitlines()[4:6]] == ["7", "0"]
    assert "other 18 label(s)" in shown and "#" not in shown
