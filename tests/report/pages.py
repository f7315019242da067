"""Opens reports in headless Chromium, and runs the commands of the manual's pages."""

import json
import re
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path

from click.testing import CliRunner
from playwright.sync_api import sync_playwright

from nearkin.cli import main

DOCS = Path(__file__).parents[2] / "docs"


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def follow(name):
    """Do what a page of the manual says, in the current folder. Returns what each command printed."""
    text, printed, names = (DOCS / name).read_text(), {}, {}
    for file, kind, body in re.findall(r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```", text, re.S):
        if kind == "csv":
            Path(file).write_text(body)
        elif kind == "python":
            exec(body, names)
        elif kind == "sh":
            printed |= {line: run(*shlex.split(line, comments=True)[1:]).stdout for line in body.splitlines()}
    return printed


def data_in(html):
    return json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', html, re.S)[1])


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "The report's tests need Chromium on PATH. On Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, path, width=1280):
    """The page, once it is drawn. It must log no error, and ask for nothing but itself."""
    address, problems, requests = Path(path).resolve().as_uri(), [], []
    with browser.new_context(viewport={"width": width, "height": 900}, offline=True) as context:
        page = context.new_page()
        page.set_default_timeout(180_000)
        page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert problems == []
        page.wait_for_selector("body[data-ready]")
        yield page
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def click_dot(page, trace, point):
    """Click with the mouse where the map draws a dot. Traces are counted among those that have dots.

    Plotly refits the map some time after the page's layout changes. That moves the dots, and swallows a hover or a
    click that is under way. So aim afresh until the map itself reports a click, and the dot has stayed where it was.
    """
    figure = page.locator("#map [data-figure]")
    dot = figure.locator(".scatterlayer .trace:has(.point)").nth(trace).locator(".point").nth(point)
    figure.evaluate("""map => {
        map.on("plotly_click", () => { map.clicked = !map.refitted });
        map.on("plotly_relayout", () => { map.refitted = true });
    }""")
    for _ in range(200):
        figure.scroll_into_view_if_needed()
        figure.evaluate("map => { map.refitted = false }")
        if not (box := dot.bounding_box()):
            continue
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        page.mouse.move(x + 1, y)
        page.mouse.move(x, y)
        page.wait_for_timeout(400)  # any sooner after the last try would be a double click
        if figure.locator(".hovertext").count():
            page.mouse.down()
            page.mouse.up()
        if figure.evaluate("map => map.clicked"):
            return
    raise AssertionError("The dot showed no label, or took no click.")
