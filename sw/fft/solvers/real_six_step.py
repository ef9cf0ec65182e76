"""Real transforms of a power of two, which compute only the half of each spectrum that is needed.

The Six-Step form leaves out the rows of x^T that mirror others. Row u gives column u of the
spectrum. The lower half of that column is needed, and its upper half is the mirror image of the
lower half of column -u. Row 0 holds two real rows as the parts of its points; it is the start of a
real FFT of its own, whose bins are those that the other rows leave.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from heapq import nsmallest
from math import prod

import numpy as np

from godsont.hdl.address_map import PACKET_BYTES, WORD_BYTES
from godsont.integers import floor_log2, is_power_of_two
from godsont.sw.dma.view import POINT_BYTES, Buffer, ColumnView, Layout, View
from godsont.sw.fft.codelets.real_stockham import RealFft
from godsont.sw.fft.column_phase import ColumnPhase, PhaseSpec, Twiddles
from godsont.sw.fft.cost_model import CostModel, distribute_tasks
from godsont.sw.fft.factorization import list_radix_orders
from godsont.sw.fft.plan import PhaseOption, Plan, Planner
from godsont.sw.fft.problem import DftProblem, Kind
from godsont.sw.fft.solvers.chain import SIX_STEP_REGIONS, choose_blocks, make_scratch
from godsont.sw.fft.solvers.hermitian import (
    MAX_REAL_WIDTH,
    HermitianColumns,
    HermitianFft,
    HermitianPhase,
    RealColumns,
    ShuffledColumns,
)
from godsont.sw.fft.solvers.six_step import (
    RING_SHARES,
    estimate_footprint,
    list_twiddle_variants,
    plan_phases,
)
from godsont.sw.fft.tuning import (
    iter_stockham_options,
    list_buffer_counts,
    list_part_counts,
    list_stockham_ffts,
)

_MIN_FACTOR = 4
_MAX_IMBALANCE_BITS = 3
_CORES_PER_SHARED_ROW = 2
"""More would have to wait for row 0."""


def solve_real_batch(problem: DftProblem, planner: Planner) -> Iterator[Plan]:
    """Yield plans in which each real transform is done whole in one core's SPM."""
    if not _is_applicable(problem, planner) or WORD_BYTES * problem.length > planner.spm_bytes:
        return
    axes = len(problem.shape) - 1, len(problem.shape) - 2
    source, weights = (
        ColumnView(view, *axes) if view else None for view in _view_as_points(problem, 1)
    )
    assert source
    *batch_strides, stride = problem.destination.strides
    sizes = (problem.destination.buffer.nbytes, *(POINT_BYTES * n for n in batch_strides))
    is_padded = stride == 1 and not any(size % PACKET_BYTES for size in sizes)
    destination = ColumnView(problem.destination, *axes, padded=is_padded)
    spec = PhaseSpec(problem.shape, source, destination, factors=(weights, None))
    for plan in plan_phases([spec], planner, listers=[partial(_list_real_options, is_whole=True)]):
        yield plan._replace(description=f"whole transforms on each core, {plan.description}")


