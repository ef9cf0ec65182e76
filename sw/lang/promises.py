"""Checks ``no_alias`` and ``independent`` against the loads and stores that one call executed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from godsont.sw.lang.debug_info import IterationTag, MemoryAccess

Integers = NDArray[np.int64]


class AccessTrace:
    """The words that one call accessed, in order of issue. An 8-byte access counts as two.

    Args:
        accesses: The load or store of each bundle that has one.
        bundles: The index of each issued bundle.
        addresses: The byte address of each issued load or store.
    """

    def __init__(
        self, accesses: Mapping[int, MemoryAccess], bundles: ArrayLike, addresses: ArrayLike
    ) -> None:
        self._accesses = list(accesses.values())
        self._bundles = np.asarray(bundles, np.int64)
        indices = np.full(self._bundles.max(initial=max(accesses, default=0)) + 1, -1)
        indices[list(accesses)] = range(len(accesses))
        issue_times = np.flatnonzero(indices[self._bundles] >= 0)
        access_indices = indices[self._bundles[issue_times]]
        serials = np.array([access.serial for access in self._accesses], np.int64)
        occurrences = _count_earlier_occurrences(serials[access_indices])
        words = np.asarray(addresses, np.int64) >> 2
        is_pair = np.array([access.nbytes == 8 for access in self._accesses], bool)[access_indices]

        def append_second_words(column: Integers, increment: int = 0) -> Integers:
            """Return ``column`` with another row for each 8-byte access."""
            return np.concatenate([column, column[is_pair] + increment])

        self._words = append_second_words(words, 1)
        self._issue_times = append_second_words(issue_times)
        self._occurrences = append_second_words(occurrences)
        self._access_indices = append_second_words(access_indices)
        self._is_write = self._expand([access.is_write for access in self._accesses]).astype(bool)

    def _expand(self, values: list[Any]) -> Integers:
        """Return, for each accessed word, the item of ``values`` for its instruction."""
        return np.array(values, np.int64)[self._access_indices]

    def find_aliasing(self) -> str | None:
        """Describe a written word that was accessed through two array parameters, if any."""
        names = [access.array for access in self._accesses]
        owners = self._expand([names.index(name) for name in names])
        conflict = self._find_conflict(np.arange(len(owners)), np.zeros_like(owners), owners)
        return conflict and f"promises no_alias=True, but {conflict}"

    def find_dependence(self) -> str | None:
        """Describe a written word that two iterations of an independent loop accessed, if any."""
        for tag, copies in self._iter_segments():
            rows = np.flatnonzero(copies >= 0)
            instances = self._count_iterations(rows, tag.depth)
            iterations = copies[rows]
            if tag.is_rolled:
                iterations += self._count_iterations(rows, tag.depth + 1) * (
                    copies.max(initial=0) + 1
                )
            if conflict := self._find_conflict(rows, instances, iterations):
                return (
                    f"promises independent=True for the loop at {tag.source}, but in different "
                    f"iterations {conflict}"
                )
        return None

    def _iter_segments(self) -> Iterator[tuple[IterationTag, Integers]]:
        """Yield a tag of each segment, with each word's unrolled copy in it, or -1 if outside."""
        tags = [{tag.segment: tag for tag in access.iterations} for access in self._accesses]
        for segment, tag in {key: tag for own in tags for key, tag in own.items()}.items():
            yield tag, self._expand([own[segment].copy if segment in own else -1 for own in tags])

    def _count_iterations(self, rows: Integers, depth: int) -> Integers:
        """Return how many iterations the loop at ``depth`` around ``rows`` began before each."""
        if depth == 0 or not len(rows):
            return np.zeros_like(rows)
        # An instruction directly in the loop runs once per iteration, however it is pipelined. A
        # loop that holds other loops is not pipelined, so its back edge separates its iterations.
        is_direct = self._expand([len(a.back_edges) == depth for a in self._accesses])[rows]
        back_edge = self._accesses[self._access_indices[rows[0]]].back_edges[depth - 1]
        branch_times = np.flatnonzero(self._bundles == back_edge)
        branch_counts = np.searchsorted(branch_times, self._issue_times[rows])
        return np.where(is_direct, self._occurrences[rows], branch_counts)

    def _find_conflict(self, rows: Integers, groups: Integers, owners: Integers) -> str | None:
        """Describe a word that, within one group, one owner writes and another accesses."""
        keys = groups << 30 | self._words[rows]
        is_write = self._is_write[rows]
        order = np.argsort(keys * 2 + ~is_write, kind="stable")  # A write leads each run of keys.
        run_starts = order[np.searchsorted(keys[order], keys)]
        conflicts = np.flatnonzero(is_write[run_starts] & (owners != owners[run_starts]))
        if not len(conflicts):
            return None
        write, other = rows[run_starts[conflicts[0]]], rows[conflicts[0]]
        address = 4 * int(self._words[write])
        return f"{self._describe(write)} and {self._describe(other)} both access {address:#x}"

    def _describe(self, row: int) -> str:
        """Return the kind, array and source line of the instruction that accessed ``row``."""
        access: MemoryAccess = self._accesses[self._access_indices[row]]
        kind = "store to" if access.is_write else "load from"
        return f"the {kind} {access.array} at {access.source}"


def _count_earlier_occurrences(values: Integers) -> Integers:
    """Return, for each element of ``values``, how many equal elements precede it."""
    order = np.argsort(values, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
