"""The report's tables, charts and claims. ``rows`` are the measured runs by name."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from godsont.hdl.stream.config import CLUSTERS, StreamConfig
from godsont.sim.experiments.imagine import measure
from godsont.sim.experiments.imagine.measure import FFT_ORGANISATIONS, FFT_SIZE, PAPER_SCHEDULES
from godsont.sim.pages import Page
from godsont.sim.stream.charts import (
    add_unit_legend,
    draw_engines,
    draw_units,
    find_typical_iteration,
)
from godsont.sim.stream.examples import GOALS, Example
from godsont.sim.sweep import Row

Rows = Mapping[str, Row]

_CYCLE_LABELS = {
    "vliw_instructions": "VLIW instructions",
    "trip_cycles": "Cycles per iteration",
    "microcode_load_cycles": "Microcode load",
    "kernel_cycles": "Kernel",
    "host_in_cycles": "Data from host",
    "host_out_cycles": "Data to host",
    "cycles": "Whole run",
}
_TRAFFIC_LABELS = {
    "lrf_words": "Local registers",
    "srf_words": "SRF",
    "memory_words": "DRAM",
    "host_words": "Host link",
}
_MAX_FFT_ERROR = 4e-7
_RECORDS = [f"records {counts}" for counts in PAPER_SCHEDULES]
_FFTS = [f"fft {counts}{suffix}" for suffix in ("", " compressed") for counts in FFT_ORGANISATIONS]


def _add_tables(page: Page, rows: Rows, names: Sequence[str]) -> None:
    """Add the cycle and traffic tables of the runs ``names``."""
    for columns, caption in (
        (
            _CYCLE_LABELS,
            "Instructions and cycles. The whole run also sends the microcode and commands.",
        ),
        (
            _TRAFFIC_LABELS,
            "Words transferred at each level. Off the chip is DRAM and the host link together.",
        ),
    ):
        cells = ([name, *(rows[name].get(column) for column in columns)] for name in names)
        page.table(["Run", *columns.values()], cells, caption)


def _add_iteration_chart(
    page: Page, config: StreamConfig, names: Sequence[str], caption: str, path: Path
) -> None:
    """Add a chart of unit utilization in one iteration of each run in ``names``.

    The runs are short and are repeated here, because the stored rows hold no per-cycle data.
    """
    examples = measure.list_examples(quick=True)
    with page.figure(caption, 13, 5.5, save_as=path) as figure:
        panels, max_cycles = figure.subplots(1, len(names), sharey=True), 0
        for axes, name in zip(panels, names, strict=True):
            report = examples[name].run(config).report
            iteration = find_typical_iteration(report)
            draw_units(axes, report, iteration)
            axes.axhline(len(iteration) - 0.5, color="black", linewidth=0.8)
            axes.set_title(f"{name}: {len(iteration)} cycles")
            axes.label_outer()
            max_cycles = max(max_cycles, len(iteration))
        panels[0].set_ylim(max_cycles - 0.5, -0.5)
        add_unit_legend(figure)


def add_partition(page: Page, rows: Rows, config: StreamConfig, directory: Path) -> None:
    """Add the section on example 1: stream partition, and the paper's Table 1."""
    page.heading("Example 1: stream partition")
    page.paragraph(
        "Two streams of 32 records of 13 words give a third. 4/2 means four input and two output "
        "streams, made from the one kernel by record split; 'cut' is a truncation split instead. "
        "Iterations overlap only where a run says 'pipelined'."
    )
    measured = [rows[name]["trip_cycles"] for name in _RECORDS]
    published = list(PAPER_SCHEDULES.values())
    evidence = f"{', '.join(map(str, measured))} cycles against {', '.join(map(str, published))}"
    within = all(a <= b for a, b in zip(measured, published, strict=True))
    page.claim("One iteration takes no longer than in the paper's Figs. 8 to 11", within, evidence)
    steps = " to ".join(map(str, measured))
    page.claim("More streams never lengthen it", all(a >= b for a, b in pairwise(measured)), steps)
    unsplit, widest = rows[_RECORDS[0]], rows[_RECORDS[-1]]
    page.claim(
        "A record split shortens the whole run too",
        widest["cycles"] < unsplit["cycles"],
        f"6/2 saves {unsplit['kernel_cycles'] - widest['kernel_cycles']} kernel cycles, but each "
        f"of its five extra transfers has a start-up of {config.host_startup_cycles}: "
        f"{widest['cycles']:,} cycles against {unsplit['cycles']:,}",
    )
    _add_iteration_chart(
        page, config, _RECORDS, "Unit utilization in one iteration", directory / "records.png"
    )
    _add_tables(
        page, rows, [*_RECORDS, "records 4/2 cut", *(f"{name} pipelined" for name in _RECORDS)]
    )

    page.heading("The paper's Table 1", 3)
    page.table(
        ["Phase", "Paper", "Ours, 2/1"],
        [
            (_CYCLE_LABELS[key], cycles, unsplit[key])
            for key, cycles in measure.PAPER_TABLE_1.items()
        ],
        "Cycles. The paper gives neither its host link's speed nor its microcode's width.",
    )
    page.paragraph(
        f"Our link takes {config.host_startup_cycles} cycles to start and "
        f"{config.host_cycles_per_word} per word, and microcode loads at one word per cycle. "
        "These are assumptions, not fitted to the table, so only the order of the three phases "
        "compares."
    )
    phases = [unsplit[key] for key in measure.PAPER_TABLE_1]
    page.claim(
        "The host transfer takes longest, then the microcode load, then the kernel",
        all(a > b for a, b in pairwise(phases)),
        " against ".join(f"{cycles:,}" for cycles in phases) + " cycles",
    )


