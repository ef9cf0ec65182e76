"""The paper's claims, each evaluated on the measured rows."""

from collections.abc import Callable, Iterable
from itertools import product
from math import isqrt, log2

from godsont.sim.experiments.godson_t import published
from godsont.sim.experiments.godson_t.points import (
    BANKS_64,
    BASELINE,
    MAX_SIZE,
    OVERLAP,
    OVERLAP_INPLACE,
    SERIAL,
    SIZES,
    Results,
    format_size,
)
from godsont.sim.pages import Claim

MIN_FOOTPRINT_SAVING = 0.3


def format_by_size(get_value: Callable[[int], object], format_spec: str = ".2f") -> str:
    """Return ``get_value(size)`` for each size as text, such as ``1.20 at 4K, 1.31 at 16K``."""
    return ", ".join(f"{get_value(size):{format_spec}} at {format_size(size)}" for size in SIZES)


def format_range(values: Iterable[float], format_spec: str = ".2f") -> str:
    """Return the minimum and maximum of ``values`` as ``MIN to MAX``."""
    ordered = sorted(values)
    return f"{ordered[0]:{format_spec}} to {ordered[-1]:{format_spec}}"


def compute_overlap_bound(size: int) -> float:
    """Return the bound of eq. 10 on tau_L + tau_S for a ``size``-point FFT."""
    return published.OVERLAP_FACTOR * log2(isqrt(size))


def evaluate_dta_gain(results: Results) -> Claim:
    """Return the claim that the DTA scheme is at least 3 times as fast as the baseline."""
    gains = [
        results.compute_gain(OVERLAP, BASELINE, *case) for case in product(SIZES, results.cores)
    ]
    return Claim(
        f"The DTA scheme beats the baseline by {published.MIN_GAIN}x or more",
        min(gains) >= published.MIN_GAIN,
        f"The gain is {format_range(gains)} over all sizes and core counts; on 64 cores it is "
        f"{format_by_size(lambda size: results.compute_gain(OVERLAP, BASELINE, size))}.",
    )


def evaluate_overlap_gain(results: Results) -> Claim:
    """Return the claim that overlapped transfers are faster than serial ones."""
    gains = {
        case: results.compute_gain(OVERLAP, SERIAL, *case) for case in product(SIZES, results.cores)
    }
    # The paper's Fig. 7 moves one column while it transforms another.
    multi_column_gains = [gain for (size, cores), gain in gains.items() if isqrt(size) > cores]
    single_column_gains = [gain for (size, cores), gain in gains.items() if isqrt(size) <= cores]
    return Claim(
        "Overlap beats serial where a core has several columns",
        min(multi_column_gains) > 1,
        f"The gain is {format_range(multi_column_gains, '.3f')} over those "
        f"{len(multi_column_gains)} points. With one column per core (4K on 64 cores) it is "
        f"{min(single_column_gains):.3f}.",
    )


def evaluate_burst_latency(results: Results) -> Claim:
    """Return the claim that bursts raise request latency more than reply latency."""

    def compute_growth(message: str) -> dict[int, float]:
        """Return the DTA scheme's latency of ``message`` over the baseline's, by size."""
        return {
            size: results.get_latency(message, OVERLAP, size)
            / results.get_latency(message, BASELINE, size)
            for size in SIZES
        }

    requests, replies = compute_growth("read_request"), compute_growth("read_response")
    return Claim(
        "Bursts lengthen request latency more than reply latency",
        all(requests[size] > max(replies[size], 1) for size in SIZES),
        f"On 64 cores, as a multiple of the baseline's, a read request's latency is "
        f"{format_by_size(requests.get)}; a reply's is {format_by_size(replies.get)}.",
    )


