"""Assigns work to cores."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.address_map import (
    get_bank_nodes,
    get_core_node,
    get_global_block,
    locate_in_l2,
    unpack_node,
)
from godsont.hdl.config import ChipConfig

_MAX_MATCHING_SIZE = 256
"""Longer lists are matched in slices, because a matching takes quadratic time."""


def assign_block_distribution(count: int, core_count: int) -> list[range]:
    """Return a contiguous range of ``count`` items for each core. Their lengths differ by one."""
    busy_count = max(min(core_count, count), 1)
    ends = (count * min(core, busy_count) // busy_count for core in range(core_count + 1))
    return [range(start, stop) for start, stop in pairwise(ends)]


def assign_by_bank_affinity(
    config: ChipConfig, cores: range, addresses: Sequence[NDArray[np.int64]]
) -> list[list[int]]:
    """Return the indices of the items for each of ``cores``, chosen to lie in banks near it.

    ``addresses`` lists what each item accesses. In a row-major matrix whose row length is a power
    of two, a column lies in only a few banks. Item counts differ by one at most.
    """
    assignment: list[list[int]] = [[] for _ in cores]
    hops = _compute_hops_to_banks(config, cores)
    slice_length = len(cores) * max(_MAX_MATCHING_SIZE // len(cores), 1)
    for start in range(0, len(addresses), slice_length):
        items = addresses[start : start + slice_length]
        banks = (locate_in_l2(config, get_global_block(item))[0] for item in items)
        shares = np.stack([np.bincount(b, minlength=config.l2_banks) / len(b) for b in banks], 1)
        blocks = assign_block_distribution(len(items), len(cores))
        owners = [core for core, block in enumerate(blocks) for _ in block]
        # Not `@`: BLAS would leave threads spinning on the CPUs that the simulation needs.
        mean_hops = np.einsum("cb,bk->ck", hops, shares)
        for core, item in zip(owners, _match(mean_hops[owners] ** 2), strict=True):
            assignment[core].append(start + item)
    return assignment


def assign_table_copies(config: ChipConfig, cores: range, starts: Sequence[int]) -> list[int]:
    """Return for each core the index of a nearby copy, of those at the addresses ``starts``."""
    copies = np.arange(len(cores)) % len(starts)
    banks = locate_in_l2(config, get_global_block(np.array(starts)[copies]))[0]
    return [int(copies[n]) for n in _match(_compute_hops_to_banks(config, cores)[:, banks] ** 2)]


def _compute_hops_to_banks(config: ChipConfig, cores: range) -> NDArray[np.float64]:
    """Return the mesh distance from each of ``cores`` to each L2 bank."""
    tiles = np.array([unpack_node(get_core_node(config, core)) for core in cores], np.float64)
    banks = np.array([unpack_node(node) for node in get_bank_nodes(config)])
    return np.asarray(np.abs(tiles[:, None] - banks).sum(axis=2))


def _match(cost: NDArray[np.float64]) -> list[int]:
    """Return a column of the square ``cost`` for each row, such that no swap lowers the sum."""
    choices = np.arange(len(cost))
    while True:
        current = cost[:, choices]
        change = current - current.diagonal()[:, None]
        change = change + change.T
        swapped: set[int] = set()
        for row in np.argsort(change.min(axis=1), kind="stable").tolist():
            other = int(change[row].argmin())
            if row not in swapped and change[row, other] < -1e-9:
                swapped |= {row, other}
                choices[[row, other]] = choices[[other, row]]
                change[:, [row, other]] = 0
        if not swapped:
            return [int(choice) for choice in choices]
