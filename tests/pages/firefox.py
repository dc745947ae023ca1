"""Drives a stock Firefox over WebDriver BiDi, under the names that Playwright's `Browser`, `Page` and `Locator` use.

Playwright itself needs a Firefox of its own build. Only what the tests use is here. A selector is plain CSS, with at
most one `:text-is('...')`.
"""

import base64
import itertools
import json
import re
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from websockets.sync.client import connect

_SECONDS = 60
_PREFERENCES = {
    # Firefox would otherwise look for updates and the like. The tests' servers have no name.
    "network.dns.disabled": True,
    # A new process for each page would take most of the tests' time.
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.keepProcessesAlive.file": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtab.preload": False,
}
# WebDriver's codes for the keys that type no character.
_KEYS = {"Tab": "\ue004", "Enter": "\ue006", "Shift": "\ue008", "Escape": "\ue00c", "Space": " "}
_KEYS |= {"ArrowLeft": "\ue012", "ArrowUp": "\ue013", "ArrowRight": "\ue014", "ArrowDown": "\ue015"}
_A4_CENTIMETRES = {"width": 21, "height": 29.7}


@contextmanager
def launch(program):
    """Starts Firefox without a screen and with an empty profile, and yields it as a `Firefox`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _PREFERENCES.items()]
        Path(profile, "user.js").write_text("\n".join(lines))
        # Firefox's own window has the only switches for dark mode and for print styles, hence the system access.
        flags = ["--headless", "--no-remote", "--remote-debugging-port=0", "--remote-allow-system-access"]
        command = [program, *flags, "--profile", profile]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                announcement = Path(profile, "WebDriverBiDiServer.json")
                address = _poll(lambda: announcement.exists() and announcement.read_text(), "Firefox to start")
                port = json.loads(address)["ws_port"]
                with connect(f"ws://127.0.0.1:{port}/session", proxy=None, max_size=None, ping_interval=None) as socket:
                    yield Firefox(socket)
            finally:
                process.kill()


def _poll(find, subject):
    """Calls `find` until its result is true, and returns that."""
    deadline = time.monotonic() + _SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, f"Waited in vain for {subject}."
        time.sleep(0.02)
    return found


class Firefox:
    def __init__(self, socket):
        self._socket = socket
        self._numbers = itertools.count()
        self.request_listeners = {}
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["network.beforeRequestSent"])
        self.window = self.send("browsingContext.getTree", **{"moz:scope": "chrome"})["contexts"][0]["context"]

    def send(self, method, **parameters):
        """Sends a command, passes on the events that come before its result, and returns that result."""
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (message := json.loads(self._socket.recv(_SECONDS))).get("id") != number:
            if message["type"] == "event" and (listener := self.request_listeners.get(message["params"]["context"])):
                url = message["params"]["request"]["url"]
                # Playwright leaves these out too. Firefox's own font for the marker of a fold comes by one.
                if not url.startswith("data:"):
                    listener(SimpleNamespace(url=url))
        assert message["type"] == "success", message
        return message["result"]

    def run_script(self, context, expression):
        """Returns the value of a JavaScript expression, in BiDi's form."""
        answer = self.send("script.evaluate", expression=expression, target={"context": context}, awaitPromise=True)
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return answer["result"]

    def new_page(self, viewport=None):
        page = Page(self, self.send("browsingContext.create", type="tab")["context"])
        page.set_viewport_size(viewport or {"width": 1280, "height": 720})
        return page


class Page:
    def __init__(self, browser, context):
        self._browser = browser
        self._context = context
        self.keyboard = SimpleNamespace(press=self._press)

    def send(self, method, **parameters):
        return self._browser.send(method, context=self._context, **parameters)

    def run_script(self, expression):
        return self._browser.run_script(self._context, expression)

    def evaluate(self, script, argument=None):
        """Returns the value of an expression. If that is a function, it returns what that gives for the argument."""
        call = f"typeof value === 'function' ? value({json.dumps(argument)}) : value"
        result = self.run_script(f"(async value => JSON.stringify(await ({call}) ?? null))({script})")
        return json.loads(result["value"])

    def wait_for_function(self, script):
        _poll(lambda: self.evaluate(script), script)

    def goto(self, url):
        self.send("browsingContext.navigate", url=url, wait="complete")

    def reload(self):
        self.send("browsingContext.reload", wait="complete")

    def go_back(self):
        self.send("browsingContext.traverseHistory", delta=-1)

    def close(self):
        self.send("browsingContext.close")

    def on(self, event, listener):
        assert event == "request"
        self._browser.request_listeners[self._context] = listener

    @property
    def url(self):
        return self.evaluate("location.href")

    def title(self):
        return self.evaluate("document.title")

    def set_viewport_size(self, size):
        self.send("browsingContext.setViewport", viewport=size)

    def emulate_media(self, color_scheme=None, media=None):
        self.send("browsingContext.activate")
        tab = "gBrowser.selectedBrowser.browsingContext"
        if color_scheme:
            self._browser.run_script(self._browser.window, f"{tab}.prefersColorSchemeOverride = '{color_scheme}'")
        if media:
            self._browser.run_script(self._browser.window, f"{tab}.mediumOverride = '{media}'")
        query = f"(prefers-color-scheme: {color_scheme})" if color_scheme else media
        self.wait_for_function(f"matchMedia('{query}').matches")

    def pdf(self, format, print_background=False):
        assert format == "A4"
        printed = self.send("browsingContext.print", page=_A4_CENTIMETRES, background=print_background)
        return base64.b64decode(printed["data"])

    def screenshot(self, path, full_page=False):
        picture = self.send("browsingContext.captureScreenshot", origin="document" if full_page else "viewport")
        Path(path).write_bytes(base64.b64decode(picture["data"]))

    def locator(self, selector):
        return Locator(self, "[document]").locator(selector)

    def get_by_text(self, text, exact=False):
        return self.locator("body, svg").get_by_text(text, exact)

    def _press(self, keys):
        """Presses a key, or several at once, as in "Shift+Tab"."""
        codes = [_KEYS.get(key, key) for key in keys.split("+")]
        actions = [{"type": "keyDown", "value": code} for code in codes]
        actions += [{"type": "keyUp", "value": code} for code in reversed(codes)]
        self.send("input.performActions", actions=[{"type": "key", "id": "keyboard", "actions": actions}])


