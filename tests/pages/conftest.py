import pytest

from tests.pages.browser import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML, and checks afterwards that it asked for nothing else."""
    page, requests = browser.new_page(viewport={"width": 1000, "height": 700}, offline=True), []
    page.on("request", lambda request: requests.append(request.url))

    def opened(html):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield opened
    page.close()
    assert requests == [(tmp_path / "page.html").as_uri()]
