"""A real browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

MARKUP = (
    "</mark></div><script>document.title='ran'</script>\n<img src=x onerror=\"document.title='ran'\"> &amp; {{ 1 }}"
)
_CONTRAST = """element => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).reduce((sum, one) => sum + +one, 0) / 765;
    const style = getComputedStyle(element);
    return light(style.color) - light(style.backgroundColor);
}"""


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield browser
        browser.close()


def assert_suits_a_phone_and_the_dark(page):
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for scheme, sign in (("dark", 1), ("light", -1)):
        page.emulate_media(color_scheme=scheme)
        assert sign * page.locator(".graphpool").first.evaluate(_CONTRAST) > 0.7
