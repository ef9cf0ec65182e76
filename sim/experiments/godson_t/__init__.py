"""The Godson-T paper's FFT results, measured on the RTL. ``docs/godson-t.md`` discusses them."""

from godsont.sim.experiments.godson_t.points import Results, list_points
from godsont.sim.experiments.godson_t.report import build_report

__all__ = ["Results", "build_report", "list_points"]
