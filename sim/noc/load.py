"""Latency and throughput against offered load."""

from dataclasses import asdict, dataclass
from math import ceil
from numbers import Real
from typing import Any

import numpy as np

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range
from godsont.sim.chip import validate_config
from godsont.sim.noc.bench import NOT_ARRIVED, NetworkBench, estimate_traversal_cycles
from godsont.sim.noc.traffic import generate_bernoulli_traffic, validate_pattern
from godsont.sim.util.progress import open_status_line

KNEE_RATIO = 3
"""The knee is the highest load whose latency is at most this many times the zero-load latency."""
MIN_LOAD = 1e-6
_MAX_SEED = (1 << 63) - 1
_WARM_UP_PACKET_TIMES = 2000
_WARM_UP_TRAVERSALS = 4
_WINDOW_TO_WARM_UP_RATIO = 3
_MIN_MEASURED_PACKETS = 4000
_MAX_WINDOW_CYCLES = 1 << 30
_MIN_ACCEPTED_FRACTION = 0.98
_KNEE_TOLERANCE = 0.01
_STEPS_TO_KNEE = 8


@dataclass(frozen=True)
class LoadPoint:
    """The network's response to one offered load.

    Attributes:
        traffic: The name of the traffic pattern.
        load: The offered load, in packets per core per cycle.
        accepted: The delivered load, in the same unit.
        latency: The mean cycles from a packet's creation until it leaves its last router.
        longest_latency: The maximum of those latencies.
        saturated: Whether the source queues grew; the latencies are then lower bounds.
        packets: The number of packets created in the measurement window.
        cycles: The length of the run.
    """

    traffic: str
    load: float
    accepted: float
    latency: float
    longest_latency: int
    saturated: bool
    packets: int
    cycles: int

    def figures(self) -> dict[str, Any]:
        """Return the attributes as a dict, as ``godsont noc --load L --json`` prints them."""
        return asdict(self)


@dataclass(frozen=True)
class LoadCurve:
    """A latency-throughput curve.

    Attributes:
        points: The measurements in order of load, from near zero to beyond the knee.
        knee: The point of highest load within ``KNEE_RATIO`` of the zero-load latency.
    """

    points: list[LoadPoint]
    knee: LoadPoint

    @property
    def zero_load_latency(self) -> float:
        """The mean latency in cycles at the lowest load."""
        return self.points[0].latency

    def figures(self) -> dict[str, Any]:
        """Return the curve as a dict, as ``godsont noc --json`` prints it."""
        return {
            "traffic": self.knee.traffic,
            "zero_load_latency": self.zero_load_latency,
            "knee": self.knee.load,
            "points": [point.figures() for point in self.points],
        }


def measure_load(
    config: ChipConfig | None = None, *, traffic: str = "uniform", load: float, seed: int = 1
) -> LoadPoint:
    """Simulate one of the chip's networks at one offered load.

    Args:
        config: The chip; the default chip if None.
        traffic: ``uniform``, ``transpose``, ``bitcomp`` or ``hotspot``.
        load: The probability that a core creates a packet in a cycle.
        seed: The seed of the random traffic.

    Returns:
        The latency and throughput at that load.

    Raises:
        UsageError: ``traffic``, ``load`` or ``seed`` is invalid.
        WrongResultError: A packet was corrupted, duplicated or misrouted.
        StuckError: A packet was never delivered.
    """
    if not isinstance(load, Real) or not MIN_LOAD <= load <= 1:
        raise UsageError(
            f"load is {load!r}; it must be from {MIN_LOAD:f} to 1 packet per core per cycle"
        )
    return _LoadBench(validate_config(config), traffic, seed).measure_point(float(load))


