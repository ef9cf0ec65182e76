"""The report's sensitivity analysis: the effect of each assumption on a difference."""

from collections.abc import Sequence

from godsont.sim.experiments.godson_t import comparison, published
from godsont.sim.experiments.godson_t.claims import format_by_size
from godsont.sim.experiments.godson_t.points import (
    BANKS_64,
    BASELINE,
    DIRECT_MAPPED,
    FOUR_BANKS,
    HASHED,
    LONGER_LINES,
    LOW_LATENCY_FPU,
    ONE_BANK,
    ONE_REQUEST,
    OVERLAP,
    SHALLOW_BUFFERS,
    SHORTER_LINES,
    SIZES,
    SMALL_CACHE,
    TUNED_16,
    TUNED_64,
    Results,
    Setup,
    format_size,
)
from godsont.sim.pages import Page

_FLOPS_PER_BUTTERFLY = 10


def add_causes(page: Page, results: Results) -> None:
    """Add a section for each large difference from the paper, if the variations were measured."""
    page.heading("Why we differ")
    if not results.has_setup(SMALL_CACHE):
        page.paragraph("The run without --quick measures the cause of each large difference.")
        return
    page.paragraph(
        "Each experiment changes an assumption of ours, on 64 cores. It shows what a number "
        "depends on; what the paper's simulator did is not published. No result above uses them."
    )
    for add_section in (
        _add_baseline_analysis,
        _add_transfer_analysis,
        _add_kernel_analysis,
        _add_bank_analysis,
        _add_write_analysis,
    ):
        add_section(page, results)


def _get_by_size(results: Results, column: str, setup: Setup) -> list[float]:
    """Return ``column`` of ``setup`` for each of ``SIZES``."""
    return [results.get(column, setup, size) for size in SIZES]


def _build_header(*quantities: str) -> Sequence[str]:
    """Return a table header with a column for each of ``quantities`` at each size."""
    return ["Setup", *(f"{name}, {format_size(size)}" for name in quantities for size in SIZES)]


def _add_baseline_analysis(page: Page, results: Results) -> None:
    """Add the effect of the D-cache's geometry on the gain and on the transposes' share."""
    page.heading(comparison.BASELINE_CAUSE, 3)
    low, high = published.TRANSPOSE_SHARE
    page.paragraph(
        f"Removing transposes that take {high:.0%} of a run makes it {1 / (1 - high):.2f} times as "
        "fast. So most of the paper's gain is in the other steps: its row FFTs must be much "
        "slower through the cache than in the SPM. Here a row stays in the cache while it is "
        "transformed. The line size changes the cost of the transposes; a cache of 1 KB, too small "
        "for a row and its tables, makes the row FFTs miss. The transposes' share is highest "
        "where a core has fewer rows than a line has points, and so uses part of each line."
    )
    rows: list[Sequence[object]] = [
        [
            setup.name,
            *(results.compute_gain(OVERLAP, setup, size) for size in SIZES),
            *(f"{share:.0%}" for share in _get_by_size(results, "transpose_share", setup)),
            results.get("misses_a_point", setup),
        ]
        for setup in (BASELINE, LONGER_LINES, SHORTER_LINES, SMALL_CACHE, DIRECT_MAPPED)
    ]
    rows.append(["The paper", *published.GAIN.values(), *[f"{100 * low:.0f}-{high:.0%}"] * 3, None])
    page.table([*_build_header("Gain", "Share"), "Misses per point, 64K"], rows)

    def get_gain_and_share(setup: Setup) -> tuple[float, float]:
        """Return the DTA scheme's gain over ``setup``, and the transposes' share of ``setup``."""
        return results.compute_gain(OVERLAP, setup), results.get("transpose_share", setup)

    (gain, share), small_cache, short_lines = map(
        get_gain_and_share, (BASELINE, SMALL_CACHE, SHORTER_LINES)
    )
    page.claim(
        "Misses inside the row FFTs move both the gain and the transposes' share towards the "
        "paper's; slower transposes do not",
        small_cache[0] > gain and small_cache[1] < share < short_lines[1],
        f"At 64K they go from {gain:.2f} and {share:.0%} to {small_cache[0]:.2f} and "
        f"{small_cache[1]:.0%} with the 1 KB cache, and to {short_lines[0]:.2f} and "
        f"{short_lines[1]:.0%} with 16-byte lines.",
    )


def _add_transfer_analysis(page: Page, results: Results) -> None:
    """Add the effect of link bandwidth and outstanding DTA requests on GFLOPS."""
    page.heading(comparison.TRANSFER_CAUSE, 3)
    page.paragraph(
        "A small FFT has one or two columns per core, so its transfers are hardly hidden. Our "
        "links carry a packet every cycle and our DTA does not limit its requests in flight. The "
        "paper gives neither figure. Buffers of one flit cut a link to a quarter of its rate."
    )
    rows: list[Sequence[object]] = [
        [
            setup.name,
            *_get_by_size(results, "gflops", setup),
            *(f"{share:.0%}" for share in _get_by_size(results, "transpose_share", setup)),
        ]
        for setup in (OVERLAP, SHALLOW_BUFFERS, ONE_REQUEST)
    ]
    rows.append(["The paper", *published.GFLOPS.values(), *[None] * len(SIZES)])
    page.table(_build_header("GFLOPS", "Waiting"), rows)

    def compute_loss(size: int) -> float:
        """Return the fraction of performance that one-flit buffers lose at ``size`` points."""
        return 1 - results.compute_gain(SHALLOW_BUFFERS, OVERLAP, size)

    losses = list(map(compute_loss, SIZES))
    page.claim(
        "Slower links cost the small sizes most, which is where we exceed the paper",
        losses == sorted(losses, reverse=True) and losses[0] > 0,
        f"Buffers of one flit lose {format_by_size(compute_loss, '.0%')}.",
    )


