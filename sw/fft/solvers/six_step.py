"""Complex 1-D transforms of smooth lengths: in one phase, or in several with the Six-Step FFT.

Each is planned within L2 if it fits. Otherwise it streams through DRAM, whole or cache-blocked.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod

from godsont.integers import floor_log2
from godsont.sw.dma.program import merge_buffers
from godsont.sw.dma.view import POINT_BYTES, Buffer, ColumnView
from godsont.sw.fft.codelets.local import INPUT
from godsont.sw.fft.codelets.passes import Factor
from godsont.sw.fft.column_phase import PhaseSpec, Twiddles
from godsont.sw.fft.cost_model import estimate_dram_cycles
from godsont.sw.fft.factorization import list_factorizations
from godsont.sw.fft.plan import PhaseOption, Plan, Planner, concatenate_plans
from godsont.sw.fft.problem import DftProblem, Kind
from godsont.sw.fft.solvers.chain import Chain, choose_blocks, make_scratch, move_ring_to_spms
from godsont.sw.fft.tuning import list_phase_options

RING_SHARES = (1 / 8, 1 / 16)
"""The parts of L2 that a ring of whole transforms may take. The stream would evict a larger one."""
_BAND_RING_SHARE = 1 / 4
"""The same for bands of columns, whose strided accesses need long rounds. L2 writes this ring back
eagerly and in order, which costs DRAM less than evictions at random."""
_COMPRESSION_RATIO = 6
_MIN_PAPER_SIZE = 16

type OptionLister = Callable[[PhaseSpec, Planner], list[PhaseOption]]


def solve_batch(problem: DftProblem, planner: Planner) -> Iterator[Plan]:
    """Yield plans in which each transform is done whole in one core's SPM."""
    fits_spm = POINT_BYTES * problem.length <= planner.spm_bytes
    if _is_applicable(problem, planner) and fits_spm and not _is_paper_case(problem, planner):
        for plan in _solve_chain(Chain(problem, (problem.length,), planner.style is None), planner):
            yield plan._replace(description=f"whole transforms on each core, {plan.description}")