class Locator:
    """Elements of a page, as a JavaScript expression for an array. A call that needs one element waits for it."""

    def __init__(self, page, elements):
        self._page = page
        self._elements = elements

    def locator(self, selector):
        parents = self._elements
        if by_text := re.search(r":text-is\(('.*?')\)", selector):
            # CSS cannot ask for a text, so the elements that have it get an attribute.
            mark = f"one => one.toggleAttribute('data-text-is', one.textContent.trim() === {by_text[1]})"
            parents = f"(document.querySelectorAll('*').forEach({mark}), {parents})"
            selector = selector.replace(by_text[0], "[data-text-is]")
        found = f"{parents}.flatMap(parent => [...parent.querySelectorAll({json.dumps(selector)})])"
        return Locator(self._page, f"[...new Set({found})]")

    def get_by_text(self, text, exact=False):
        """Finds the innermost elements that have this text."""
        test = f"trim() === {json.dumps(text)}" if exact else f"includes({json.dumps(text)})"
        has_text = f"(one => one.textContent.{test})"
        is_innermost = f"one => {has_text}(one) && ![...one.children].some({has_text})"
        return Locator(self._page, f"{self.locator(':not(script, style)')._elements}.filter({is_innermost})")

    def nth(self, index):
        return Locator(self._page, f"[{self._elements}.at({index})].filter(Boolean)")

    @property
    def first(self):
        return self.nth(0)

    @property
    def last(self):
        return self.nth(-1)

    def all(self):
        return [self.nth(index) for index in range(self.count())]

    def count(self):
        return self.evaluate_all("all => all.length")

    def evaluate_all(self, function, argument=None):
        return self._page.evaluate(f"argument => ({function})({self._elements}, argument)", argument)

    def evaluate(self, function, argument=None):
        count = _poll(self.count, self._elements)
        assert count == 1, f"{count} elements match {self._elements}."
        return self.evaluate_all(f"([one], argument) => ({function})(one, argument)", argument)

    def all_inner_texts(self):
        return self.evaluate_all("all => all.map(one => one.innerText)")

    def all_text_contents(self):
        return self.evaluate_all("all => all.map(one => one.textContent)")

    def inner_text(self):
        return self.evaluate("one => one.innerText")

    def text_content(self):
        return self.evaluate("one => one.textContent")

    def get_attribute(self, name):
        return self.evaluate("(one, name) => one.getAttribute(name)", name)

    def bounding_box(self):
        box = self.evaluate("one => one.getBoundingClientRect()")
        return {name: box[name] for name in ("x", "y", "width", "height")}

    def is_visible(self):
        return self.evaluate_all("([one]) => Boolean(one?.checkVisibility() && one.getBoundingClientRect().height)")

    def wait_for(self):
        _poll(self.is_visible, self._elements)

    def click(self):
        self.wait_for()
        self.evaluate("one => one.scrollIntoView({ block: 'nearest', inline: 'nearest' })")
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": {"type": "element", "element": self._reference()}}
        actions = [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]
        self._page.send("input.performActions", actions=[{"type": "pointer", "id": "mouse", "actions": actions}])

    def fill(self, text):
        self.wait_for()
        self.evaluate(
            "(one, text) => { one.focus(); one.select(); document.execCommand('insertText', false, text) }", text
        )

    def set_input_files(self, path):
        self._page.send("input.setFiles", element=self._reference(), files=[str(path)])

    def _reference(self):
        return {"sharedId": self._page.run_script(f"{self._elements}[0]")["sharedId"]}
