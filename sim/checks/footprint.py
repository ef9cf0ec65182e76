"""Reduce the flow records of a kernel call to the words that it read and wrote."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations, pairwise

import numpy as np

from godsont.hdl.address_map import GLOBAL_BASE, REGION_SHIFT, WORD_BYTES, get_spm_base
from godsont.hdl.core.trace import PC_BITS
from godsont.sim.checks.address_space import AddressSpace, Words
from godsont.sim.runtime.flow_trace import ControlFlowTable, Integers, extract_flow_field
from godsont.sw.driver.operations import KernelCall
from godsont.sw.lang import CompiledKernel
from godsont.sw.lang.godson import ArrayParameter

_MAX_CACHED_BYTES = 8 << 20

# A sort key is, from the top: the write flag, the array's number, the path, the word and the pc.
_WORD_BITS, _PATH_BITS, _ARRAY_BITS = 32, 2, 8
_GROUP_SHIFT = PC_BITS + _WORD_BITS
_LOCAL, _CACHED, _UNCACHED = range(3)


@dataclass(slots=True)
class Region:
    """The distinct words that a kernel read, or wrote, through one array and along one path."""

    kernel: CompiledKernel | None
    array: ArrayParameter | None
    is_write: bool
    is_local: bool
    """Whether the words are in the core's own scratchpad. They then count from its start."""
    is_cached: bool
    words: Words
    """In ascending order."""
    first_word: int
    last_word: int
    bundles: Integers
    """For each word, a bundle that accessed it."""


class Footprint:
    """The regions of a sequence of flow ``records`` of one ``call``, reads first.

    It does not depend on the core that made the call.
    """

    def __init__(self, space: AddressSpace, call: KernelCall, records: Integers) -> None:
        self._space, self._kernel, self._entry = space, call.kernel, call.entry
        self.records = records
        self.regions = self._build_regions()
        self.are_promises_verified = False

    @cached_property
    def has_overlapping_arrays(self) -> bool:
        """Whether the span of a written region meets the span of another array's region."""
        return any(
            first.array is not second.array
            and (first.is_write or second.is_write)
            and first.is_local == second.is_local
            and max(first.first_word, second.first_word) <= min(first.last_word, second.last_word)
            for first, second in combinations(self.regions, 2)
        )

    def find_exposed_reads(self, region: Region, words: Integers) -> Integers:
        """Return those ``words`` of ``region`` whose first access in these records is a load."""
        _, keys = self._list_accesses()
        keys = keys[self._get_paths(keys) == self._get_region_path(region)]
        accessed_words, first_indices = np.unique(self._get_words(keys), return_index=True)
        is_load = keys[first_indices] >> _GROUP_SHIFT + _PATH_BITS + _ARRAY_BITS == 0
        return np.intersect1d(words, accessed_words[is_load])

    def find_record(self, region: Region, word: int, bundle: int) -> int:
        """Return the index of the first record in which ``bundle`` accessed ``word``."""
        indices, keys = self._list_accesses()
        matches = (self._get_words(keys) == word) & (keys & (1 << PC_BITS) - 1 == bundle)
        return int(indices[matches & (self._get_paths(keys) == self._get_region_path(region))][0])

    def find_broken_promise(self, core: int) -> str | None:
        """Describe the promise that a call on ``core`` broke, if any. The records must start it."""
        kernel, records = self._kernel, self.records
        if kernel is None or self.are_promises_verified:
            return None
        if kernel.independent_loops or self.has_overlapping_arrays:
            pcs = extract_flow_field(records, "pc") - self._entry
            bundles = ControlFlowTable([kernel]).list_issued_bundles(pcs, records)
            accesses = records[extract_flow_field(records, "access") == 1]
            bases = np.where(
                extract_flow_field(accesses, "local"), get_spm_base(self._space.config, core), 0
            )
            addresses = bases + extract_flow_field(accesses, "address")
            if message := kernel.find_broken_promise(bundles, addresses):
                return message
        self.are_promises_verified = True
        return None

    def _list_accesses(self) -> tuple[Integers, Integers]:
        """Return the record index and the sort key of each accessed word, in order of issue."""
        indices = np.flatnonzero(extract_flow_field(self.records, "access"))
        keys, is_pair, is_mapped = self._compute_keys(self.records[indices])
        counts = np.where(is_mapped, 1 + is_pair, 0)
        indices, keys = np.repeat(indices, counts), np.repeat(keys, counts)
        keys[1:][indices[1:] == indices[:-1]] += 1 << PC_BITS
        return indices, keys

    def _compute_keys(self, records: Integers) -> tuple[Integers, Integers, Integers]:
        """Return each access's sort key, whether it is a pair, and whether it reached memory."""
        space, addresses = self._space, extract_flow_field(records, "address")
        is_local, is_pair = (
            extract_flow_field(records, "local"),
            extract_flow_field(records, "pair"),
        )
        words, paths = addresses >> 2, _LOCAL
        is_mapped = words < space.spm_word_count
        if not is_local.all():
            words = np.where(is_local, words, space.find_words(addresses))
            is_mapped = np.where(is_local, is_mapped, words >= 0)
            is_cached = addresses >> REGION_SHIFT == GLOBAL_BASE >> REGION_SHIFT
            paths = np.where(is_local, _LOCAL, np.where(is_cached, _CACHED, _UNCACHED))
        is_mapped &= addresses % (WORD_BYTES << is_pair) == 0
        bundles, groups = extract_flow_field(records, "pc"), extract_flow_field(records, "write")
        groups <<= _ARRAY_BITS
        if self._kernel:
            bundles -= self._entry
            groups |= _get_array_numbers(self._kernel)[bundles]
        keys = (groups << _PATH_BITS | paths) << _GROUP_SHIFT | words << PC_BITS | bundles
        return keys, is_pair, is_mapped

    def _build_regions(self) -> list[Region]:
        """Return one region for each direction, array and path."""
        accesses = self.records[extract_flow_field(self.records, "access") == 1]
        if not len(accesses):
            return []
        keys, is_pair, is_mapped = self._compute_keys(accesses)
        second_words = keys[is_mapped & (is_pair == 1)] + (1 << PC_BITS)
        keys = np.concatenate([keys[is_mapped], second_words])
        if not len(keys):
            return []
        keys.sort()
        keys = keys[_find_run_starts(keys >> PC_BITS)]
        words, bundles = self._get_words(keys), keys & (1 << PC_BITS) - 1
        arrays = (None, *self._kernel.arrays) if self._kernel else (None,)
        regions = []
        for start, stop in pairwise([*_find_run_starts(keys >> _GROUP_SHIFT).tolist(), len(keys)]):
            group, path = divmod(keys.item(start) >> _GROUP_SHIFT, 1 << _PATH_BITS)
            is_write, array_number = divmod(group, 1 << _ARRAY_BITS)
            first, last = words.item(start), words.item(stop - 1)
            is_contiguous = last - first == stop - start - 1
            regions.append(
                Region(
                    self._kernel,
                    arrays[array_number],
                    is_write=bool(is_write),
                    is_local=path == _LOCAL,
                    is_cached=path == _CACHED,
                    words=slice(first, last + 1) if is_contiguous else words[start:stop].copy(),
                    first_word=first,
                    last_word=last,
                    bundles=bundles[start:stop].astype(np.uint16),
                )
            )
        return regions

    @staticmethod
    def _get_words(keys: Integers) -> Integers:
        """Return the word index field of each of ``keys``."""
        return keys >> PC_BITS & (1 << _WORD_BITS) - 1

    @staticmethod
    def _get_paths(keys: Integers) -> Integers:
        """Return the access path field (local, cached or uncached) of each of ``keys``."""
        return keys >> _GROUP_SHIFT & (1 << _PATH_BITS) - 1

    @staticmethod
    def _get_region_path(region: Region) -> int:
        """Return the access path of ``region``: local, cached or uncached."""
        if region.is_local:
            return _LOCAL
        return _CACHED if region.is_cached else _UNCACHED


