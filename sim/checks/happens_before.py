"""Detect conflicting accesses that the happens-before relation does not order."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from godsont.hdl.address_map import GLOBAL_BASE, REGION_SHIFT, WORD_BYTES
from godsont.sim.checks.access import Access, KernelTrace, describe_access
from godsont.sim.checks.address_space import AddressSpace, Words, list_words
from godsont.sim.checks.clocks import CoreClock
from godsont.sim.checks.errors import RaceError
from godsont.sim.checks.flag_reads import ReadUsage
from godsont.sim.checks.shadow import EMPTY_STATE, ShadowMemory, WordState
from godsont.sw.driver.operations import BusRead, BusWrite, TransferStart

_FLAG_HISTORY_LENGTH = 4


class RaceDetector:
    """Checks each access against the earlier ones. They must come in a happens-before order.

    ``core.write`` releases its core's clock, and a ``core.read`` or ``core.poll`` that returns the
    written value acquires it. So those accesses race with each other only as two writes, or where
    the program uses the value as data: in a single read, or in a read-modify-write.
    """

    def __init__(self, space: AddressSpace, shadow: ShadowMemory, cores: list[CoreClock]) -> None:
        self._space, self._shadow, self._cores = space, shadow, cores
        self._line_word_count = space.config.dcache_line_bytes // WORD_BYTES
        self._unordered_reads: dict[tuple[int, int], tuple[Access, Access]] = {}
        """By reader and word: a read and an unordered write. Another read would make it a poll."""
        self._flag_writes: dict[int, tuple[int, Access]] = {}
        """By word: a state's id and its latest ``core.write``, kept when the state retires."""

    def check_read(self, access: Access, words: Words, trace: KernelTrace | None = None) -> None:
        """Check and record a kernel's or a transfer's read of ``words``."""
        core = self._cores[access.core]
        is_cached = access.region is not None and access.region.is_cached
        may_be_stale = False

        def add_read(state: WordState) -> WordState:
            """Check the read against the last write in ``state``; return the new state."""
            nonlocal may_be_stale
            if state.writes:
                write = state.writes[-1]
                if not self._is_ordered(write, access, sees_cache=is_cached):
                    self._raise_race(access, write, self._shadow.find_word(words, state), trace)
                if is_cached and core.invalidation_clock.item(write.agent) < write.epoch:
                    may_be_stale |= write.agent not in (core.core, core.cache_agent)
            return WordState(state.writes, {**state.reads, access.agent: access})

        self._shadow.update(words, add_read)
        if is_cached:
            self._fill_lines(core, words)
            if may_be_stale and trace:
                self._check_stale_lines(access, words, trace)

    def check_write(self, access: Access, words: Words, trace: KernelTrace | None = None) -> None:
        """Check and record a kernel's or a transfer's write of ``words``."""
        is_cached = access.region is not None and access.region.is_cached
        written = WordState((access,), {})

        def add_write(state: WordState) -> WordState:
            """Check the write against the accesses in ``state``, and return the new state."""
            for other in (*state.writes[-1:], *state.reads.values()):
                if self._is_ordered(other, access, sees_cache=is_cached):
                    continue
                if not _is_spin_wait(other, access):
                    self._raise_race(access, other, self._shadow.find_word(words, state), trace)
            return written

        self._shadow.update(words, add_write)
        if is_cached:
            self._fill_lines(self._cores[access.core], words)

    def check_bus_write(self, access: Access, operation: BusWrite, word: int) -> None:
        """Check and record a ``core.write`` of ``word``."""
        self._evict_line(access, operation.address, word)
        state = self._get_flag_state(word)
        for other in (*state.writes[-1:], *state.reads.values()):
            if self._is_ordered(other, access):
                continue
            if not isinstance(other.operation, BusRead):
                self._raise_race(access, other, word)
            if other.is_sole_read and other.operation.value != operation.value:
                self._unordered_reads.setdefault((other.core, word), (other, access))
        read = state.reads.get(~access.core)
        if read and read.unordered_source and read.usage is ReadUsage.DATA:
            missing = "`async with core.lock(n)`, with the same n, around each read and its write"
            self._raise_race(read, read.unordered_source, word, missing=missing)
        writes = (*state.writes, access)[-_FLAG_HISTORY_LENGTH:]
        bus_reads = {key: read for key, read in state.reads.items() if read.is_bus_access}
        self._set_state(word, WordState(writes, bus_reads))

    def check_bus_read(self, access: Access, operation: BusRead, word: int) -> None:
        """Check and record a ``core.read`` or ``core.poll`` of ``word``, and acquire its write."""
        self._evict_line(access, operation.address, word)
        self._unordered_reads.pop((access.core, word), None)
        state, key = self._get_flag_state(word), ~access.core
        source = self._find_source(state.writes, access, operation)
        is_unordered = source is not None and not self._is_ordered(source, access)
        if source and is_unordered:
            if not (source.is_bus_access or operation.is_poll or _is_spin_wait(access, source)):
                self._raise_race(access, source, word)
            self._acquire(access, source, word)
            state = self._get_flag_state(word)
        if operation.is_poll:
            if key in state.reads:
                state.reads[key].is_sole_read = False
                state.reads[key].unordered_source = None
            return
        access.is_sole_read = key not in state.reads
        if is_unordered:
            access.unordered_source = source
        if access.is_sole_read and state.writes:
            write = state.writes[-1]
            if source and is_unordered:
                self._unordered_reads[access.core, word] = access, source
            elif not self._is_ordered(write, access) and not _is_possible_source(operation, write):
                self._unordered_reads[access.core, word] = access, write
        self._set_state(word, WordState(state.writes, {**state.reads, key: access}))

    def check_unordered_reads(self, cores: set[int]) -> None:
        """Raise ``RaceError`` for a data read by one of ``cores`` that races with another's write.

        Call this when those cores have all arrived at a barrier, or have finished.
        """
        for (_, word), (read, write) in list(self._unordered_reads.items()):
            if read.core not in cores or write.core not in cores:
                continue
            del self._unordered_reads[read.core, word]
            assert isinstance(read.operation, BusRead)
            # A wait loop in a caller may have ended at its first read, but only with the new value.
            if read.usage is ReadUsage.DATA or (
                read.usage is ReadUsage.UNKNOWN and not _is_possible_source(read.operation, write)
            ):
                self._raise_race(read, write, word)

    def _find_source(
        self, writes: tuple[Access, ...], access: Access, read: BusRead
    ) -> Access | None:
        """Return the one of ``writes`` that ``read`` synchronizes with, or None.

        That is the earliest write that could have given its value under any timing, so a flag that
        is still set from an earlier round orders nothing new.
        """
        source = None
        for write in reversed(writes):
            if _is_possible_source(read, write) and (source is None or write.is_bus_access):
                source = write
            if self._is_ordered(write, access):
                break
        if source is None and len(writes) == _FLAG_HISTORY_LENGTH:
            return writes[-1]  # It happens after all the writes beyond the history.
        return source

    def _is_ordered(self, earlier: Access, access: Access, *, sees_cache: bool = False) -> bool:
        """Return whether ``earlier`` happens before ``access``.

        With ``sees_cache``, the access goes through the D-cache that holds its core's stores.
        """
        agent = earlier.agent
        return (
            agent in (access.core, access.agent)
            or access.clock.item(agent) >= earlier.epoch
            or (sees_cache and agent == self._cores[access.core].cache_agent)
        )

    def _acquire(self, read: Access, write: Access, word: int) -> None:
        """Order the core of ``read`` after ``write``, whose value it has found in ``word``."""
        core = self._cores[read.core]
        core.acquire_write(write)
        if write.agent == self._cores[write.core].cache_agent:
            # This word has left the D-cache, though the kernel's other stores may not have.
            state = self._shadow.get_state(word)
            written_back = replace(write, agent=write.core, epoch=write.operation.index + 1)
            writes = tuple(written_back if other is write else other for other in state.writes)
            self._set_state(word, WordState(writes, state.reads))
        if isinstance(write.operation, TransferStart):
            # Transfers run in order, but the packets of one transfer may overtake each other.
            transfer = write.operation.transfer
            is_atomic = transfer.nbytes == transfer.packet_bytes
            core.advance(write.agent, write.epoch if is_atomic else write.epoch - 1)

    def _get_flag_state(self, word: int) -> WordState:
        """Return the state of ``word``. If that has retired, it keeps its last ``core.write``."""
        state = self._shadow.get_state(word)
        if state is EMPTY_STATE and word in self._flag_writes:
            state_id, write = self._flag_writes[word]
            if state_id == self._shadow.get_state_id(word):
                return WordState((write,), {})
        return state

    def _set_state(self, word: int, state: WordState) -> None:
        """Replace the state of ``word``."""
        self._shadow.update(slice(word, word + 1), lambda _: state)
        if state.writes and state.writes[-1].is_bus_access:
            self._flag_writes[word] = self._shadow.get_state_id(word), state.writes[-1]

    def _fill_lines(self, core: CoreClock, words: Words) -> None:
        """Record that the D-cache of ``core`` holds the lines of ``words``, from now if new."""
        if isinstance(words, slice):
            size = self._line_word_count
            lines = list(range(words.start // size, (words.stop - 1) // size + 1))
        else:
            lines = (words // self._line_word_count).tolist()
        fills = core.line_fills
        fills.update(dict.fromkeys(set(lines).difference(fills), core.clock))

    def _evict_line(self, access: Access, address: int, word: int) -> None:
        """Write back and invalidate the line of ``word``, as the bus ``access`` does first."""
        core, line = self._cores[access.core], word // self._line_word_count
        is_cacheable = address >> REGION_SHIFT == GLOBAL_BASE >> REGION_SHIFT
        if not is_cacheable or core.line_fills.pop(line, None) is None:
            return
        for line_word in range(line * self._line_word_count, (line + 1) * self._line_word_count):
            state = self._shadow.get_state(line_word)
            write = state.writes[-1] if state.writes else None
            if write and (write.agent, write.epoch) == (core.cache_agent, core.cache_epoch):
                written_back = replace(write, agent=core.core, epoch=access.epoch)
                self._set_state(line_word, WordState((written_back,), state.reads))

    def _check_stale_lines(self, access: Access, words: Words, trace: KernelTrace) -> None:
        """Raise ``RaceError`` if a loaded word was written after its line may have been fetched."""
        core, stale_writes = self._cores[access.core], {}
        states = self._shadow.list_states(words)
        for word, state in zip(list_words(words).tolist(), states, strict=True):
            write = state.writes[-1] if state.writes else None
            if write is None or write.agent in (core.core, core.cache_agent):
                continue
            if core.line_fills[word // self._line_word_count].item(write.agent) < write.epoch:
                stale_writes[word] = write
        if not stale_writes:
            return
        for word in trace.find_exposed_reads(self._space, access, np.array(list(stale_writes))):
            missing = (
                f"`await core.flush()` on core {access.core} before the kernel, whose D-cache may "
                "hold a stale copy of the line"
            )
            self._raise_race(access, stale_writes[word], int(word), trace, missing)

    def _raise_race(
        self,
        access: Access,
        other: Access,
        word: int,
        trace: KernelTrace | None = None,
        missing: str | None = None,
    ) -> NoReturn:
        """Raise the ``RaceError`` for ``access`` and ``other``, which conflict on ``word``."""
        space = self._space
        raise RaceError(
            f"{describe_access(space, access, word, trace)}, which races with {other.actor} on "
            f"core {other.core}\n"
            f"  other    {describe_access(space, other, word)}\n"
            f"  memory   {space.describe_word(word)}\n"
            f"  missing  {missing or self._describe_missing_call(access, other)}"
        )

    def _describe_missing_call(self, access: Access, other: Access) -> str:
        """Return the synchronization that would order ``other`` before ``access``."""
        completion, owner = "", self._cores[other.core]
        if other.agent == owner.dta_agent:
            completion = f"`await core.dta_wait()` on core {other.core} after {other.actor}"
        elif other.agent == owner.cache_agent:
            completion = f"`await core.flush()` on core {other.core} after {other.actor}"
        if access.core == other.core:
            return completion
        if completion and access.clock.item(other.core) > other.operation.index:
            return f"{completion}, before it synchronizes with core {access.core}"
        for holder, intruder in (other, access), (access, other):
            if holder.locks:
                return (
                    f"`async with core.lock({holder.locks[-1]})` on core {intruder.core}, as on "
                    f"core {holder.core}, or `await core.barrier()` between the accesses"
                )
        missing = "`await core.barrier()`, a lock or a flag between the accesses"
        if other.agent == owner.dta_agent and owner.clock.item(other.agent) < other.epoch:
            missing += f", after {completion}"
        for read, write in (access, other), (other, access):
            if isinstance(read.operation, BusRead) and not write.is_bus_access:
                missing += f"; to wait for a flag that {write.actor} writes, use `core.poll`"
        return missing


def _is_possible_source(read: BusRead, write: Access) -> bool:
    """Return whether the value of ``write`` is that of ``read``, or is unknown."""
    operation = write.operation
    return not isinstance(operation, BusWrite) or operation.value & read.mask == read.value


def _is_spin_wait(read: Access, write: Access) -> bool:
    """Return whether ``read`` is a ``core.read`` in a loop that waits for another's ``write``."""
    return read.core != write.core and read.usage is ReadUsage.SPIN_WAIT
