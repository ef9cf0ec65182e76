"""The part of the driver that needs no bus access: core index, partitioning and SPM allocation."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from godsont.errors import UsageError
from godsont.hdl.address_map import PACKET_BYTES, get_spm_base
from godsont.hdl.config import ChipConfig
from godsont.integers import align_up, validate_int_range
from godsont.sw.driver.buffers import Buffer
from godsont.sw.driver.event_log import EventLog
from godsont.sw.driver.operations import AllocationChange


class CoreContext:
    """A core's identity and its scratchpad allocator. None of it costs cycles.

    Attributes:
        config: The chip's configuration.
        id: This core's index, from 0 to ``cores - 1``.
        cores: The number of cores that run the program.
        spm_base: The address of this core's scratchpad.
    """

    def __init__(self, config: ChipConfig, id: int, cores: int) -> None:
        self.config, self.id, self.cores = config, id, cores
        self.spm_base = get_spm_base(config, id)
        self.event_log = EventLog()
        self._spm_used = self._scope_depth = 0
        self._buffers: tuple[Buffer, ...] = ()

    def spm_of(self, core: int) -> int:
        """Return the base address of the scratchpad of ``core``.

        Raises:
            UsageError: The chip has no core with that index.
        """
        return get_spm_base(self.config, validate_int_range("core", core, 0, self.config.cores - 1))

    def address_on(self, core: int, address: int) -> int:
        """Return the address at the same offset as ``address`` in the scratchpad of ``core``.

        Raises:
            UsageError: ``address`` is outside this core's scratchpad, or ``core`` does not exist.
        """
        spm_end = self.spm_base + self.config.spm_bytes
        address = validate_int_range("the scratchpad address", address, self.spm_base, spm_end)
        return self.spm_of(core) + address - self.spm_base

    @property
    def spm_free(self) -> int:
        """The number of bytes that ``alloc`` can still reserve."""
        return self.config.spm_bytes - self._spm_used

    def alloc(self, nbytes: int) -> int:
        """Reserve ``nbytes`` of this core's scratchpad.

        Returns:
            The buffer's address, aligned to 16 bytes. Cores that allocate the same sizes in the
            same order get the same offsets.

        Raises:
            UsageError: ``nbytes`` exceeds ``spm_free``.
        """
        nbytes = validate_int_range("nbytes", nbytes, 0)
        if nbytes > self.spm_free:
            raise UsageError(
                f"a buffer of {nbytes:,} bytes is {nbytes - self.spm_free:,} bytes too large: "
                f"{self.spm_free:,} of the scratchpad's {self.config.spm_bytes:,} are free; "
                "use smaller blocks, or raise spm_bytes"
            )
        address = self.spm_base + self._spm_used
        self._spm_used += align_up(nbytes, PACKET_BYTES)
        if nbytes:
            caller = sys._getframe(1)
            site = caller.f_code, caller.f_lasti
            buffer = Buffer(address, address + nbytes, site, is_scoped=self._scope_depth > 0)
            self._set_buffers((*self._buffers, buffer))
        return address

    @contextmanager
    def spm_scope(self) -> Iterator[None]:
        """Return a context manager that frees, on exit, the buffers allocated inside it."""
        used, buffers = self._spm_used, self._buffers
        self._scope_depth += 1
        try:
            yield
        finally:
            self._scope_depth -= 1
            self._spm_used = used
            self._set_buffers(buffers)

    @contextmanager
    def borrow_spm(self, nbytes: int) -> Iterator[int]:
        """Return a context manager in which the top ``nbytes`` of the SPM are the only buffer.

        It yields their address. The caller must save and restore the first ``nbytes - spm_free`` of
        them, which belong to buffers from :meth:`alloc`.
        """
        used, buffers = self._spm_used, self._buffers
        self._spm_used, self._buffers = self.config.spm_bytes - nbytes, ()
        try:
            yield self.alloc(nbytes)
        finally:
            self._spm_used = used
            self._set_buffers(buffers)

    def share(self, count: int, core: int | None = None) -> range:
        """Partition ``range(count)`` into one contiguous block per core, and return one block.

        Args:
            count: The number of items. Block lengths differ by at most 1.
            core: The core whose block is returned; by default this one.
        """
        core = self.id if core is None else validate_int_range("core", core, 0, self.cores - 1)
        quotient, remainder = divmod(validate_int_range("count", count, 0), self.cores)
        start = core * quotient + min(core, remainder)
        length = quotient + 1 if core < remainder else quotient
        return range(start, start + length)

    def _set_buffers(self, buffers: tuple[Buffer, ...]) -> None:
        """Make ``buffers`` the live allocations, and report them to the checks."""
        self._buffers, log = buffers, self.event_log
        if log.operations is not None:
            log.operations.append(AllocationChange(log.access_count, None, buffers))
