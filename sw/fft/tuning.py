"""Lists the ways to run a complex phase: group widths, radices, parts and ring lengths."""

from collections.abc import Iterator
from dataclasses import replace
from heapq import nsmallest
from math import prod

from godsont.integers import align_up, ceil_div
from godsont.sw.dma.view import POINT_BYTES, ColumnView, Layout
from godsont.sw.fft.codelets.local import INPUT, OUTPUT
from godsont.sw.fft.codelets.passes import Factor, Operand
from godsont.sw.fft.codelets.radix2 import Radix2Fft
from godsont.sw.fft.codelets.stockham import StockhamFft
from godsont.sw.fft.column_phase import ColumnPhase, PhaseSpec, Twiddles
from godsont.sw.fft.cost_model import CostModel, Workload, distribute_tasks
from godsont.sw.fft.factorization import list_radix_orders
from godsont.sw.fft.plan import PhaseOption, Planner

_WIDTHS = (1, 2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256)
_WIDTHS_PER_PHASE = 3
_ORDERS_PER_WIDTH = 2
_POINTS_PER_TASK_OVERHEAD = 16
"""A task's calls and transfer starts cost about as much as transforming this many points."""


def list_phase_options(spec: PhaseSpec, planner: Planner) -> list[PhaseOption]:
    """Return the ways to run ``spec`` with the planner's kind of kernel."""
    if planner.style is None:
        return list(_iter_radix2_options(spec, planner))
    options: list[PhaseOption] = []
    for width in _list_widths(spec, planner):
        workload = distribute_tasks(spec, width, planner.cores)
        ffts = list_stockham_ffts(StockhamFft, spec, width, workload, planner)
        for fft in nsmallest(_ORDERS_PER_WIDTH, ffts, key=lambda fft: sum(fft.pass_cycles)):
            options += iter_stockham_options(spec, fft, workload, planner)
    return options


def list_buffer_counts(spec: PhaseSpec, workload: Workload, overlap: bool) -> list[int]:
    """Return the useful lengths of the ring of buffers."""
    if spec.fenced:
        return [workload.tasks_per_core]
    if not overlap or workload.tasks_per_core == 1:
        return [1]
    if spec.blocks:
        return [4, 3, 2, 1]
    return [3, 2, 1] if spec.dram_cycles else [2, 1]


def list_part_counts(butterfly_count: int) -> list[int]:
    """Return the numbers of equal parts, of two butterflies or more, that a pass can have."""
    return [
        n for n in range(1, 6) if butterfly_count % n == 0 and (n == 1 or 2 * n <= butterfly_count)
    ]


def list_stockham_ffts[Fft: StockhamFft](
    fft_type: type[Fft], spec: PhaseSpec, width: int, workload: Workload, planner: Planner
) -> list[Fft]:
    """Return a local FFT, without parts, for each good order of passes."""
    assert planner.style
    length, operands = spec.shape[spec.axis], _describe_operands(spec)
    source, destination = (
        Layout(length, width, columns.interleaved) for columns in (spec.source, spec.destination)
    )
    is_full = not (spec.shape[spec.group_axis] % width or spec.chunk_shape[spec.group_axis] % width)
    transfer_count = 2 + sum(len(spec.list_factor_axes(operand)) > 1 for operand in (INPUT, OUTPUT))
    ffts = []
    for radices in list_radix_orders(length, planner.radices):
        inputs = operands[INPUT]
        if spec.compressed and isinstance(spec.factors[INPUT], Twiddles) and not inputs.shared:
            if len(radices) == 1:  # One pass has no second index to split the twiddles by.
                continue
            inputs = Operand(Factor.COMPRESSED)
        needs_gaps = len(radices) < transfer_count and workload.tasks_per_core > 1
        split_count = 2 if planner.overlap and (needs_gaps or spec.is_pipelined) else 1
        arguments = spec.inverse, radices, planner.style, inputs, operands[OUTPUT], spec.scale
        ffts.append(fft_type(source, destination, *arguments, is_full, split_count=split_count))
    return ffts


