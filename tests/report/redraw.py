"""Redraws the manual's pictures from its own commands. In tests/, run: python -m report.redraw"""

import io
from contextlib import chdir
from tempfile import TemporaryDirectory

from PIL import Image
from report.pages import DOCS, chromium, follow, opened

# For each walk-through and report, each picture with the parts of the page that it spans.
PICTURES = {
    "loan-decision.md": {
        "model.html": {"report": "#verdict, #map", "loans-curve": "#curve"},
        "score.html": {"loans-thresholds": "#thresholds"},
        "why.html": {"loans-why": "#verdict, #case-0"},
    },
    "cancer-screen.md": {
        "plain.html": {"cancer-curve": "#curve"},
        "screen.html": {"cancer-thresholds": "#thresholds"},
        "later.html": {"cancer-confusion": "#confusion"},
    },
    "dogs-and-horses.md": {"stray.html": {"pets-map": "#map", "pets-curve": "#curve"}},
}
MARGIN = 12


def save_picture(page, parts, name):
    first, last = (part.bounding_box() for part in (page.locator(parts).first, page.locator(parts).last))
    box = first["x"], first["y"], last["x"] + last["width"], last["y"] + last["height"]
    whole = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
    picture = whole.crop([edge + MARGIN * side for edge, side in zip(box, (-1, -1, 1, 1), strict=True)])
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(DOCS / "images" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder), chromium() as browser:
        for walk_through, reports in PICTURES.items():
            follow(walk_through)
            for report, pictures in reports.items():
                with opened(browser, report) as page:
                    for name, parts in pictures.items():
                        save_picture(page, parts, name)
