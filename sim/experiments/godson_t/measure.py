"""One FFT, with the figures that the paper reports."""

from collections import defaultdict
from math import isqrt
from typing import Any

from amaranth.utils import exact_log2

from godsont.hdl.config import ChipConfig
from godsont.sim.api.fft import fft
from godsont.sim.api.transform import FftResult
from godsont.sim.signals import seeded_signal

TRANSPOSES = ("step 1", "step 4", "step 6")
ROW_FFTS = ("step 2", "step 5")


def measure(config: ChipConfig, *, size: int, **fft_options: Any) -> dict[str, Any]:
    """Run one ``size``-point FFT, and return its figures with those that the paper reports."""
    result = fft(seeded_signal(size), config=config, **fft_options)
    regions = result.report.regions
    transpose_cycles = sum(regions[step] for step in TRANSPOSES)
    butterflies_per_core = size // 2 * exact_log2(size) / result.plan.cores
    figures = result.figures() | {
        "spm_bytes_used": result.plan.spm_bytes,
        "transpose_cycles": transpose_cycles,
        "transpose_share": transpose_cycles / result.cycles,
        "cycles_a_butterfly": sum(regions[step] for step in ROW_FFTS) / butterflies_per_core,
        "misses_a_point": result.report.total("misses") / size,
    }
    if result.plan.scheme == "serial":
        figures |= _compute_transfer_times(result)
    return figures


def _compute_transfer_times(result: FftResult) -> dict[str, float]:
    """Return the terms of eq. 9 in cycles per point, averaged over the columns of all cores.

    In the serial scheme, the access after a transfer's start is the poll that waits for its end.
    """
    times = defaultdict(list)
    for trace in result.report.traces:
        step_by_access = {
            access: step
            for first, last, step in trace.event_log.regions
            for access in range(first, last)
        }
        for access, transfer in trace.event_log.transfers:
            if step_by_access[access] in TRANSPOSES:  # Transfers in the other steps load twiddles.
                cycles = int(trace.starts[access + 2] - trace.starts[access])
                times["tau_store" if transfer.put else "tau_load"].append(cycles)
    column_length = isqrt(result.size)
    figures = {name: sum(cycles) / len(cycles) / column_length for name, cycles in times.items()}
    # Step 5 fetches no table, so it is the column FFT alone.
    return figures | {"tau_fft": result.report.regions["step 5"] * result.plan.cores / result.size}