class FootprintCache:
    """Memoizes footprints: most calls repeat the very accesses of an earlier call."""

    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._footprints: dict[tuple[CompiledKernel | None, int, int, bytes], Footprint] = {}
        self._byte_count = 0

    def get_footprint(self, call: KernelCall, records: Integers) -> Footprint:
        """Return the footprint of the flow ``records`` of ``call``."""
        record_bytes = records.tobytes()
        # Comparing the records is several times faster than hashing them all.
        key = call.kernel, call.entry, len(records), record_bytes[:128] + record_bytes[-128:]
        footprint = self._footprints.get(key)
        if footprint is None or footprint.records.base != record_bytes:
            if self._byte_count > _MAX_CACHED_BYTES:
                self._footprints.clear()
                self._byte_count = 0
            footprint = Footprint(self._space, call, np.frombuffer(record_bytes, np.int64))
            self._footprints[key] = footprint
            self._byte_count += len(record_bytes) + 1024  # With the objects around the records.
        return footprint


@lru_cache(maxsize=256)
def _get_array_numbers(kernel: CompiledKernel) -> Integers:
    """Return, for each bundle, 1 plus the index in ``kernel.arrays`` of its array, or 0."""
    numbers = {array.name: number for number, array in enumerate(kernel.arrays, start=1)}
    table = np.zeros(len(kernel.words), np.int64)
    for bundle, access in kernel.accesses.items():
        table[bundle] = numbers.get(access.array or "", 0)
    return table


def _find_run_starts(values: Integers) -> Integers:
    """Return the index of the first element of each run of equal ``values``."""
    is_start = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start.nonzero()[0]
