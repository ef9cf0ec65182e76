"""A run's figures as text."""

from collections.abc import Iterable

from godsont.sim.runtime.statistics import RunStatistics


def format_table(rows: Iterable[tuple[str, str]]) -> str:
    """Return (name, value) ``rows`` as indented lines with the values aligned."""
    return "\n".join(f"  {name:<20} {value}" for name, value in rows)


def describe_chip(report: RunStatistics) -> str:
    """Return the network and the number of L2 banks of the chip behind ``report``."""
    config = report.config
    return f"{config.describe_network()}, {config.l2_banks} L2 banks"


def describe_time(report: RunStatistics, *, show_regions: bool = False) -> str:
    """Return the cycle breakdown, the utilization and the simulation time of ``report``."""
    sections = report.summarize(show_regions=show_regions)
    lines = [f"{heading}\n{format_table(rows)}" for heading, rows in sections.items()]
    speed = f"{report.cycles_per_second:,.0f} cycles/s"
    return "\n".join([*lines, f"Simulated in {report.wall_seconds:.2f} s ({speed})"])
