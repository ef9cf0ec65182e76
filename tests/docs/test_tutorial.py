"""Follow the tutorial, and the reference's code, as a reader would."""

import json
from pathlib import Path

import numpy as np

from tests.support.manual import follow_page
from tests.support.paths import ROOT

DOCS = ROOT / "docs"


def test_the_tutorial_does_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert follow_page(DOCS / "tutorial.md", capsys) == 11
    assert "gamma.py:20" in Path("gamma.txt").read_text()
    assert np.abs(np.load("louder.npy")).max() == 1
    assert "Spectrum" in Path("fft.html").read_text()
    events = json.loads(Path("louder.json").read_text())["traceEvents"]
    assert any(event["name"] == "amplify" for event in events)


def test_the_references_code_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert follow_page(DOCS / "programming.md", capsys) == 2