def evaluate_bank_latency(results: Results) -> Claim:
    """Return the claim that 64 banks lower the read request latency at 64K points."""

    def compute_ratio(size: int) -> float:
        """Return the read request latency with 64 banks over that with 16."""
        latency_64_banks, latency_16_banks = (
            results.get_latency("read_request", setup, size) for setup in (BANKS_64, OVERLAP)
        )
        return latency_64_banks / latency_16_banks

    return Claim(
        "64 banks relieve the read requests at 64K points",
        compute_ratio(MAX_SIZE) < 1,
        "On 64 cores their latency, as a multiple of that with 16 banks, is "
        f"{format_by_size(compute_ratio)}. The paper tried 64 banks at 64K only.",
    )


def evaluate_bank_scaling(results: Results) -> Claim:
    """Return the claim that the speed-up is higher with 64 banks than with 16."""
    return Claim(
        "64 banks scale better than 16 at 64K points",
        results.compute_speedup(BANKS_64) > results.compute_speedup(OVERLAP),
        "The speed-up on 64 cores is "
        f"{format_by_size(lambda size: results.compute_speedup(BANKS_64, size), '.1f')} with 64 "
        f"banks, and {format_by_size(lambda size: results.compute_speedup(OVERLAP, size), '.1f')} "
        "with 16.",
    )


def evaluate_baseline_scaling(results: Results) -> Claim:
    """Return the claim that the baseline has a higher speed-up than the DTA scheme."""
    return Claim(
        "On 64 cores the baseline's speed-up exceeds the DTA scheme's at every size",
        all(
            results.compute_speedup(BASELINE, size) > results.compute_speedup(OVERLAP, size)
            for size in SIZES
        ),
        f"It is {format_by_size(lambda size: results.compute_speedup(BASELINE, size), '.1f')}, "
        f"against {format_by_size(lambda size: results.compute_speedup(OVERLAP, size), '.1f')}.",
    )


def evaluate_transpose_share(results: Results) -> Claim:
    """Return the claim that the transposes' share of the baseline is in the published range."""
    low, high = published.TRANSPOSE_SHARE
    shares = [
        results.get("transpose_share", BASELINE, *case) for case in product(SIZES, results.cores)
    ]
    return Claim(
        f"Transposes take {low:.0%} to {high:.0%} of the baseline",
        low <= min(shares) and max(shares) <= high,
        f"They take {format_range(shares, '.0%')}, with the barriers before them.",
    )


def evaluate_overlap_condition(results: Results) -> Claim:
    """Return the claim that the transfer times are within the bound of eq. 10."""

    def compute_transfer_time(size: int) -> float:
        """Return tau_L + tau_S at ``size`` points."""
        return float(sum(results.get(tau, SERIAL, size) for tau in ("tau_load", "tau_store")))

    return Claim(
        "Transfers meet the overlap condition of eq. 10 on 64 cores",
        all(compute_transfer_time(size) <= compute_overlap_bound(size) for size in SIZES),
        f"tau_L + tau_S, in cycles per point, is {format_by_size(compute_transfer_time, '.1f')}; "
        f"the bound is {format_by_size(compute_overlap_bound, '.1f')}.",
    )


def evaluate_in_place_saving(results: Results) -> Claim:
    """Return the claim that the in-place transform saves at least 30% of the L2 footprint."""

    def compute_saving(size: int) -> float:
        """Return the fraction of the L2 footprint that the in-place transform saves."""
        in_place_bytes, default_bytes = (
            results.get("l2_bytes", setup, size) for setup in (OVERLAP_INPLACE, OVERLAP)
        )
        return float(1 - in_place_bytes / default_bytes)

    return Claim(
        "Transposing in place saves nearly a third of the L2 footprint",
        min(map(compute_saving, SIZES)) >= MIN_FOOTPRINT_SAVING,
        f"It saves {format_by_size(compute_saving, '.1%')}.",
    )


CLAIMS = (
    evaluate_dta_gain,
    evaluate_overlap_gain,
    evaluate_burst_latency,
    evaluate_bank_latency,
    evaluate_bank_scaling,
    evaluate_baseline_scaling,
    evaluate_transpose_share,
    evaluate_overlap_condition,
    evaluate_in_place_saving,
)
