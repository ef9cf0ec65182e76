"""Apply every check to the events of one run."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from godsont.hdl import registers
from godsont.hdl.address_map import GLOBAL_BASE, WORD_BYTES
from godsont.hdl.registers import DtaStatus
from godsont.sim.checks import bounds
from godsont.sim.checks.access import Access, Clock, KernelTrace, describe_access, get_region_offset
from godsont.sim.checks.address_space import AddressSpace, Words, list_words, shift_words
from godsont.sim.checks.clocks import BarrierClock, CoreClock
from godsont.sim.checks.contents import ContentTracker
from godsont.sim.checks.errors import BufferMisuseError, RaceError
from godsont.sim.checks.event_queue import Acquisition, Event, KernelProgress
from godsont.sim.checks.flag_reads import ReadUsage
from godsont.sim.checks.footprint import Footprint, FootprintCache
from godsont.sim.checks.happens_before import RaceDetector
from godsont.sim.checks.shadow import ShadowMemory
from godsont.sw.driver.call_site import format_call_site
from godsont.sw.driver.operations import (
    AllocationChange,
    BusRead,
    BusWrite,
    Operation,
    TransferStart,
)
from godsont.sw.driver.transfer import Transfer

MIN_PROMISE_RECORDS = 1 << 17
"""A kernel's promises are checked on at least this many flow records of each call."""

_BUSY, _FULL = int(DtaStatus.BUSY), int(DtaStatus.FULL)


