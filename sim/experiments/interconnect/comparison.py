"""Calibrate the model on the small runs, and compare it with whole transforms on the RTL."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from amaranth.utils import exact_log2

from godsont.sim.experiments.interconnect.measure import PAIR_POINTS, SMALL_SIZE, Scale
from godsont.sim.experiments.interconnect.model import TOPOLOGIES, Model
from godsont.sim.sweep import Row, only


@dataclass(frozen=True)
class Comparison:
    """The model and the RTL on one chip. ``compute_cycles`` is a core's mean time in kernels."""

    link: str
    model: Model
    serial_cycles: int
    cycles: int
    compute_cycles: float

    @property
    def speedup(self) -> float:
        """The RTL's cycles on one core divided by those on all cores."""
        return self.serial_cycles / self.cycles

    @property
    def efficiency(self) -> float:
        """The RTL's speed-up per core."""
        return self.speedup / self.model.processors

    @property
    def error(self) -> float:
        """The relative error of the model's speed-up against the RTL's."""
        return self.model.speedup / self.speedup - 1

    @property
    def time_error(self) -> float:
        """The relative error of the model's parallel time against the RTL's."""
        return self.model.parallel_time / self.cycles - 1

    @property
    def exchange_cycles(self) -> float:
        """A core's mean cycles outside kernels: exchanging data and waiting."""
        return self.cycles - self.compute_cycles

    def figures(self) -> dict[str, Any]:
        """Return this chip's entry of ``chips`` in the output of ``--json``."""
        return {
            "topology": self.model.topology,
            "link": self.link,
            "cores": self.model.processors,
            "speedup": self.speedup,
            "efficiency": self.efficiency,
            "model": self.model.figures(),
            "error": self.error,
            "time_error": self.time_error,
        }


def compute_t_c(rows: Sequence[Row], size: int) -> float:
    """Return t_c, the cycles per point and round, from the serial transform of ``size`` points."""
    return float(only(rows, run="serial", size=size)["cycles"] / (size * exact_log2(size)))


def fit_exchange_times(rows: Sequence[Row], topology: str, link: str) -> tuple[float, float]:
    """Return t_e and t_w: the intercept and slope of the exchange time between two neighbours."""
    few_points, many_points = PAIR_POINTS
    short_cycles, long_cycles = (
        only(rows, run="pair", topology=topology, link=link, points=points)["cycles"]
        for points in PAIR_POINTS
    )
    t_w = (long_cycles - short_cycles) / (many_points - few_points)
    return short_cycles - few_points * t_w, t_w


def compare_with_model(rows: Sequence[Row], scale: Scale) -> list[Comparison]:
    """Return a comparison for each topology, link and core count of ``scale``."""
    t_c, serial = compute_t_c(rows, SMALL_SIZE), only(rows, run="serial", size=scale.size)
    comparisons = []
    for topology, link, cores in product(TOPOLOGIES, scale.links, scale.cores):
        t_e, t_w = fit_exchange_times(rows, topology, link)
        model = Model(
            topology=topology, processors=cores, size=scale.size, t_c=t_c, t_e=t_e, t_w=t_w
        )
        row = only(rows, run="parallel", topology=topology, link=link, cores=cores)
        comparisons.append(
            Comparison(link, model, serial["cycles"], row["cycles"], row["computing"])
        )
    return comparisons
