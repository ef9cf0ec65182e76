"""The Perfetto trace and the report page."""

import json
from collections import Counter, defaultdict
from html.parser import HTMLParser

import numpy as np
import pytest

from godsont import (
    Array,
    Chip,
    ChipConfig,
    ChipFaultError,
    PerfettoTrace,
    ReportPage,
    kernel,
    loop,
)
from godsont.sim.cli import main

TINY = ChipConfig.preset("tiny")
MARKUP = '<img src=x onerror="alert(1)"> & $x^$'


@kernel
def fill(x: Array[float], count: int):
    for i in loop(count):
        x[i] = 1.0


def build_program(chip):
    buffers = [chip.alloc(1024) for _ in range(4)]

    async def program(core):
        memory = buffers[core.id]
        with core.region("all"):
            with core.region(MARKUP):
                await core.call(fill, core.spm_base, 100 * (core.id + 1))
            core.log(MARKUP)
            await core.copy(dst=memory, src=core.spm_base, nbytes=256, wait=False)
            await core.copy(dst=core.spm_base + 2048, src=memory, nbytes=1024)
            await core.barrier()
            async with core.lock(1):
                return await core.cycle()

    return program


def read_trace(path):
    """(name, start, stop) in cycles, by core and track."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if e["ph"] == "M"}
    tracks = defaultdict(list)
    for event in (event for event in events if event["ph"] != "M"):
        core, start = int(names[event["pid"], None].split()[1]), round(event["ts"] * 1000)
        span = event["name"], start, start + round(event.get("dur", 0) * 1000)
        tracks[core, names[event["pid"], event["tid"]]].append(span)
    return tracks


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.links, self.image_titles = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.image_titles += [value for name, value in attributes if name == "alt"]

    def handle_data(self, data):
        self.text.append(data)


@pytest.mark.parametrize("depth", [1, 2])
def test_the_trace_accounts_for_every_cycle_and_costs_none(tmp_path, depth):
    config = TINY.changed({"dta_queue_depth": depth})
    chip, unmonitored = Chip(config, monitors=[PerfettoTrace(tmp_path / "t.json")]), Chip(config)
    program = build_program(chip)
    report = chip.run(program, 3)
    assert report.cycles == unmonitored.run(build_program(unmonitored), 3).cycles
    tracks = read_trace(tmp_path / "t.json")
    assert {core for core, _ in tracks} == {0, 1, 2}
    for core, trace in enumerate(report.traces):
        spans = [span for track in ("compute", "barrier", "bus") for span in tracks[core, track]]
        starts, stops = zip(*sorted(span[1:] for span in spans), strict=True)
        assert (*starts, trace.end) == (0, *stops)
        durations = Counter()
        for name, start, stop in spans:
            durations[name] += stop - start
        assert durations["fill"] == trace.breakdown["compute"] > 100 * (core + 1)
        assert durations["waiting for the DTA"] == trace.breakdown["dta_wait"]
        assert [span[0] for span in tracks[core, "barrier"]] == ["barrier", "lock", "unlock"]
        put, get = tracks[core, "DTA"]
        assert (put[0], get[0]) == ("put 256 B", "get 1,024 B")
        assert put[1] + 16 < put[2] <= get[1] < get[2] - 64
        assert 0 <= tracks[core, "barrier"][0][1] - get[2] <= 4
        kernel_ends = tracks[core, "compute"][0][2]
        assert tracks[core, "regions"] == [("all", 0, trace.end), (MARKUP, 0, kernel_ends)]
        assert tracks[core, "log"] == [(MARKUP, kernel_ends, kernel_ends)]


def test_the_cores_names_sort_as_their_numbers_do(tmp_path):
    Chip(monitors=[PerfettoTrace(tmp_path / "t.json")]).run(lambda core: core.barrier(), 12)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    names = sorted(event["args"]["name"] for event in events if event["name"] == "process_name")
    assert [int(name.split()[1]) for name in names] == list(range(12))


def test_regions_and_logs_cost_no_cycles(tiny):
    async def annotated(core):
        with core.region("one"):
            core.log("here")
            await core.barrier()

    assert tiny.run(annotated).cycles == tiny.run(lambda core: core.barrier()).cycles


@pytest.mark.parametrize("failure", ["stuck", "fault", "limit", "exception"])
def test_a_failed_run_is_written_as_far_as_it_got(tmp_path, failure):
    chip = Chip(
        TINY, monitors=[PerfettoTrace(tmp_path / "t.json"), ReportPage(tmp_path / "r.html")]
    )

    async def program(core):
        core.log("reached")
        with core.region("failing"):
            if core.id == 0:
                await core.barrier()
                core.log("never reached")
                await core.call(fill, core.spm_base, 1)
                await core.cycle()
            await core.call(fill, core.spm_base, 10**6 if failure == "fault" else 1000)
            if failure == "exception":
                raise KeyError("user error")

    with pytest.raises(ChipFaultError) as caught:
        chip.run(program, 2, max_cycles=500 if failure == "limit" else None)
    tracks, end = read_trace(tmp_path / "t.json"), chip.engine.now
    assert tracks[0, "barrier"] == [("barrier", 0, end)]
    assert tracks[0, "regions"] == [("failing", 0, end)]
    assert [log[0] for log in tracks[0, "log"]] == ["reached", f"stopped: {caught.value}"]
    assert (len(tracks[0, "compute"]), len(tracks[1, "compute"])) == (0, 1)
    assert str(caught.value) in ParsedPage(tmp_path / "r.html").text


@pytest.mark.parametrize(
    "changes", [{"mesh_width": 3, "mesh_height": 1, "l2_banks": 2}, {"topology": "hypercube"}]
)
def test_the_page_stands_alone_and_keeps_labels_as_text(tmp_path, changes):
    chip = Chip(TINY.changed(changes), monitors=[ReportPage(tmp_path / "r.html")])
    report = chip.run(build_program(chip))
    page = ParsedPage(tmp_path / "r.html")
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert len(page.image_titles) == 4
    assert page.text.count(MARKUP) == 1 + report.cores
    assert f"{round(report.breakdown['compute']):,}" in page.text
    (network, tile, port), _ = max(report.link_load.items(), key=lambda entry: entry[1])
    assert f"output {port} of {network} router {tile}" in "".join(page.text)


def test_fft_writes_both_with_its_spectrum(tmp_path, capsys):
    signal, page, trace = tmp_path / "<b>$a_$.npy", tmp_path / "r.html", tmp_path / "t.json"
    np.save(signal, np.sin(np.arange(256.0)))
    options = ["--chip", "tiny", "--json", "--report", str(page), "--timeline", str(trace)]
    assert main(["fft", str(signal), *options]) == 0
    cycles = json.loads(capsys.readouterr().out)["cycles"]
    assert max(span[2] for spans in read_trace(trace).values() for span in spans) == cycles
    assert any(text.startswith(signal.name) for text in ParsedPage(page).text)
    assert ParsedPage(page).image_titles[0].startswith("Spectrum")
