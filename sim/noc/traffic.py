"""Synthetic traffic between the cores' ports."""

import numpy as np
from numpy.typing import NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.sim.noc.bench import Packets, get_terminal_index

PATTERNS = ("uniform", "transpose", "bitcomp", "hotspot")


def validate_pattern(config: ChipConfig, traffic: str) -> None:
    """Raise ``UsageError`` unless ``traffic`` names a pattern that fits the chip ``config``."""
    if traffic not in PATTERNS:
        raise UsageError(f"unknown traffic {traffic!r}; choose from {', '.join(PATTERNS)}")
    if traffic == "transpose" and config.mesh_width != config.mesh_height:
        raise UsageError(
            f"transpose traffic sends from (x, y) to (y, x), so it needs a square chip, and this "
            f"one is {config.mesh_width}x{config.mesh_height}; choose another pattern"
        )


def generate_bernoulli_traffic(
    config: ChipConfig, traffic: str, load: float, cycles: int, seed: int
) -> Packets:
    """Return ``cycles`` cycles of packets, created with probability ``load`` per core per cycle."""
    rng = np.random.default_rng(seed)
    counts = rng.binomial(cycles, load, config.cores)
    created = np.concatenate([rng.choice(cycles, count, replace=False) for count in counts])
    sources = np.repeat(np.arange(config.cores), counts)
    destinations = _generate_destinations(config, traffic, sources, rng)
    return Packets(get_terminal_index(sources), get_terminal_index(destinations), created)


def _generate_destinations(
    config: ChipConfig, traffic: str, sources: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return the destination tile of a packet from each of ``sources`` under ``traffic``."""
    width = config.mesh_width
    if traffic == "uniform":
        return rng.integers(config.cores, size=len(sources))
    if traffic == "transpose":
        return sources % width * width + sources // width
    if traffic == "bitcomp":
        return config.cores - 1 - sources
    return np.full_like(sources, config.mesh_height // 2 * width + width // 2)
