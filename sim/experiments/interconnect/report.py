"""The report sections that use RTL measurements."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from matplotlib.ticker import NullFormatter, StrMethodFormatter

from godsont.hdl.config.network import PACKET_BITS
from godsont.sim.experiments.interconnect.comparison import (
    Comparison,
    compute_t_c,
    fit_exchange_times,
)
from godsont.sim.experiments.interconnect.measure import (
    PAIR_POINTS,
    PROBE_POINTS,
    SCHEMES,
    SMALL_SIZE,
    Scale,
)
from godsont.sim.experiments.interconnect.model import TOPOLOGIES
from godsont.sim.pages import Page
from godsont.sim.sweep import Row, only

TOLERANCE = 0.15


def add_constants(page: Page, rows: Sequence[Row], scale: Scale) -> None:
    """Add the section with the calibrated t_c, and t_e and t_w for each link."""
    page.heading("The model's constants on this chip")
    few, many = PAIR_POINTS
    page.paragraph(
        f"Times are in cycles, which at 1 GHz are nanoseconds. One core's radix-2 transform of "
        f"{SMALL_SIZE} points gives t_c = {compute_t_c(rows, SMALL_SIZE):.2f}. Two neighbours "
        f"that exchange {few} and then {many} points give t_e and t_w. A point is a complex64, and "
        f"a {PACKET_BITS}-bit packet carries two. No constant comes from the runs that the model "
        "then predicts. The links have no flight time, as in the paper. On-chip links leave the "
        "limit to the scratchpad's network port, which serves both directions of an exchange."
    )
    page.table(
        ["Link", *(f"{name}, {topology}" for topology in TOPOLOGIES for name in ("t_e", "t_w"))],
        [
            [
                link,
                *(
                    time
                    for topology in TOPOLOGIES
                    for time in fit_exchange_times(rows, topology, link)
                ),
            ]
            for link in scale.links
        ],
    )


def add_speedups(
    page: Page, comparisons: Sequence[Comparison], scale: Scale, directory: Path
) -> None:
    """Add the section that compares modelled and measured speed-up and efficiency."""
    page.heading("The RTL against the model")
    page.paragraph(
        f"A radix-2 binary exchange of {scale.size:,} points, on square chips whose scratchpads "
        f"hold {scale.spm_bytes // 1024} KB, so that one core can run it too: in "
        f"{comparisons[0].serial_cycles:,} cycles. As in the model, the data starts and ends in "
        "the scratchpads. Every result was checked against NumPy."
    )
    _add_agreement_claim(
        page, "speed-up", {comparison: comparison.error for comparison in comparisons}
    )
    _add_speedup_chart(page, comparisons, scale, directory)
    page.table(
        ["Topology", "Link", "Cores", "Speed-up", "Model", "Efficiency", "Model", "Error"],
        [
            [
                *_describe_chip(comparison),
                comparison.speedup,
                comparison.model.speedup,
                comparison.efficiency,
                comparison.model.efficiency,
                f"{comparison.error:+.1%}",
            ]
            for comparison in comparisons
        ],
    )


def _add_speedup_chart(
    page: Page, comparisons: Sequence[Comparison], scale: Scale, directory: Path
) -> None:
    """Add the charts of speed-up and efficiency against core count, and save ``speedup.png``."""
    caption = "Marks are the RTL and lines are the model"
    with page.figure(caption, 9, 7, save_as=directory / "speedup.png") as figure:
        panels = figure.subplots(2, 2, sharex=True, sharey="row")
        for (row, name), (column, topology) in product(
            enumerate(("speedup", "efficiency")), enumerate(TOPOLOGIES)
        ):
            axes = panels[row, column]
            for color_index, link in enumerate(scale.links):
                chips = [
                    comparison
                    for comparison in comparisons
                    if (comparison.model.topology, comparison.link) == (topology, link)
                ]
                axes.plot(
                    scale.cores,
                    [getattr(comparison.model, name) for comparison in chips],
                    f"C{color_index}-",
                    lw=1,
                )
                axes.plot(
                    scale.cores,
                    [getattr(comparison, name) for comparison in chips],
                    f"C{color_index}o",
                    label=link,
                )
            axes.set_xscale("log", base=2)
            axes.set_xticks(scale.cores, map(str, scale.cores))
            panels[0, column].set_title(topology.capitalize())
            panels[1, column].set_xlabel("Cores")
        panels[0, 0].set_yscale("log", base=2)
        panels[0, 0].yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panels[0, 0].set_ylabel("Speed-up")
        panels[1, 0].set(ylabel="Efficiency", ylim=(0, None))
        panels[0, 0].legend(fontsize="small")


def add_causes(
    page: Page, rows: Sequence[Row], comparisons: Sequence[Comparison], scale: Scale
) -> None:
    """Add the section that attributes the model's error to compute time and contention."""
    page.heading("Where the model and the RTL differ")
    first = comparisons[0]
    page.paragraph(
        f"The model has one t_c. On the chip a round costs {first.model.t_c:.2f} cycles per point "
        f"in a transform of {SMALL_SIZE} points and {compute_t_c(rows, scale.size):.2f} in one of "
        f"{scale.size:,}, whose loops are longer and which reorders its points once in more "
        "rounds. So the model's serial time is off by "
        f"{first.model.serial_time / first.serial_cycles - 1:+.1%}, which enters every speed-up. "
        "In the parallel time, the exchange rounds have a kernel of their own, a multiplication "
        "by twiddles follows them, and the round trips in t_e grow with distance and traffic. "
        "On-chip links have spare bandwidth between neighbours, so there the mesh's longer "
        "exchanges cost less than the model says."
    )
    _add_agreement_claim(
        page, "parallel time", {comparison: comparison.time_error for comparison in comparisons}
    )
    page.table(
        ["Topology", "Link", "Cores", "Computing", "Model", "Exchanging", "Model", "Error"],
        [
            [
                *_describe_chip(comparison),
                *(
                    comparison.compute_cycles,
                    comparison.model.parallel_time - comparison.model.exchange_time,
                ),
                *(
                    comparison.exchange_cycles,
                    comparison.model.exchange_time,
                    f"{comparison.time_error:+.1%}",
                ),
            ]
            for comparison in comparisons
        ],
        "Cycles of the parallel run. Exchanging includes waiting for other cores.",
    )
    _add_contention_probes(page, rows, scale)