def solve_real_six_step(problem: DftProblem, planner: Planner) -> Iterator[Plan]:
    """Yield Six-Step plans whose first phase is real, and whose second has half the rows."""
    if not _is_applicable(problem, planner):
        return
    bits, batch = floor_log2(problem.length), problem.shape[:-1]
    for rows in (1 << n for n in range(bits) if abs(2 * n - bits) <= _MAX_IMBALANCE_BITS):
        columns = problem.length // rows
        if (
            min(rows, columns) < _MIN_FACTOR
            or 4 * POINT_BYTES * max(rows // 2, columns) > planner.spm_bytes
        ):
            continue
        shape, order = (*batch, rows // 2, columns), range(len(batch) + 2)
        blockings: set[tuple[int, ...]] = {()}
        if (
            estimate_footprint(_build_specs(problem, rows, make_scratch(shape, order)))
            > planner.l2_bytes
        ):
            points = int(RING_SHARES[0] * planner.config.l2_bytes) // (2 * POINT_BYTES)
            blocks = choose_blocks(shape, order, set(range(len(batch))), points)
            if prod(blocks) <= 2 * points and blocks != shape:
                blockings.add(blocks[: len(batch)])
        for blocks in sorted(blockings):
            specs = _build_specs(problem, rows, make_scratch(shape, order, blocks, 2))
            for variant in list_twiddle_variants(specs, planner):
                listers = _list_real_options, _list_hermitian_options
                plans = plan_phases(variant, planner, blocks, 2 if blocks else 0, listers)
                yield from map(_shuffle_scratch, plans)


def _is_applicable(problem: DftProblem, planner: Planner) -> bool:
    """Return whether ``problem`` is a real forward 1-D transform that the real passes can do."""
    if len(problem.axes) > 1 or problem.kind is not Kind.R2C or planner.style is None:
        return False
    length = problem.length
    return is_power_of_two(length) and length >= _MIN_FACTOR and problem.has_contiguous_pairs


def _view_as_points(problem: DftProblem, *digit_strides: int) -> tuple[View, View | None]:
    """Return the samples and their scaled weights, if any, as arrays of pairs."""
    batch_strides = [stride // 2 for stride in problem.source.strides[:-1]]
    samples = View(problem.source.buffer, (*batch_strides, *digit_strides))
    (window,), length, scale = problem.pre, problem.length, problem.scale
    if window is None and scale == 1:
        return samples, None

    def compute_weights() -> np.ndarray:
        """Return ``scale`` times the window, or times ones without a window, as float32."""
        return (scale * (window.compute() if window else np.ones(length))).astype(np.float32)

    buffer = Buffer(object(), WORD_BYTES * length, compute_weights)
    return samples, View(buffer, (*[0] * len(batch_strides), *digit_strides))


def _build_specs(problem: DftProblem, rows: int, scratch: View) -> list[PhaseSpec]:
    """Return the two phases for a matrix of ``rows`` rows."""
    batch, columns = problem.shape[:-1], problem.length // rows
    row_axis, column_axis = len(batch), len(batch) + 1
    samples, weights = _view_as_points(problem, columns // 2, 1)
    first = PhaseSpec(
        (*batch, rows, columns),
        RealColumns(samples, row_axis, column_axis),
        ColumnView(scratch, row_axis, column_axis),
        factors=(RealColumns(weights, row_axis, column_axis) if weights else None, None),
        regions=SIX_STEP_REGIONS[0],
    )
    *batch_strides, stride = problem.destination.strides
    spectrum = View(problem.destination.buffer, (*batch_strides, stride, rows * stride))
    twiddles = Twiddles(problem.length, (*[0] * len(batch), 1, 0), column_axis, inverse=False)
    second = PhaseSpec(
        (*batch, rows // 2, columns),
        ColumnView(scratch, column_axis, row_axis),
        HermitianColumns(spectrum, column_axis, row_axis),
        factors=(twiddles, None),
        regions=SIX_STEP_REGIONS[1],
    )
    return [first, second]


def _shuffle_scratch(plan: Plan) -> Plan:
    """Return ``plan`` with its first phase storing columns in the order that the second reads."""
    first, second = plan.segments[0].phases[0], plan.segments[-1].phases[-1]
    assert isinstance(first, ColumnPhase) and isinstance(second, HermitianPhase)
    old, rows = first.spec.destination, second.fft
    if rows.shuffled:
        pieces = rows.radices[0], rows.passes[0].stride
        shuffled = ShuffledColumns(old.view, old.axis, old.group_axis, False, *pieces)
        first = replace(first, spec=replace(first.spec, destination=shuffled))
    segment = replace(plan.segments[0], phases=(first, *plan.segments[0].phases[1:]))
    return Plan(
        plan.estimated_cycles, (segment, *plan.segments[1:]), f"Six-Step, {plan.description}"
    )


def _list_real_options(
    spec: PhaseSpec, planner: Planner, is_whole: bool = False
) -> list[PhaseOption]:
    """Return the ways to transform real columns, or whole real signals if ``is_whole``."""
    assert planner.style
    size, options = spec.shape[spec.axis], []
    for width in (1,) if is_whole else (MAX_REAL_WIDTH, 2, 1):
        template = RealFft((), planner.style, 1, width, is_whole, windowed=any(spec.factors))
        # The registers hold two butterflies of the first pass, or one that is twice as large.
        ffts = [
            replace(template, radices=(2 * first, *others))
            for first, *others in list_radix_orders(size // 2, planner.radices)
        ]
        for radices in list_radix_orders(size, planner.radices):
            is_adjacent = len(radices) > 1 if is_whole else width > 1
            ffts.append(replace(template, radices=radices, lanes=2 if is_adjacent else 1))
        fft = min(ffts, key=lambda fft: (len(fft.radices), sum(fft.pass_cycles)))
        workload = distribute_tasks(spec, width, planner.cores)
        model = CostModel(planner.config, workload.core_count, planner.overlap)
        counts = [1] if is_whole else list_part_counts(fft.passes[0].span // width)
        head, load_parts = model.choose_part_count(
            spec, spec.source, fft.source, fft.pass_cycles[0], counts
        )
        # With narrower groups, the short last parts cost more in calls than they hide.
        halvings = max(floor_log2(fft.passes[-1].sub_length), 1) if width == MAX_REAL_WIDTH else 1
        tail, store_parts = model.choose_part_count(
            spec, spec.destination, fft.destination, sum(fft.pass_cycles[-2:]), [halvings]
        )
        for count in list_buffer_counts(spec, workload, planner.overlap):
            cycles = model.estimate_phase(spec, fft, workload, count, head + tail)
            parted = replace(
                fft, load_parts=load_parts, store_parts=store_parts, always_parted=count == 1
            )
            options.append(
                PhaseOption(cycles, ColumnPhase(spec, parted, count, workload.core_count))
            )
    return options


def _list_hermitian_options(spec: PhaseSpec, planner: Planner) -> list[PhaseOption]:
    """Return the ways to transform the rows of x^T."""
    options: list[PhaseOption] = []
    for width in (1, 2, 4)[: floor_log2(spec.shape[spec.group_axis]) + 1]:
        workload = distribute_tasks(spec, width, planner.cores)
        ffts = list_stockham_ffts(HermitianFft, spec, width, workload, planner)
        # Row 1 has lost its neighbour, so not every group of several rows is full.
        ffts = [replace(fft, is_full=width == 1) for fft in ffts if not fft.ends_in_work]
        for fft in nsmallest(3, ffts, key=lambda fft: sum(fft.pass_cycles)):
            options += iter_stockham_options(spec, fft, workload, planner, store_count=2)
        has_spare_cores = _CORES_PER_SHARED_ROW * workload.core_count <= planner.cores
        if (
            ffts
            and has_spare_cores
            and width == workload.tasks_per_core == 1
            and not spec.is_pipelined
        ):
            options += _iter_shared_row_options(spec, ffts[0], planner)
    return [option._replace(phase=HermitianPhase.from_rows(option.phase)) for option in options]


def _iter_shared_row_options(
    spec: PhaseSpec, fft: HermitianFft, planner: Planner
) -> Iterator[PhaseOption]:
    """Yield the option in which two cores each do a row's first pass, and half of its last."""
    length, largest = fft.source.points, max(filter(is_power_of_two, planner.radices))
    last_radix = min(largest, length // _CORES_PER_SHARED_ROW)
    if length // last_radix > largest:
        return
    workload = distribute_tasks(spec, 1, planner.cores)
    workload = workload._replace(core_count=_CORES_PER_SHARED_ROW * workload.core_count)
    model = CostModel(planner.config, workload.core_count, planner.overlap)
    fft = replace(fft, radices=(length // last_radix, last_radix), split_count=1)
    counts = list_part_counts(last_radix)
    head, load_parts = model.choose_part_count(
        spec, spec.source, fft.source, fft.pass_cycles[0], counts
    )
    share = Layout(length // _CORES_PER_SHARED_ROW, 1, True)
    exposed = head + 1.5 * model.estimate_group(spec, spec.destination, share)
    cycles = model.estimate_phase(spec, fft, workload, 1, exposed, 2) - fft.pass_cycles[1] / 2
    fft = replace(
        fft,
        load_parts=load_parts,
        store_parts=_CORES_PER_SHARED_ROW,
        always_parted=True,
        is_shared=True,
    )
    yield PhaseOption(cycles, ColumnPhase(spec, fft, 1, workload.core_count))
