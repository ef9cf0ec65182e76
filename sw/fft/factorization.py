"""Splits a length into phases, and the length of a phase into passes."""

from collections.abc import Iterator
from functools import cache
from heapq import nsmallest
from itertools import count, permutations
from math import inf, isqrt

from godsont.hdl.core.isa import SLOTS
from godsont.integers import ceil_div
from godsont.sw.dma.view import POINT_BYTES
from godsont.sw.fft.codelets.butterfly import count_constants
from godsont.sw.fft.codelets.passes import Factor, count_instructions
from godsont.sw.fft.plan import Planner

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)
_COMPOSITES = (4, 6, 8, 9, 10, 12, 14, 15, 16, 18, 20)
_SPARE_REGISTERS = 6
"""What a butterfly needs beside its points and constants, for twiddles and temporaries."""
_CYCLES_PER_BUTTERFLY = 6
_CYCLES_PER_COLUMN = 60
_RADIX_SETS = 2
_FACTORIZATIONS = {2: 3, 3: 4}
"""By the number of phases: how many sets of factors are tuned in full."""


def list_radices(fp_registers: int, max_composite: int = _COMPOSITES[-1]) -> tuple[int, ...]:
    """Return the radices whose butterflies fit ``fp_registers``, largest first."""
    radices = (*_PRIMES, *(radix for radix in _COMPOSITES if radix <= max_composite))
    limit = fp_registers - _SPARE_REGISTERS
    return tuple(sorted((r for r in radices if 2 * r + count_constants(r) <= limit), reverse=True))


@cache
def _list_radix_sets(length: int, radices: tuple[int, ...]) -> list[tuple[float, tuple[int, ...]]]:
    """Return the cheapest products of ``radices`` that give ``length``, with cycles per point."""
    if length == 1:
        return [(0, ())]
    sets = {}
    for radix in radices:
        if length % radix == 0:
            total, fma_count, _ = count_instructions(radix, Factor.ROOTS)
            cost = (max(total / SLOTS, fma_count) + _CYCLES_PER_BUTTERFLY) / radix
            for rest_cost, rest in _list_radix_sets(length // radix, radices):
                sets[tuple(sorted((radix, *rest), reverse=True))] = cost + rest_cost
    return nsmallest(_RADIX_SETS, ((cost, factors) for factors, cost in sets.items()))


def estimate_cycles_per_point(length: int, radices: tuple[int, ...]) -> float:
    """Return the cost of the passes of a transform of ``length``; infinite if there are none."""
    return min((cost for cost, _ in _list_radix_sets(length, radices)), default=inf)


def list_radix_orders(length: int, radices: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return the rotations of the cheapest sets of passes for ``length``."""
    sets = [factors or (1,) for _, factors in _list_radix_sets(length, radices)]
    return list(dict.fromkeys(some[n:] + some[:n] for some in sets for n in range(len(some))))


def _iter_factor_sets(length: int, factor_count: int, max_factor: int) -> Iterator[tuple[int, ...]]:
    """Yield each non-increasing tuple of ``factor_count`` factors above 1 of ``length``."""
    if factor_count == 1:
        if 1 < length <= max_factor:
            yield (length,)
        return
    for factor in range(min(max_factor, length // 2), 1, -1):
        if factor**factor_count < length:
            break
        if length % factor == 0:
            rests = _iter_factor_sets(length // factor, factor_count - 1, factor)
            yield from ((factor, *rest) for rest in rests)


def list_factorizations(length: int, batch_size: int, planner: Planner) -> list[tuple[int, ...]]:
    """Return promising splits of ``length`` into two or more phases, in the order that they run.

    They have the fewest phases whose columns can be double-buffered in the SPM, or one phase less.
    """
    capacity = planner.spm_bytes // POINT_BYTES

    def estimate_split(factors: tuple[int, ...]) -> float:
        """Return the estimated cycles of the batch with one phase for each of ``factors``."""
        cycles = 0.0
        for factor in factors:
            column = (
                factor * estimate_cycles_per_point(factor, planner.radices) + _CYCLES_PER_COLUMN
            )
            # Column pairs need eight columns of SPM, and double buffering needs five.
            penalty = 1 if 8 * factor <= capacity else 1.05 if 5 * factor <= capacity else 1.25
            cycles += ceil_div(batch_size * length // factor, planner.cores) * column * penalty
        return cycles

    splits: list[tuple[int, ...]] = []
    for phase_count in count(2):
        sets = list(_iter_factor_sets(length, phase_count, capacity // 3))
        for factors in nsmallest(_FACTORIZATIONS.get(phase_count, 1), sets, key=estimate_split):
            # The middle phases of a blocked plan cost no DRAM traffic, wherever the largest is.
            heads = set(permutations(factors[1:])) if phase_count <= 3 else {factors[1:]}
            splits += [(*head, factors[0]) for head in sorted(heads)]
            if phase_count == 2 and factors[0] != factors[1]:
                splits.append(factors)
        if any(8 * factors[0] <= capacity for factors in sets) or isqrt(length) < 2 ** (
            phase_count // 2
        ):
            return splits
    raise AssertionError(length)
