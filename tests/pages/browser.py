"""Real browsers. A test that takes `browser`, `page` or `show` runs in Chromium and, as a slow test, in Firefox.

Firefox has only a part of Playwright's methods, which firefox.py lists. `chromium_only` keeps a test out of it.
"""

import asyncio
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from tests.pages import firefox

chromium_only = pytest.mark.parametrize("browser", ["chromium"], indirect=True)

MARKUP = (
    "</mark></div><script>document.title='ran'</script>\n<img src=x onerror=\"document.title='ran'\"> &amp; {{ 1 }}"
)
_CONTRAST = """element => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).reduce((sum, one) => sum + +one, 0) / 765;
    const style = getComputedStyle(element);
    return light(style.color) - light(style.backgroundColor);
}"""


def program(*names):
    """Returns the path of the first of these programs that is installed, or skips the test."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]} on the PATH")


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def _chromium_and_its_loop():
    # Playwright leaves its event loop marked as running, and `asyncio.run` would then fail in every other test.
    with chromium() as opened:
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield opened, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def _chromium(_chromium_and_its_loop):
    opened, loop = _chromium_and_its_loop
    asyncio._set_running_loop(loop)
    yield opened
    asyncio._set_running_loop(None)


@pytest.fixture(scope="session")
def _firefox():
    with firefox.launch(program("firefox-esr", "firefox")) as opened:
        yield opened


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) for name in ("chromium", "firefox")])
def browser(request):
    """Each browser starts when a test first needs it, and then serves the whole run."""
    return request.getfixturevalue(f"_{request.param}")


@pytest.fixture
def page(browser):
    opened = browser.new_page(viewport={"width": 1000, "height": 700})
    yield opened
    opened.close()


@pytest.fixture
def show(page, tmp_path):
    """Opens HTML, and checks afterwards that it asked for nothing else."""
    file, requests = tmp_path / "page.html", set()
    page.on("request", lambda request: requests.add(request.url.partition("#")[0]))

    def opened(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    assert requests <= {file.as_uri()}


def assert_suits_a_phone_and_the_dark(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for scheme, sign in (("dark", 1), ("light", -1)):
        page.emulate_media(color_scheme=scheme)
        assert sign * page.locator(".graphpool").first.evaluate(_CONTRAST) > 0.7
