"""Chooses the cores and the local transform of a binary-exchange FFT."""

from collections.abc import Iterator
from itertools import product

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import ceil_div, floor_log2
from godsont.sw.dma.view import Layout
from godsont.sw.fft import KERNELS, Options
from godsont.sw.fft.codelets.passes import CodeStyle, Factor, Operand
from godsont.sw.fft.codelets.radix2 import Radix2Fft
from godsont.sw.fft.codelets.stockham import StockhamFft
from godsont.sw.fft.fitting import check_imem_capacity
from godsont.sw.fft.papers import validate_paper_size
from godsont.sw.fft.papers.binary_exchange.plan import Plan

_MIN_POINTS_PER_CORE = 4


def plan_binary_exchange(
    config: ChipConfig,
    size: int,
    *,
    cores: int | None = None,
    scheme: str | None = None,
    kernel: str | None = None,
    in_place: bool = False,
    inverse: bool = False,
) -> Plan:
    """Return an in-place plan on the largest power of two of ``cores``; see ``plan_fft``."""
    size = validate_paper_size(size, Plan.scheme)
    offered = Options(cores, kernel=kernel).validate(config).cores or 1
    cores = min(1 << floor_log2(offered), size // _MIN_POINTS_PER_CORE)
    names = (kernel,) if kernel else KERNELS
    plans = [
        plan for name in names for plan in _iter_plans(config, size, cores, name, bool(inverse))
    ]

    job = f"a binary exchange of {size} points with `cores={cores}`"
    in_spm = [plan for plan in plans if plan.spm_bytes <= config.spm_bytes]
    if not in_spm:
        raise UsageError(
            f"{job} needs {min(plan.spm_bytes for plan in plans)} bytes of SPM, as all the data "
            f"stays there, but a core has {config.spm_bytes}; raise spm_bytes, or use more cores, "
            "a smaller size or another scheme"
        )
    in_l2 = [plan for plan in in_spm if plan.l2_bytes <= config.l2_bytes]
    if not in_l2:
        raise UsageError(
            f"{job} needs {min(plan.l2_bytes for plan in in_spm)} bytes of L2, but the chip has "
            f"{config.l2_bytes}; raise l2_bytes or use a smaller size"
        )
    for plan in in_l2:
        if check_imem_capacity(plan.kernels, config) is None:
            return plan
    raise UsageError(
        f"the kernels of {job} do not fit the core; raise imem_bundles, fp_registers or "
        "int_registers"
    )


def _iter_plans(
    config: ChipConfig, size: int, cores: int, kernel: str, inverse: bool
) -> Iterator[Plan]:
    """Yield the plans that use ``kernel``, fastest first."""
    share = Layout(size // cores, 1, interleaved=False)
    twiddled = cores > 1 or inverse  # An inverse's twiddles also divide by the size.
    if kernel == "radix2":
        for overlay_tables in (False, True):
            yield Plan(
                config,
                cores,
                kernel,
                Radix2Fft(
                    share, share, inverse, (Factor.FULL if twiddled else Factor.NONE, Factor.NONE)
                ),
                overlay_tables,
            )
        return
    bits = floor_log2(share.points)
    for passes, overlay_tables in product(range(ceil_div(bits, 4), bits + 1), (False, True)):
        radices = tuple(1 << (bits + n) // passes for n in reversed(range(passes)))
        # Only with an odd number of passes does the first leave the spare buffer alone.
        if 2 * radices[0] < config.fp_registers and (passes % 2 or not overlay_tables):
            kind = Factor.COMPRESSED if passes > 1 else Factor.FULL
            local = StockhamFft(
                share,
                share,
                inverse,
                radices,
                CodeStyle(),
                Operand(kind if twiddled else Factor.NONE),
            )
            yield Plan(config, cores, kernel, local, overlay_tables)
