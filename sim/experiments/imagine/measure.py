"""The experiment's runs, and the paper's values for them."""

from typing import Any

from godsont.hdl.stream.config import StreamConfig
from godsont.sim.stream.examples import GOALS, Example
from godsont.sim.sweep import Point

PAPER_SCHEDULES = {"2/1": 22, "4/1": 19, "4/2": 17, "6/2": 13}
"""Figs. 8 to 11: the cycles of one iteration of example 1."""
PAPER_TABLE_1 = {"host_in_cycles": 8655, "microcode_load_cycles": 507, "kernel_cycles": 93}
FFT_ORGANISATIONS = ("3/1", "6/2")
FFT_SIZE = 1024


def list_examples(quick: bool) -> dict[str, Example]:
    """Return the examples to run, by name. ``quick`` shortens the strip-mined one."""
    examples = {}
    for counts in PAPER_SCHEDULES:
        examples[f"records {counts}"] = Example("records", counts, pipeline=False)
        examples[f"records {counts} pipelined"] = Example("records", counts)
    examples["records 4/2 cut"] = Example("records", "4/2", segments=2, pipeline=False)
    for counts in FFT_ORGANISATIONS:
        examples[f"fft {counts}"] = Example("fft", counts)
        examples[f"fft {counts} compressed"] = Example("fft", counts, compress=True)
        examples[f"fft {counts} not pipelined"] = Example("fft", counts, pipeline=False)
    examples["fft tuned"] = Example("fft", "tuned")
    examples["particles 1/2"] = Example("particles", "1/2")
    for goal in GOALS:
        for name in ("records", "fft", "particles"):
            examples[f"{name} best {goal}"] = Example(name, "best", goal=goal)
        examples[f"fft compressed best {goal}"] = Example("fft", "best", compress=True, goal=goal)
    examples["strips"] = Example("records", "6/2", size=2048 if quick else 32768, memory=True)
    return examples


def measure(config: StreamConfig, **options: Any) -> dict[str, Any]:
    """Run ``Example(**options)`` and return its figures."""
    figures = Example(**options).run(config).figures
    # A row also holds the options, two of which have these names.
    figures["organised_as"], figures["records"] = figures.pop("organisation"), figures.pop("size")
    return figures


def list_points(config: StreamConfig, quick: bool) -> list[Point]:
    """Return a point for each example, with its name as the label ``run``."""
    return [
        Point(measure, config, vars(example), {"run": name})
        for name, example in list_examples(quick).items()
    ]
