"""HTML pages: escaping, embedded figures, claims and table cells."""

from base64 import b64decode
from html.parser import HTMLParser

import numpy as np
import pytest

from godsont.sim.pages import Page
from godsont.sim.pages.page import format_cell

MARKUP = '<script src="x.js">&amp;</script> {{ 7 * 7 }} $a_{$'


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_markup_in_every_string_is_escaped():
    page = Page(MARKUP)
    page.heading(MARKUP)
    page.paragraph(MARKUP)
    page.code(MARKUP)
    page.claim(MARKUP, True, MARKUP)
    page.table([MARKUP], [[MARKUP]], MARKUP)
    with page.figure(MARKUP) as figure:
        figure.subplots().set_title(MARKUP)
    parsed = ParsedHtml(page.render_html())
    assert "script" not in [tag for tag, _ in parsed.tags]
    assert sum(MARKUP in text for text in parsed.texts) == 11
    assert dict(parsed.tags)["img"]["alt"] == MARKUP


def test_page_is_self_contained_and_embeds_the_saved_figure(tmp_path):
    page = Page("Title")
    for index in range(4):
        page.heading(f"Part {index}")
    with page.figure("A line", save_as=tmp_path / "line.png") as figure:
        figure.subplots().plot([1, 2])
    page.save(tmp_path / "page.html")
    tags = ParsedHtml((tmp_path / "page.html").read_text()).tags
    links = [
        attributes[name] for _, attributes in tags for name in ("src", "href") if name in attributes
    ]
    anchors = {f"#{attributes['id']}" for _, attributes in tags if "id" in attributes}
    assert {link for link in links if not link.startswith("data:")} == anchors
    assert b64decode(links[-1].partition(",")[2]) == (tmp_path / "line.png").read_bytes()


@pytest.mark.parametrize(("holds", "verdict"), [(np.True_, "holds"), (False, "does not hold")])
def test_a_claim_prints_its_verdict(holds, verdict):
    page = Page("Title")
    page.claim("It is faster", holds, "2 against 3")
    assert verdict in ParsedHtml(page.render_html()).texts
    assert page.claims[0].holds is bool(holds)


def test_cells_are_rounded_for_reading():
    values = [None, True, np.int64(65536), 47.2499, 3.0, 99.97, 12345.6, 1.5e-7, "64K"]
    texts = ["", "yes", "65,536", "47.2", "3.00", "100", "12,346", "1.50e-07", "64K"]
    assert list(map(format_cell, values)) == texts