def _add_contention_probes(page: Page, rows: Sequence[Row], scale: Scale) -> None:
    """Add the table and claim on a fetch's time against its distance and competing traffic."""
    distance, _ = scale.probes[-1]
    page.paragraph(
        "The paper's mesh stores a whole message at every hop and has no contention, so "
        f"{distance} hops take {distance} times as long as one. These routers pass each packet on "
        f"at once, but when a whole row exchanges, {distance} messages share its middle link. The "
        f"table times a fetch of {PROBE_POINTS} points in each of these cases."
    )
    probes = {
        (topology, link): [
            only(rows, run="probe", topology=topology, link=link, distance=hops, crowded=crowded)[
                "cycles"
            ]
            for hops, crowded in scale.probes
        ]
        for topology, link in product(TOPOLOGIES, scale.links)
    }
    page.table(
        ["Topology", "Link", "Neighbour, alone", f"{distance} tiles away, alone", "The whole row"],
        [[*chip, *cycles] for chip, cycles in probes.items()],
    )
    neighbour_cycles, uncontended_cycles, contended_cycles = probes["mesh", scale.links[-1]]
    page.claim(
        "A message's time on the mesh grows in proportion to its hops, as the paper assumes",
        abs(uncontended_cycles / (distance * neighbour_cycles) - 1) <= TOLERANCE,
        f"on {scale.links[-1]} links, {distance} hops take "
        f"{uncontended_cycles / neighbour_cycles:.2f} times as long as one; contention, which the "
        f"paper leaves out, makes that {contended_cycles / neighbour_cycles:.2f} times",
    )


def add_schemes(page: Page, rows: Sequence[Row], scale: Scale, directory: Path) -> None:
    """Add the section that compares binary exchange with Six-Step on each link."""
    page.heading("Binary exchange against Six-Step")
    page.paragraph(
        f"{scale.size:,} points on {scale.cores[-1]} cores with the usual scratchpads and the "
        "fastest kernels. Here both start with the signal in L2 and end with the spectrum there, "
        "in natural order."
    )
    cycles = {
        (topology, scheme): [
            only(rows, run="scheme", topology=topology, link=link, scheme=scheme)["cycles"]
            for link in scale.links
        ]
        for topology, scheme in product(TOPOLOGIES, SCHEMES)
    }
    names = [f"{SCHEMES[scheme]}, {topology}" for topology, scheme in cycles]
    with page.figure("Cycles as links slow down", save_as=directory / "schemes.png") as figure:
        axes = figure.subplots()
        for style, name, series in zip(
            ("C0o-", "C1o-", "C0s--", "C1s--"), names, cycles.values(), strict=True
        ):
            axes.semilogy(scale.links, series, style, label=name)
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_ylabel("Cycles")
        axes.legend()
    page.table(["Link", *names], zip(scale.links, *cycles.values(), strict=True), "Cycles")
    for topology in TOPOLOGIES:
        exchange, six_step = (cycles[topology, scheme] for scheme in SCHEMES)
        ratios = [
            exchange_cycles / six_step_cycles
            for exchange_cycles, six_step_cycles in zip(exchange, six_step, strict=True)
        ]
        page.claim(
            f"On the {topology}, Six-Step is the faster with every link",
            min(ratios) > 1,
            f"binary exchange takes {ratios[0]:.2f} times its cycles with {scale.links[0]} links, "
            f"and {ratios[-1]:.2f} times with {scale.links[-1]}",
        )


def _describe_chip(comparison: Comparison) -> tuple[str, str, int]:
    """Return the topology, link and core count of ``comparison``, as table cells."""
    return comparison.model.topology, comparison.link, comparison.model.processors


def _add_agreement_claim(page: Page, quantity: str, errors: dict[Comparison, float]) -> None:
    """Add the claim that all ``errors`` in ``quantity`` are within ``TOLERANCE``."""
    worst = max(errors, key=lambda comparison: abs(errors[comparison]))
    within_tolerance_count = sum(abs(error) <= TOLERANCE for error in errors.values())
    page.claim(
        f"The model predicts the RTL's {quantity} within {TOLERANCE:.0%}",
        within_tolerance_count == len(errors),
        f"it does on {within_tolerance_count} of {len(errors)} chips; the worst is "
        f"{errors[worst]:+.1%}, on the {worst.model.processors}-core {worst.model.topology} with "
        f"{worst.link} links",
    )