def sweep_load(
    config: ChipConfig | None = None, *, traffic: str = "uniform", seed: int = 1
) -> LoadCurve:
    """Find the knee of the latency curve by bisection, then sample the curve on both sides of it.

    Args:
        config: The chip; the default chip if None.
        traffic: ``uniform``, ``transpose``, ``bitcomp`` or ``hotspot``.
        seed: The seed of the random traffic.

    Returns:
        The measured points and the knee.

    Raises:
        UsageError: ``traffic`` or ``seed`` is invalid.
        WrongResultError: A packet was corrupted, duplicated or misrouted.
        StuckError: A packet was never delivered.
    """
    config = validate_config(config)
    bench = _LoadBench(config, traffic, seed)
    points: dict[float, LoadPoint] = {}
    with open_status_line() as show:

        def measure_cached(load: float) -> LoadPoint:
            """Return the point at ``load`` rounded to three digits, measuring it at most once."""
            load = float(f"{min(load, 1):.3g}")
            if load not in points:
                show(f"Offering {load:g} packets per core per cycle")
                points[load] = bench.measure_point(load)
            return points[load]

        def is_below_knee(point: LoadPoint) -> bool:
            """Return whether ``point`` is unsaturated and within ``KNEE_RATIO`` of zero load."""
            return not point.saturated and point.latency <= KNEE_RATIO * zero_load.latency

        # Even if all cores share one link, its utilization is 1%.
        knee = zero_load = measure_cached(0.01 / (config.cores * float(config.packet_time)))
        upper_bound = measure_cached(1 / float(config.packet_time))
        while is_below_knee(upper_bound) and knee.load < 1:
            knee, upper_bound = upper_bound, measure_cached(2 * upper_bound.load)
        while upper_bound.load > (1 + _KNEE_TOLERANCE) * knee.load:
            midpoint = measure_cached((knee.load * upper_bound.load) ** 0.5)
            if midpoint in (knee, upper_bound):
                break
            if is_below_knee(midpoint):
                knee = midpoint
            else:
                upper_bound = midpoint
        for step in range(1, _STEPS_TO_KNEE + 3):
            load = knee.load * step / _STEPS_TO_KNEE
            if min(abs(load - measured) for measured in points) > knee.load / (3 * _STEPS_TO_KNEE):
                measure_cached(load)
    return LoadCurve([points[load] for load in sorted(points) if load < 1.3 * knee.load], knee)


class _LoadBench:
    """A network bench with one traffic pattern and seed, reused for any number of loads."""

    def __init__(self, config: ChipConfig, traffic: str, seed: int) -> None:
        validate_pattern(config, traffic)
        self._traffic = traffic
        self._seed = validate_int_range("seed", seed, 0, _MAX_SEED)
        self._bench = NetworkBench(config)

    def measure_point(self, load: float) -> LoadPoint:
        """Return the statistics of the packets created in a measurement window at ``load``.

        Injection starts a warm-up before the window. It continues after the window until those
        packets have arrived, or for at most the length of the warm-up.
        """
        bench, config = self._bench, self._bench.config
        # Far above the capacity of slow links, a longer run would only lengthen the source queues.
        packet_time = min(float(config.packet_time), 4 / load)
        warm_up_cycles = max(
            ceil(_WARM_UP_PACKET_TIMES * packet_time),
            _WARM_UP_TRAVERSALS * estimate_traversal_cycles(config),
        )
        window_cycles = max(
            _WINDOW_TO_WARM_UP_RATIO * warm_up_cycles,
            ceil(_MIN_MEASURED_PACKETS / (load * config.cores)),
        )
        window_cycles = min(window_cycles, _MAX_WINDOW_CYCLES)
        start, end = warm_up_cycles, warm_up_cycles + window_cycles
        max_cycles = end + warm_up_cycles
        packets = generate_bernoulli_traffic(config, self._traffic, load, max_cycles, self._seed)
        is_measured = (start <= packets.created) & (packets.created < end)

        bench.load_packets(packets)
        for stop_cycle in np.linspace(end, max_cycles, 11, dtype=int)[1:].tolist():
            bench.run(stop_cycle)
            is_outstanding = bench.arrived[is_measured] == NOT_ARRIVED
            if not is_outstanding.any():
                break
        arrival_cycles = np.where(is_outstanding, stop_cycle, bench.arrived[is_measured])
        latencies = arrival_cycles - packets.created[is_measured]
        accepted_count = int(np.count_nonzero((start <= bench.arrived) & (bench.arrived < end)))
        is_backlogged = accepted_count < _MIN_ACCEPTED_FRACTION * len(latencies)
        bench.drain()
        return LoadPoint(
            traffic=self._traffic,
            load=load,
            accepted=accepted_count / (config.cores * window_cycles),
            latency=float(latencies.mean()),
            longest_latency=int(latencies.max()),
            saturated=bool(is_outstanding.any()) or is_backlogged,
            packets=len(latencies),
            cycles=stop_cycle,
        )