def add_compression(page: Page, rows: Rows, config: StreamConfig, directory: Path) -> None:
    """Add the section on example 2: the FFT with and without stream compression."""
    page.heading("Example 2: the FFT and stream compression")
    page.paragraph(
        f"{FFT_SIZE:,} points in ten calls of a radix-2 kernel, whose spectrum is bit-reversed. A "
        "compressed iteration has two butterflies. 'tuned' is our FFT in natural order: the "
        "shortest kernel time, at the cost of more microcode and twiddles."
    )
    uncompressed, compressed, split = rows["fft 3/1"], rows["fft 3/1 compressed"], rows["fft 6/2"]
    loaded, all_twiddles = compressed["twiddle_elements"], uncompressed["twiddle_elements"]
    page.claim(
        "Compression loads (N/32 + 9) x 8 twiddles instead of N/2",
        (loaded, all_twiddles) == ((FFT_SIZE // 32 + 9) * CLUSTERS, FFT_SIZE // 2),
        f"{loaded} against {all_twiddles}, which saves {all_twiddles - loaded} and "
        f"{uncompressed['host_in_cycles'] - compressed['host_in_cycles']:,} cycles on the host "
        "link",
    )
    max_error = max(rows[name]["rel_error"] for name in _FFTS)
    page.claim(
        f"The FFT's error stays within {_MAX_FFT_ERROR:g}",
        max_error <= _MAX_FFT_ERROR,
        f"at most {max_error:.2g}; {uncompressed['rel_error']:.2g} without compression",
    )
    page.claim(
        "Compression shortens a whole run from cold",
        compressed["cycles"] < uncompressed["cycles"],
        f"{compressed['cycles']:,} cycles against {uncompressed['cycles']:,}: its "
        f"{compressed['vliw_instructions']} instructions, against "
        f"{uncompressed['vliw_instructions']}, have to cross the host link too",
    )
    unpipelined = [f"fft {counts} not pipelined" for counts in FFT_ORGANISATIONS]
    interleaved_cycles, split_cycles = (rows[name]["kernel_cycles"] for name in unpipelined)
    page.claim(
        "Splitting real from imaginary parts shortens the FFT's kernels, without pipelining",
        split_cycles < interleaved_cycles,
        f"{split_cycles:,} cycles against {interleaved_cycles:,}",
    )
    page.claim(
        "It still does with software pipelining",
        split["kernel_cycles"] < uncompressed["kernel_cycles"],
        f"{split['kernel_cycles']:,} cycles against {uncompressed['kernel_cycles']:,}, at "
        f"{split['trip_cycles']} and {uncompressed['trip_cycles']} cycles per iteration. The "
        "adders are then the bottleneck, not the streams, and 6/2 has more buffers to open",
    )
    _add_iteration_chart(
        page, config, _FFTS, "Unit utilization in one iteration of a stage", directory / "fft.png"
    )
    _add_tables(page, rows, [*_FFTS, *unpipelined, "fft tuned"])


def add_organisation_search(page: Page, rows: Rows) -> None:
    """Add the section that compares the chosen organisations with the paper's."""
    page.heading("The chooser")
    page.paragraph(
        "It simulates each candidate and keeps the one with the fewest kernel cycles, or the "
        "fewest in total. 'particles' is in neither of the paper's examples; its baseline is the "
        "kernel as written."
    )
    baselines = {
        "records": [*_RECORDS, *(f"{name} pipelined" for name in _RECORDS)],
        "fft": [*_FFTS[:2], *(f"{name} not pipelined" for name in _FFTS[:2])],
        "fft compressed": _FFTS[2:],
        "particles": ["particles 1/2"],
    }
    cells = []
    for example, names in baselines.items():
        for goal, key in GOALS.items():
            chosen = rows[f"{example} best {goal}"]
            baseline = min(rows[name][key] for name in names)
            cells.append((example, goal, chosen["organised_as"], chosen[key], baseline))
    page.table(["Example", "Goal", "Choice", "Its cycles", "Best baseline's"], cells)
    ratios = [measured / baseline for *_, measured, baseline in cells]
    page.claim(
        "The chooser is never slower than the best of the paper's organisations",
        max(ratios) <= 1,
        f"it takes {min(ratios):.2f} to {max(ratios):.2f} of their cycles",
    )


def add_strips(page: Page, rows: Rows, config: StreamConfig, directory: Path) -> None:
    """Add the section on strip-mining streams that exceed the SRF."""
    page.heading("Streams longer than the SRF")
    row = rows["strips"]
    page.paragraph(f"Example 1 on {row['records']:,} records in DRAM, in double-buffered strips.")
    example: Example = measure.list_examples(quick=True)["strips"]
    caption = f"Loads and stores overlapped with the kernels, for {example.size:,} records"
    with page.figure(caption, 9, 2.4, save_as=directory / "strips.png") as figure:
        draw_engines(figure.subplots(), example.run(config).report)
    _add_tables(page, rows, ["strips"])