def _add_kernel_analysis(page: Page, results: Results) -> None:
    """Add the effect of FP latency and of the tuned kernel on GFLOPS with 64 banks."""
    page.heading(comparison.KERNEL_CAUSE, 3)
    page.paragraph(
        "With 64 banks the run is almost all computing, so its rate is that of the kernel. Our "
        "radix2 kernel is a plain loop that waits for each floating-point result. The tuned "
        "kernel runs on the same hardware and hides that wait."
    )
    paper = published.GFLOPS_64_BANKS
    rows: list[Sequence[object]] = [
        [setup.name, results.get("gflops", setup), results.get("cycles_a_butterfly", setup)]
        for setup in (BANKS_64, LOW_LATENCY_FPU, TUNED_64)
    ]
    paper_cycles = _FLOPS_PER_BUTTERFLY * published.SPEEDUP_64_BANKS / paper
    rows.append(["The paper (cycles: from its one-core rate, with all steps)", paper, paper_cycles])
    page.table(["Setup", "GFLOPS, 64K", "Cycles of steps 2 and 5 per butterfly"], rows)
    radix2_gflops, low_latency_gflops, tuned_gflops = (
        results.get("gflops", setup) for setup in (BANKS_64, LOW_LATENCY_FPU, TUNED_64)
    )
    page.claim(
        "A faster kernel alone closes the gap to the paper with 64 banks",
        radix2_gflops < paper <= tuned_gflops,
        f"{radix2_gflops:.1f} GFLOPS become {low_latency_gflops:.1f} with an FP latency of 1, and "
        f"{tuned_gflops:.1f} with the tuned kernel; the paper has {paper}.",
    )


def _add_bank_analysis(page: Page, results: Results) -> None:
    """Add the gain from four times the L2 banks, against the busiest bank's load."""
    page.heading(comparison.BANK_CAUSE, 3)
    page.paragraph(
        "A bank here takes a request every cycle, so 16 of them are mostly idle and more can add "
        "little. Fewer banks, or a faster kernel, make them busier."
    )
    pairs = [
        (ONE_BANK, FOUR_BANKS),
        (FOUR_BANKS, OVERLAP),
        (TUNED_16, TUNED_64),
        (OVERLAP, BANKS_64),
    ]
    measured = [
        (results.get("busiest_bank_load", few), results.compute_gain(many, few))
        for few, many in pairs
    ]
    page.table(
        ["Setup, 64K", "Busiest bank, requests per cycle", "Gain from four times the banks"],
        [[few.name, *figures] for (few, _), figures in zip(pairs, measured, strict=True)],
    )
    (min_load, gain_at_min_load), *_, (max_load, gain_at_max_load) = sorted(measured)
    gains = [gain for _, gain in measured]
    page.claim(
        "More banks gain most where the bank load is highest, and least where it is lowest",
        (gain_at_min_load, gain_at_max_load) == (min(gains), max(gains)),
        f"Four times the banks gain {gain_at_max_load:.2f} at a load of {max_load:.2f}, and "
        f"{gain_at_min_load:.2f} at {min_load:.2f}.",
    )


def _add_write_analysis(page: Page, results: Results) -> None:
    """Add the effect of bank hashing and of D-cache size on write latency."""
    page.heading(comparison.WRITE_CAUSE, 3)
    page.paragraph(
        "The DTA writes columns. With rows of a power of two, a column lies in one or two banks, "
        "which can be near its core; hashed addresses spread it over all banks. The baseline's "
        "cache can hold a core's whole share until a barrier writes it back in one burst; a cache "
        "of 1 KB writes it back as it goes."
    )
    column = "latency.write_request.mean"
    setups = (OVERLAP, HASHED, BASELINE, SMALL_CACHE)
    rows = [[setup.name, *_get_by_size(results, column, setup)] for setup in setups]
    page.table(_build_header("Write latency"), rows)

    def compute_growth(size: int) -> float:
        """Return the write latency with hashed banks over that of the 1 KB baseline."""
        return float(results.get(column, HASHED, size) / results.get(column, SMALL_CACHE, size))

    paper = published.LATENCY_IN_BURSTS["write_request"][0]
    page.claim(
        "Without those two effects, bursts about double the latency of writes, as in the paper",
        all(abs(compute_growth(size) / paper - 1) <= comparison.TOLERANCE for size in SIZES),
        f"Hashed, it is {format_by_size(compute_growth)} times that of the baseline with 1 KB.",
    )
