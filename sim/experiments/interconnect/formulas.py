"""The part of the report that needs no RTL: the paper's example and its Figs. 4 and 5."""

from itertools import product
from pathlib import Path

from godsont.sim.experiments.interconnect.model import (
    CHANNELS,
    COMPUTE_NS,
    GBPS,
    OVERHEAD_NS,
    PROCESSORS,
    SIZE,
    TOPOLOGIES,
    WORD_BITS,
    Model,
    compute_word_time,
)
from godsont.sim.pages import Page

_PUBLISHED_SPEEDUPS = {"electrical": 496.1, "optical": 778.8}
"""The paper's speed-ups for its mesh with 8 channels."""
_ALTERNATIVE_GBPS = 6.5
_SIZES = [PROCESSORS << doublings for doublings in range(11)]


def _compute_example_speedup(gbps: float, rounded: bool = False) -> float:
    """Return the model's speed-up for the paper's example with ``gbps`` per channel."""
    return Model(
        topology="mesh", t_w=compute_word_time(CHANNELS[-1], gbps), rounded=rounded
    ).speedup


def add_formulas(page: Page, directory: Path) -> dict[str, float]:
    """Add the section on the paper's model, and return its example's speed-ups by link type."""
    page.heading("The paper's model")
    page.paragraph(
        f"{PROCESSORS:,} processors, with t_c = {COMPUTE_NS:g} ns and t_e = {OVERHEAD_NS:g} ns. "
        f"The paper gives no word size. These figures take {WORD_BITS} bits, and the exact sum of "
        "hops along a side of the mesh, sqrt(P) - 1, which the paper's equation 4 rounds to "
        f"sqrt(P). Its example is the mesh with {CHANNELS[-1]} channels and {SIZE:,} points."
    )
    speedups = {kind: _compute_example_speedup(gbps) for kind, gbps in GBPS.items()}
    rounded_speedup = _compute_example_speedup(GBPS["electrical"], rounded=True)
    faster_speedup = _compute_example_speedup(_ALTERNATIVE_GBPS)
    alternatives = {
        "electrical": f"with sqrt(P) hops it would be {rounded_speedup:.1f}",
        "optical": f"{_ALTERNATIVE_GBPS} Gb/s would give {faster_speedup:.1f}",
    }
    for kind, published in _PUBLISHED_SPEEDUPS.items():
        page.claim(
            f"The formulas give the printed speed-up of the {kind} mesh, {published}",
            round(speedups[kind], 1) == published,
            f"they give {speedups[kind]:.1f} at the stated {GBPS[kind]:g} Gb/s; "
            f"{alternatives[kind]}",
        )
    for figure_number, quantity, label in (
        (4, "speedup", "Speed-up"),
        (5, "efficiency", "Efficiency"),
    ):
        caption = f"The paper's Fig. {figure_number}, from its formulas"
        with page.figure(caption, 9, 4, save_as=directory / f"fig{figure_number}.png") as figure:
            panels = figure.subplots(1, 2, sharey=True)
            for axes, topology in zip(panels, TOPOLOGIES, strict=True):
                for (color_index, channels), kind in product(enumerate(CHANNELS), GBPS):
                    t_w = compute_word_time(channels, GBPS[kind])
                    models = [Model(topology=topology, size=size, t_w=t_w) for size in _SIZES]
                    values = [getattr(model, quantity) for model in models]
                    style = f"C{color_index}{'o-' if kind == 'optical' else 's--'}"
                    axes.plot(_SIZES, values, style, markersize=3, label=f"{kind} x{channels}")
                axes.set_xscale("log", base=2)
                axes.set_xticks(_SIZES[::2], [f"{size // 1024}K" for size in _SIZES[::2]])
                axes.set(title=topology.capitalize(), xlabel="Points")
            panels[0].set(ylabel=label, ylim=(0, None))
            panels[1].legend(loc="lower right", ncols=2, fontsize="small")
    return speedups