class RunChecker:
    """Checks the operations of a run on ``core_count`` cores, which come in cycle order."""

    def __init__(
        self, space: AddressSpace, shadow: ShadowMemory, contents: ContentTracker, core_count: int
    ) -> None:
        self._space, self._shadow, self._contents = space, shadow, contents
        self._cores = [CoreClock(core, core_count) for core in range(core_count)]
        self._detector = RaceDetector(space, shadow, self._cores)
        self._footprints = FootprintCache(space)
        self._barrier = BarrierClock()
        self._lock_clocks: dict[int, Clock] = {}
        self._oldest_transfer_states: dict[int, int] = {}
        """For each core with pending transfers, the first shadow state that may refer to them."""
        self.uninitialized_read: RaceError | None = None
        """A race with a later write would explain this better, so it is not raised at once."""
        self._uninitialized_flags: dict[int, RaceError] = {}
        """By word: a ``core.read`` that is a poll after all if another core writes the word."""
        shadow.retire_states(shadow.next_state_id)
        space.buffers[:-1] = [()] * space.config.cores

    def check_event(self, event: Event) -> None:
        """Check ``event`` against all earlier ones.

        Raises:
            RaceError: It races with an earlier operation.
            BufferMisuseError: It leaves its buffer, breaks a promise or loads 64-bit data.
        """
        cycle, core_index, item = event
        core = self._cores[core_index]
        if isinstance(item, BusRead):
            self._check_bus_read(core, item, cycle)
        elif isinstance(item, TransferStart):
            self._check_transfer(core, item, cycle)
        elif isinstance(item, KernelProgress):
            self._check_kernel(core, item)
        elif isinstance(item, BusWrite):
            self._check_bus_write(core, item, cycle)
        elif isinstance(item, Acquisition):
            self._complete_acquisition(core, item.operation)
        elif isinstance(item, AllocationChange):
            self._space.buffers[core_index] = item.buffers

    def check_deferred_errors(self) -> None:
        """Raise the errors that only a later event could have excused. Call this at the end."""
        self._detector.check_unordered_reads(set(range(len(self._cores))))
        if error := self.uninitialized_read or next(iter(self._uninitialized_flags.values()), None):
            raise error

    def _create_access(
        self, core: CoreClock, operation: Operation, cycle: int, *, is_write: bool
    ) -> Access:
        """Return an access by the core's own agent."""
        epoch = operation.index + 1
        return Access(
            core.core, cycle, operation, is_write, core.core, epoch, core.clock, core.locks
        )

    def _check_bus_read(self, core: CoreClock, read: BusRead, cycle: int) -> None:
        """Check a read or poll of memory, or learn from one of the DTA's status."""
        if read.address == registers.DTA_STATUS:
            clear_bits = read.mask & ~(read.value or 0)
            if clear_bits & _BUSY:
                core.advance(core.dta_agent, core.transfer_count)
            elif clear_bits & _FULL:
                queue_depth = self._space.config.dta_queue_depth
                core.advance(core.dta_agent, core.transfer_count - queue_depth + 1)
            if not core.has_pending_transfers:
                self._oldest_transfer_states.pop(core.core, None)
        elif (word := self._space.find_word(read.address)) is not None:
            access = self._create_access(core, read, cycle, is_write=False)
            words = slice(word, word + 1)
            bounds.check_span(self._space, access, words, word, word)
            self._detector.check_bus_read(access, read, word)
            if read.is_poll or word in self._uninitialized_flags:
                return
            error = self._contents.find_uninitialized_read(access, words)
            if error and access.usage is not ReadUsage.SPIN_WAIT:
                self._uninitialized_flags[word] = error

    def _check_bus_write(self, core: CoreClock, write: BusWrite, cycle: int) -> None:
        """Check a write to memory, or apply one to a synchronization register."""
        if (word := self._space.find_word(write.address)) is not None:
            access = self._create_access(core, write, cycle, is_write=True)
            words = slice(word, word + 1)
            bounds.check_span(self._space, access, words, word, word)
            self._detector.check_bus_write(access, write, word)
            self._contents.record_write(words)
            if self._uninitialized_flags and self._space.get_memory(word) != core.core:
                self._uninitialized_flags.pop(word, None)
        elif write.address == registers.BARRIER:
            phase = self._barrier.record_arrival(core, write, cycle)
            if phase.is_complete:
                self._detector.check_unordered_reads({arrival.core for arrival in phase.arrivals})
            if phase.is_complete and phase.size == len(self._cores):
                # Every access but those of pending transfers now precedes all later ones.
                stop_id = min(
                    self._oldest_transfer_states.values(), default=self._shadow.next_state_id
                )
                self._shadow.retire_states(stop_id)
        elif write.address == registers.LOCK_RELEASE:
            self._lock_clocks[write.value] = core.release(write)
            core.locks = tuple(lock for lock in core.locks if lock != write.value)
        elif write.address == registers.CACHE_FLUSH:
            core.write_back_cache()
            core.invalidate_cache()

    def _complete_acquisition(self, core: CoreClock, write: BusWrite) -> None:
        """Order ``core`` after the barrier phase or the lock holder that it waited for."""
        if write.address == registers.BARRIER:
            self._barrier.record_departure(core)
        else:
            core.write_back_cache()
            if write.value in self._lock_clocks:
                core.acquire(self._lock_clocks[write.value])
            core.locks += (write.value,)
        core.invalidate_cache()

    def _check_transfer(self, core: CoreClock, start: TransferStart, cycle: int) -> None:
        """Check both sides of a get or put."""
        transfer = start.transfer
        if not transfer.nbytes:
            return
        core.transfer_count += 1
        self._oldest_transfer_states.setdefault(core.core, self._shadow.next_state_id)
        stamp = core.dta_agent, core.transfer_count, core.clock, core.locks
        read = Access(core.core, cycle, start, False, *stamp)
        write = Access(core.core, cycle, start, True, *stamp)
        source, distinct_source = self._check_side(read, transfer, local=transfer.put)
        destination, distinct_destination = self._check_side(
            write, transfer, local=not transfer.put
        )
        if transfer.dst_addr < GLOBAL_BASE:
            self._check_overlap(write, source, destination)
        self._detector.check_read(read, distinct_source)
        self._check_initialized(read, source)
        self._detector.check_write(write, distinct_destination)
        self._contents.record_copy(source, destination)

    def _check_side(
        self, access: Access, transfer: Transfer, *, local: bool
    ) -> tuple[Words, Words]:
        """Check the bounds of one side; return its words in transfer order, and without repeats."""
        address, stride = transfer[0:2] if local else transfer[2:4]
        space, block_bytes = self._space, transfer.block_bytes
        first_word, block_word_count = space.find_word(address), block_bytes // WORD_BYTES
        assert first_word is not None
        words: Words
        if transfer.block_cnt == 1 or stride in (0, block_bytes):
            words = slice(first_word, first_word + block_word_count * transfer.block_cnt)
            bounds.check_span(space, access, words, first_word, words.stop - 1)
            return words, words
        word_stride, block_count = stride // WORD_BYTES, transfer.block_cnt
        last_start = space.find_word(address + stride * (block_count - 1))
        if last_start == first_word + word_stride * (block_count - 1):
            words = first_word + _get_strided_offsets(word_stride, block_count, block_word_count)
        else:  # The stride steps from one memory to another.
            starts = space.find_words(address + stride * np.arange(block_count))
            words = np.add.outer(starts, np.arange(block_word_count)).ravel()
        if stride < 0:
            bounds.check_span(space, access, words, first_word, first_word + block_word_count - 1)
        last_word = words.item(-1 if stride > 0 else -block_word_count)
        bounds.check_span(space, access, words, first_word, last_word)
        return words, np.unique(words) if abs(stride) < block_bytes else words

    def _check_overlap(self, write: Access, source: Words, destination: Words) -> None:
        """Raise ``RaceError`` if a transfer overwrites a word of its source with another word."""
        if (
            isinstance(source, slice)
            and isinstance(destination, slice)
            and (source.stop <= destination.start or destination.stop <= source.start)
        ):
            return
        source, destination = list_words(source), list_words(destination)
        for word in np.intersect1d(source, destination[source != destination]).tolist():
            raise RaceError(
                f"{describe_access(self._space, write, word)}, which it also reads: its source "
                "and destination overlap\n"
                f"  memory   {self._space.describe_word(word)}\n"
                "  missing  a second buffer to copy through"
            )

    def _check_kernel(self, core: CoreClock, progress: KernelProgress) -> None:
        """Check the accesses in the new records of a kernel call."""
        call, space = progress.call, self._space
        trace = KernelTrace(self._footprints.get_footprint(call, progress.records), progress.cycles)
        checked = []
        for region in trace.footprint.regions:
            access = self._create_access(core, call, progress.start_cycle, is_write=region.is_write)
            access.region = region
            words = shift_words(region.words, get_region_offset(space, access))
            bounds.check_array(space, access, call, words, trace)
            checked.append((access, region, words))
        if call.kernel and call.kernel.has_promises:
            self._check_promises(core, progress, trace.footprint)
        for access, region, words in checked:
            if not region.is_write:
                self._detector.check_read(access, words, trace)
                self._contents.check_type(access, words, trace)
                self._check_initialized(access, words, trace)
                continue
            if region.is_cached:
                access.agent, access.epoch = core.cache_agent, core.cache_epoch
                core.is_cache_dirty = True
            self._detector.check_write(access, words, trace)
            self._contents.record_write(words)

    def _check_promises(
        self, core: CoreClock, progress: KernelProgress, footprint: Footprint
    ) -> None:
        """Raise ``BufferMisuseError`` if a call breaks ``no_alias`` or ``independent``.

        The parts of a long call are joined, and checked once they reach ``MIN_PROMISE_RECORDS``.
        """
        if progress.prefix is None:
            return
        if progress.prefix or not progress.is_complete:
            progress.prefix.append(footprint.records)
            if not progress.is_complete and sum(map(len, progress.prefix)) < MIN_PROMISE_RECORDS:
                return
            footprint = Footprint(self._space, progress.call, np.concatenate(progress.prefix))
            progress.prefix = None
        if message := footprint.find_broken_promise(core.core):
            site = progress.call.site
            location = f", in the call at {format_call_site(site)}" if site else ""
            raise BufferMisuseError(
                f"core {core.core}, cycle {progress.start_cycle}: {message}{location}"
            )

    def _check_initialized(
        self, access: Access, words: Words, trace: KernelTrace | None = None
    ) -> None:
        """Keep the error for the run's first read of uninitialized scratchpad."""
        if self.uninitialized_read is None:
            self.uninitialized_read = self._contents.find_uninitialized_read(access, words, trace)


@lru_cache(maxsize=32)
def _get_strided_offsets(stride: int, block_count: int, block_length: int) -> NDArray[np.int64]:
    """Return the offset of each element of ``block_count`` blocks that start ``stride`` apart."""
    return np.add.outer(stride * np.arange(block_count), np.arange(block_length)).ravel()