def solve_six_step(problem: DftProblem, planner: Planner) -> Iterator[Plan]:
    """Yield plans in which all cores share the columns of all transforms, in two or more phases."""
    if not _is_applicable(problem, planner):
        return
    length = problem.length

    def solve_splits(splits: Iterable[tuple[int, ...]]) -> list[Plan]:
        """Return the plans of the problem for each factorization in ``splits``."""
        chains = (Chain(problem, factors, planner.style is None) for factors in splits)
        return [plan for chain in chains for plan in _solve_chain(chain, planner)]

    rows, plans = 1 << floor_log2(length) // 2, []
    if _is_paper_case(problem, planner):
        plans = solve_splits([(rows, length // rows)])
    splits = list_factorizations(length, problem.point_count // length, planner)
    if 2 * POINT_BYTES * problem.point_count > planner.l2_bytes and problem.point_count > length:
        # The cores of a blocked plan share one chunk at a time, which other factors may balance.
        chunk_size = int(RING_SHARES[0] * planner.config.l2_bytes) // (2 * POINT_BYTES * length)
        splits += list_factorizations(length, max(chunk_size, 1), planner)
    for plan in plans or solve_splits(dict.fromkeys(splits)):
        yield plan._replace(description=f"Six-Step, {plan.description}")


def estimate_footprint(specs: Sequence[PhaseSpec]) -> int:
    """Return the bytes of global memory that ``specs`` access."""
    buffers: list[Buffer] = []
    for spec in specs:
        buffers += spec.source.view.buffer, spec.destination.view.buffer
    table_bytes = sum(_estimate_table_bytes(spec) for spec in specs)
    return sum(buffer.nbytes for buffer in merge_buffers(buffers)) + table_bytes


def plan_phases(
    specs: Sequence[PhaseSpec],
    planner: Planner,
    blocks: tuple[int, ...] = (),
    blocked_count: int = 0,
    listers: Sequence[OptionLister] = (),
) -> list[Plan]:
    """Return the cheapest plan, if any fits, for ``specs`` in order.

    The first ``blocked_count`` phases make a segment with ``blocks``. ``listers`` replaces
    :func:`list_phase_options` for each phase.
    """
    footprint = estimate_footprint(specs)
    is_streaming = footprint > planner.l2_bytes
    groups = [range(blocked_count)] if blocked_count else []
    groups += [range(index, index + 1) for index in range(blocked_count, len(specs))]
    options, steps = [], []
    for group in groups:
        group_blocks = blocks if group.start < blocked_count else ()
        dram_cycles = 0.0
        if is_streaming:
            first = specs[group.start]
            nbytes: float = 2 * POINT_BYTES * prod(first.shape)
            nbytes += sum(_estimate_table_bytes(specs[index]) for index in group)
            if group_blocks:  # DRAM gets all of a ring that is written back, and some of any other.
                ring = first.destination.view.buffer
                nbytes *= 1.5 if ring.in_dram else 1 + 2 * ring.nbytes / planner.config.l2_bytes
            dram_cycles = estimate_dram_cycles(planner.config, nbytes, footprint) / len(group)
        for index in group:
            spec = replace(specs[index], blocks=group_blocks, dram_cycles=dram_cycles)
            options.append((listers[index] if listers else list_phase_options)(spec, planner))
        steps.append(planner.assemble_segment(options[group.start :], group_blocks, is_streaming))
    plans = list(concatenate_plans(steps, " by "))
    if not (is_streaming or blocks) and len(specs) > 1:
        # One segment loads later tables in advance, so it wins unless it needs smaller buffers.
        plans = [plan._replace(estimated_cycles=1.02 * plan.estimated_cycles) for plan in plans]
        plans += planner.assemble_segment(options, (), False)
    suffix = ", through DRAM" if is_streaming else ""
    best = sorted(plans, key=lambda plan: plan.estimated_cycles)[:1]
    return [plan._replace(description=plan.description + suffix) for plan in best]


def _is_applicable(problem: DftProblem, planner: Planner) -> bool:
    """Return whether ``problem`` is a complex 1-D transform whose length needs only radices."""
    is_complex = len(problem.axes) == 1 and problem.kind is Kind.C2C
    return is_complex and planner.is_smooth(problem.length)


def _is_paper_case(problem: DftProblem, planner: Planner) -> bool:
    """Return whether ``problem`` is one radix-2 transform, which needs the paper's matrix."""
    is_single = problem.point_count == problem.length >= _MIN_PAPER_SIZE
    return planner.style is None and is_single


def _estimate_table_bytes(spec: PhaseSpec) -> int:
    """Return the size of the roots and the constant factors of ``spec``."""
    points = spec.shape[spec.axis]
    for operand, factors in enumerate(spec.factors):
        if factors and not isinstance(factors, ColumnView):
            count = prod(spec.shape[axis] for axis in spec.list_factor_axes(operand))
            is_shared = spec.group_axis not in spec.list_factor_axes(operand)
            if spec.compressed and isinstance(factors, Twiddles) and not is_shared:
                count //= _COMPRESSION_RATIO
            points += count // 2 if factors.kind is Factor.REAL else count
    return POINT_BYTES * points


def list_twiddle_variants(specs: list[PhaseSpec], planner: Planner) -> list[list[PhaseSpec]]:
    """Return ``specs``, and a copy with compressed twiddles if that could help."""
    has_twiddles = any(isinstance(spec.factors[INPUT], Twiddles) for spec in specs)
    max_length = max(spec.shape[spec.axis] for spec in specs)
    is_spm_short = 8 * POINT_BYTES * max_length > planner.spm_bytes
    is_l2_short = estimate_footprint(specs) > planner.l2_bytes
    are_tables_large = 16 * sum(map(_estimate_table_bytes, specs)) > planner.config.l2_bytes
    if not (
        has_twiddles and (is_spm_short or (is_l2_short and are_tables_large) or specs[-1].fenced)
    ):
        return [specs]
    compressed = [replace(spec, compressed=True) for spec in specs]
    if sum(map(_estimate_table_bytes, specs)) > 2 * planner.config.l2_bytes:
        return [compressed]
    return [specs, compressed]


def _solve_chain(chain: Chain, planner: Planner) -> Iterator[Plan]:
    """Yield a plan for each way to store the data between the phases of ``chain``."""
    problem, phase_count = chain.problem, len(chain.phase_axes)
    scratch = make_scratch(chain.shape, chain.order)
    whole = chain.build_specs([scratch] * (phase_count - 1), ())
    exceeds_l2 = estimate_footprint(whole) > planner.l2_bytes
    if phase_count == 1 or not planner.in_place:
        for specs in list_twiddle_variants(whole, planner):
            yield from plan_phases(specs, planner)

    is_plain = not (problem.filter or problem.output_length)
    fits_spms = POINT_BYTES * problem.point_count < planner.cores * planner.spm_bytes
    if phase_count == 2 and is_plain and fits_spms and (planner.in_place or exceeds_l2):
        # The destination is the scratch. The SPMs hold all data before any of it is overwritten.
        first, second = chain.build_specs(
            [chain.split_view(problem.destination, chain.digits[::-1])], ()
        )
        for specs in list_twiddle_variants([first, replace(second, fenced=True)], planner):
            if estimate_footprint(specs) <= planner.l2_bytes:
                for plan in plan_phases(specs, planner):
                    yield plan._replace(description=f"{plan.description}, in place")

    if phase_count == 1 or planner.in_place or not exceeds_l2:
        return
    # A chunk has whole transforms if they are short. Otherwise it is a band of columns, which
    # may also divide the last digit, and then only the earlier phases are blocked.
    batch_axes, last_digit = set(range(chain.digits[0])), chain.digits[-1]
    candidates = [(batch_axes, phase_count, share) for share in RING_SHARES]
    candidates.append((batch_axes, phase_count, _BAND_RING_SHARE))
    candidates.append((batch_axes | {last_digit}, len(chain.digits) - 1, _BAND_RING_SHARE))
    has_small_ring = False
    for axes, count, share in candidates:
        if has_small_ring and share == _BAND_RING_SHARE:
            return
        points = int(share * planner.config.l2_bytes) // POINT_BYTES // max(count, 1)
        blocks = choose_blocks(chain.shape, chain.order, axes, points)
        if count < 2 or blocks == chain.shape or prod(blocks) > 2 * points:
            continue
        has_small_ring = share in RING_SHARES
        ring = make_scratch(chain.shape, chain.order, blocks, count, share == _BAND_RING_SHARE)
        rings = [ring]
        if count == 2 and ring.buffer.in_dram:
            in_spms = move_ring_to_spms(ring, planner.cores)
            # Unless each row starts a slice, a task's stores would need many more transfers.
            if POINT_BYTES * ring.strides[chain.digits[0]] % in_spms.slice_bytes == 0:
                rings.append(in_spms)
        for ring in rings:
            scratches = [ring] * (count - 1) + [scratch] * (phase_count - count)
            for specs in list_twiddle_variants(chain.build_specs(scratches, blocks), planner):
                yield from plan_phases(specs, planner, blocks, count)