def iter_stockham_options(
    spec: PhaseSpec, fft: StockhamFft, workload: Workload, planner: Planner, store_count: int = 1
) -> Iterator[PhaseOption]:
    """Yield ``fft`` with its best parts, for each useful length of the ring."""
    model = CostModel(planner.config, workload.core_count, planner.overlap)
    first, last = fft.passes[0], fft.passes[-1]
    counts = [list_part_counts(shape.butterfly_count) for shape in (first, last)]
    cycles = sum(fft.pass_cycles) / len(fft.radices)
    head, load_parts = model.choose_part_count(spec, spec.source, fft.source, cycles, counts[0])
    tail, store_parts = model.choose_part_count(
        spec, spec.destination, fft.destination, cycles, counts[1]
    )
    for buffer_count in list_buffer_counts(spec, workload, planner.overlap):
        exposed = head + tail * (1 + store_count) / 2
        total = model.estimate_phase(spec, fft, workload, buffer_count, exposed, store_count)
        parted = replace(
            fft,
            load_parts=load_parts,
            store_parts=store_parts,
            always_parted=buffer_count == 1,
        )
        yield PhaseOption(total, ColumnPhase(spec, parted, buffer_count, workload.core_count))


def _iter_radix2_options(spec: PhaseSpec, planner: Planner) -> Iterator[PhaseOption]:
    """Yield the paper's single columns, spread over all cores, for each length of the ring."""
    length, workload = spec.shape[spec.axis], distribute_tasks(spec, 1, planner.cores)
    source, destination = (
        Layout(length, 1, c.interleaved) for c in (spec.source, spec.destination)
    )
    inputs, outputs = _describe_operands(spec)
    fft = Radix2Fft(source, destination, spec.inverse, (inputs.kind, outputs.kind))
    core_count = min(planner.cores, prod(spec.chunk_shape) // length)
    model = CostModel(planner.config, core_count, planner.overlap)
    exposed = model.estimate_group(spec, spec.source, source)
    exposed += model.estimate_group(spec, spec.destination, destination)
    for buffer_count in list_buffer_counts(spec, workload, planner.overlap):
        cycles = model.estimate_phase(spec, fft, workload, buffer_count, exposed)
        yield PhaseOption(cycles, ColumnPhase(spec, fft, buffer_count, core_count))


def _describe_operands(spec: PhaseSpec) -> list[Operand]:
    """Return the kinds of the INPUT and OUTPUT tables of ``spec``."""
    operands = []
    for index, factors in enumerate(spec.factors):
        if factors is None:
            operands.append(Operand())
            continue
        kind = Factor.FULL if isinstance(factors, ColumnView) else factors.kind
        if index == OUTPUT and kind is Factor.REAL:
            kind = Factor.FULL
        operands.append(Operand(kind, spec.group_axis not in spec.list_factor_axes(index)))
    return operands


def _list_widths(spec: PhaseSpec, planner: Planner) -> list[int]:
    """Return the group widths that balance the cores best, and those for a small SPM."""
    length, column_count = spec.shape[spec.axis], spec.chunk_shape[spec.group_axis]
    share = ceil_div(prod(spec.chunk_shape) // length, planner.cores)
    candidates = {*_WIDTHS, column_count, share, align_up(ceil_div(share, 2), 2)}
    if spec.is_pipelined:  # The half packets of an odd width would queue behind DRAM's misses.
        candidates = {w for w in candidates if w % 2 == 0 or w in (1, column_count)}
    capacity = planner.spm_bytes // (POINT_BYTES * length)

    def estimate_width(width: int) -> float:
        """Return a cost in points. The first load and last store expose part of a group."""
        task_count = distribute_tasks(spec, width, planner.cores).tasks_per_core
        penalty = 1.05 if width % 2 else 1
        return penalty * (
            task_count * (length * width + _POINTS_PER_TASK_OVERHEAD) + length * width / 16
        )

    fitting = [w for w in sorted(candidates) if w <= column_count and (w <= 2 or 4 * w <= capacity)]
    best = nsmallest(_WIDTHS_PER_PHASE, fitting, key=estimate_width)
    narrower = [width for width in fitting if 2 * width <= min(best)]
    return sorted({*best, *narrower[-1:], 1 if capacity < 16 else best[0]})
