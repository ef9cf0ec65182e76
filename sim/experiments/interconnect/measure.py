"""The RTL runs of the experiment."""

from dataclasses import dataclass
from itertools import product
from typing import Any

from godsont.hdl.config import KIB, ChipConfig
from godsont.sim.api.fft import fft
from godsont.sim.chip import Chip
from godsont.sim.experiments.interconnect.model import CHANNELS, GBPS, SIZE, TOPOLOGIES
from godsont.sim.runtime.report import RunReport
from godsont.sim.signals import seeded_signal
from godsont.sim.sweep import Point
from godsont.sw.dma.view import POINT_BYTES
from godsont.sw.driver.core import Core
from godsont.sw.fft.papers.binary_exchange import EXCHANGE, TRANSFORM
from godsont.sw.fft.papers.binary_exchange.rounds import Rounds

ON_CHIP = "on-chip"
LINKS: dict[str, dict[str, int]] = {ON_CHIP: {}} | {
    f"{kind} x{channels}": {"link_channels": channels, "link_mbps": round(1000 * GBPS[kind])}
    for kind in ("optical", "electrical")
    for channels in reversed(CHANNELS)
}
"""The paper's six links, fastest first, after the chip's own."""
SCHEMES = {"binary-exchange": "Binary exchange", "overlap": "Six-Step"}
SMALL_SIZE = 256
"""The transform that t_c is taken from."""
PAIR_POINTS = (32, 160)
"""The points per core of the two exchanges that t_e and t_w are taken from."""
PROBE_POINTS = 256


@dataclass(frozen=True)
class Scale:
    """The sizes, mesh sides and links to measure. ``spm_bytes`` must hold a whole transform."""

    size: int
    sides: tuple[int, ...]
    links: tuple[str, ...]
    spm_bytes: int

    @property
    def cores(self) -> list[int]:
        """The core count of the square chip for each of ``sides``."""
        return [side * side for side in self.sides]

    @property
    def probes(self) -> list[tuple[int, bool]]:
        """The distance of each fetch on the largest chip, and whether the whole row fetches."""
        distance = self.sides[-1] // 2
        return [(1, False), (distance, False), (distance, True)]


FULL = Scale(SIZE, (2, 4, 8), tuple(LINKS), 512 * KIB)
QUICK = Scale(1024, (2, 4), (ON_CHIP, "optical x8", "electrical x8"), ChipConfig().spm_bytes)


def measure_region_span(report: RunReport, region: str) -> int:
    """Return the cycles from the last core's entry into ``region`` to the last core's exit."""
    intervals = [
        (trace.starts[first], trace.starts[last])
        for trace in report.traces
        for first, last, name in trace.event_log.regions
        if name == region
    ]
    starts, ends = zip(*intervals, strict=True)
    return int(max(ends) - max(starts))


def measure_transform(config: ChipConfig, *, size: int, cores: int) -> dict[str, Any]:
    """Run a radix-2 binary exchange, and return the cycles of the part that is modelled."""
    signal = seeded_signal(size)
    result = fft(signal, config=config, cores=cores, scheme="binary-exchange", kernel="radix2")
    regions = result.report.regions
    return {
        "cycles": measure_region_span(result.report, TRANSFORM),
        "computing": regions[TRANSFORM] - regions.get(EXCHANGE, 0),
        "rel_error": result.rel_error,
    }


def measure_pair(config: ChipConfig, *, points: int) -> dict[str, Any]:
    """Return the cycles of an exchange of ``points`` between two neighbours on an idle network."""
    rounds = Rounds(cores=2, points=points, inverse=False)
    return {"cycles": Chip(config, check_races=False).run(rounds.run, cores=2).regions[EXCHANGE]}


def measure_probe(config: ChipConfig, *, distance: int, crowded: bool) -> dict[str, Any]:
    """Return the cycles of a fetch from the core at ``distance`` along the first row.

    Only core 0 fetches, unless ``crowded``: then every core of the row does.
    """

    async def program(core: Core) -> None:
        """Copy the probe from core ``core.id ^ distance``, on all cores only if ``crowded``."""
        if crowded or core.id == 0:
            source, nbytes = core.spm_of(core.id ^ distance), POINT_BYTES * PROBE_POINTS
            await core.copy(dst=core.spm_base + nbytes, src=source, nbytes=nbytes)

    return {"cycles": Chip(config, check_races=False).run(program, cores=config.mesh_width).cycles}


def measure_scheme(config: ChipConfig, *, size: int, scheme: str) -> dict[str, Any]:
    """Return the cycles and GFLOPS of an L2-to-L2 transform with the fastest kernel."""
    result = fft(seeded_signal(size), config=config, scheme=scheme)
    return {"cycles": result.cycles, "gflops": result.gflops, "rel_error": result.rel_error}


def list_points(scale: Scale) -> list[Point]:
    """Return the points of the experiment at ``scale``, labelled with ``run`` and ``link``."""
    points = []

    def add_point(run: str, measure: Any, config: ChipConfig, link: str, **options: Any) -> None:
        """Append a point that calls ``measure`` on ``config``, labelled ``run`` and ``link``."""
        points.append(Point(measure, config, options, {"run": run, "link": link}))

    def create_config(side: int, topology: str, link: str, **settings: int) -> ChipConfig:
        """Return the config of ``side * side`` cores and banks with ``topology`` and ``link``."""
        shape = {"mesh_width": side, "mesh_height": side, "l2_banks": side * side}
        return ChipConfig().changed({**shape, "topology": topology, **LINKS[link], **settings})

    smallest, largest = scale.sides[0], scale.sides[-1]
    serial_config = create_config(smallest, "mesh", ON_CHIP, spm_bytes=scale.spm_bytes)
    for size in (SMALL_SIZE, scale.size):
        add_point("serial", measure_transform, serial_config, ON_CHIP, size=size, cores=1)
    for topology, link in product(TOPOLOGIES, scale.links):
        for count in PAIR_POINTS:
            add_point(
                "pair", measure_pair, create_config(smallest, topology, link), link, points=count
            )
        for side in scale.sides:
            large_spm_config = create_config(side, topology, link, spm_bytes=scale.spm_bytes)
            add_point(
                "parallel",
                measure_transform,
                large_spm_config,
                link,
                size=scale.size,
                cores=side * side,
            )
        config = create_config(largest, topology, link)
        for scheme in SCHEMES:
            add_point("scheme", measure_scheme, config, link, size=scale.size, scheme=scheme)
        for distance, crowded in scale.probes:
            add_point("probe", measure_probe, config, link, distance=distance, crowded=crowded)
    return points
