"""``Core``: the driver API through which a program controls one core."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from inspect import isawaitable
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.errors import ChipFaultError, KernelError, UsageError
from godsont.hdl import registers
from godsont.hdl.address_map import PACKET_BYTES, SPM_BASE
from godsont.hdl.config import ChipConfig
from godsont.hdl.registers import DTA_FAULT_SHIFT, DtaStart, DtaStatus, Fault
from godsont.integers import validate_int_range
from godsont.sw.driver.await_checker import AwaitChecker, require_await
from godsont.sw.driver.bus import Bus
from godsont.sw.driver.context import CoreContext
from godsont.sw.driver.event_log import Region
from godsont.sw.driver.operations import BusRead, BusWrite, KernelCall, TransferStart
from godsont.sw.driver.transfer import Transfer
from godsont.sw.lang import CompiledKernel, Kernel
from godsont.sw.lang.ir import to_signed

Program = Callable[["Core"], Awaitable[Any]]
CodeLoader = Callable[[int, NDArray[np.uint32]], None]
"""Writes bundles to instruction memory from a given bundle index, outside simulated time."""

_WORD_MASK = (1 << 32) - 1
_BUSY, _FULL = int(DtaStatus.BUSY), int(DtaStatus.FULL)
_PUT, _HALF_PACKETS = int(DtaStart.PUT), int(DtaStart.HALF_PACKETS)
_BLOCKING_REGISTERS = (registers.BARRIER, registers.LOCK_ACQUIRE)
"""Writes that wait for other cores. Python must not run ahead of them."""
_DTA_ARGUMENTS = (
    *(registers.DTA_SRC_ADDR, registers.DTA_SRC_STRIDE),
    *(registers.DTA_DST_ADDR, registers.DTA_DST_STRIDE),
    *(registers.DTA_PACKET_CNT, registers.DTA_BLOCK_CNT),
)


class Core(CoreContext, AwaitChecker):
    """The driver of one core. Each ``async`` method makes one or more bus accesses.

    Every such method raises ``UsageError`` for an invalid argument, or if the previous call was
    not awaited. A fault in the chip stops the run with ``ChipFaultError``.
    """

    def __init__(
        self, config: ChipConfig, id: int, cores: int, bus: Bus, load_code: CodeLoader
    ) -> None:
        super().__init__(config, id, cores)
        self._bus, self._load_code = bus, load_code
        self._dta_arguments = dict.fromkeys(_DTA_ARGUMENTS, 0)
        self._transfers_started = 0  # Since the DTA was last seen idle.
        self._has_unvalidated_transfer = False
        self._cache_may_be_dirty = False
        self._entry_points: dict[CompiledKernel, int] = {}
        self._next_free_bundle = 0
        self._program_code: CodeType | None = None

    @require_await
    async def read(self, address: int) -> int:
        """Return the 32-bit word at ``address``, a register or any memory, as unsigned."""
        address = validate_int_range("address", address, 0, _WORD_MASK)
        if address >= SPM_BASE:
            self.event_log.python_word_count += 1
        return await self._read(address)

    @require_await
    async def write(self, address: int, value: int) -> None:
        """Write the 32-bit ``value``, signed or unsigned, to ``address``: a register or memory."""
        address = validate_int_range("address", address, 0, _WORD_MASK)
        value = validate_int_range("value", value, -(1 << 31), _WORD_MASK) & _WORD_MASK
        if address in self._dta_arguments:
            self._dta_arguments[address] = value
        elif address == registers.DTA_START:
            self._transfers_started += 1
            self._has_unvalidated_transfer = True
            self._log_raw_start(DtaStart(value & (DtaStart.PUT | DtaStart.HALF_PACKETS)))
        elif address == registers.KERNEL_RUN:
            self._cache_may_be_dirty = True
            self._report(KernelCall, None, value, ())
        else:
            self._report(BusWrite, address, value)
        if address >= SPM_BASE:
            self.event_log.python_word_count += 1
        await self._write((address, value))
        if address in _BLOCKING_REGISTERS:
            await self._bus.drain()

    @require_await
    async def poll(self, address: int, mask: int, value: int) -> None:
        """Read the word at ``address`` until ``word & mask == value``."""
        address = validate_int_range("address", address, 0, _WORD_MASK)
        mask = validate_int_range("mask", mask, -(1 << 31), _WORD_MASK) & _WORD_MASK
        value = validate_int_range("value", value, -(1 << 31), _WORD_MASK) & _WORD_MASK
        await self._poll(address, mask, value)
        await self._bus.drain()

    @require_await
    async def cycle(self) -> int:
        """Return the low 32 bits of the cycle number."""
        return await self._read(registers.CYCLE)

    @require_await
    async def dta_get(
        self,
        src_addr: int,
        src_stride: int,
        dst_addr: int,
        dst_stride: int,
        packet_cnt: int,
        block_cnt: int,
        packet_bytes: int = PACKET_BYTES,
    ) -> None:
        """Start a copy from the remote side, ``dst``, into this core's scratchpad, ``src``.

        Args:
            src_addr: The address of the first block in this core's scratchpad.
            src_stride: The signed bytes between local block starts; 0 for adjacent blocks.
            dst_addr: The address of the first block in global memory or any scratchpad.
            dst_stride: The signed bytes between remote block starts; 0 for adjacent blocks.
            packet_cnt: The number of packets per block.
            block_cnt: The number of blocks.
            packet_bytes: 8 or 16. Addresses and strides must be multiples of it.

        Raises:
            UsageError: An argument is misaligned, or a block lies outside its memory.
            ChipFaultError: The DTA's queue is full.
        """
        arguments = src_addr, src_stride, dst_addr, dst_stride, packet_cnt, block_cnt
        await self._start_transfer(Transfer(*arguments, packet_bytes, put=False))

    @require_await
    async def dta_put(
        self,
        src_addr: int,
        src_stride: int,
        dst_addr: int,
        dst_stride: int,
        packet_cnt: int,
        block_cnt: int,
        packet_bytes: int = PACKET_BYTES,
    ) -> None:
        """Start a copy from this core's scratchpad, ``src``, to the remote side, ``dst``.

        The arguments and errors are those of :meth:`dta_get`.
        """
        arguments = src_addr, src_stride, dst_addr, dst_stride, packet_cnt, block_cnt
        await self._start_transfer(Transfer(*arguments, packet_bytes, put=True))

    @require_await
    async def copy(
        self,
        *,
        dst: int,
        src: int,
        nbytes: int,
        blocks: int = 1,
        dst_stride: int = 0,
        src_stride: int = 0,
        wait: bool = True,
    ) -> None:
        """Copy ``blocks`` blocks of ``nbytes`` from ``src`` to ``dst``, after earlier transfers.

        Args:
            dst: The address of the first destination block.
            src: The address of the first source block.
            nbytes: The size of each block.
            blocks: The number of blocks.
            dst_stride: The signed bytes between destination block starts; 0 for adjacent blocks.
            src_stride: The same for the source.
            wait: Return when the transfer has completed. If false, return once it has started.

        Raises:
            UsageError: Neither side is this core's scratchpad, a block lies outside its memory, or
                an address, size or stride is not a multiple of 8.
        """
        nbytes, blocks = (
            validate_int_range("nbytes", nbytes, 0),
            validate_int_range("blocks", blocks, 0),
        )
        sizes = {"dst": dst, "src": src, "nbytes": nbytes}
        sizes |= {"dst_stride": dst_stride, "src_stride": src_stride}
        packet = PACKET_BYTES
        for name, size in sizes.items():
            if validate_int_range(name, size, -(1 << 31), _WORD_MASK) % (PACKET_BYTES // 2):
                raise UsageError(f"{name} is {size} ({size:#x}); it must be a multiple of 8")
            if size % PACKET_BYTES:
                packet = PACKET_BYTES // 2
        local_spm = range(self.spm_base, self.spm_base + self.config.spm_bytes)
        put = int(dst) not in local_spm
        if put and int(src) not in local_spm and nbytes and blocks:
            raise UsageError(
                f"neither dst ({dst:#x}) nor src ({src:#x}) is in this core's "
                f"{len(local_spm)}-byte scratchpad at {local_spm.start:#x}; "
                "one side of a copy must be"
            )
        sides = (src, src_stride, dst, dst_stride) if put else (dst, dst_stride, src, src_stride)
        if self._transfers_started >= self.config.dta_queue_depth:
            await self._poll(registers.DTA_STATUS, _FULL, 0)
            self._transfers_started = self.config.dta_queue_depth - 1
        await self._start_transfer(Transfer(*sides, nbytes // packet, blocks, packet, put))
        if wait:
            await self._wait_for_dta()

    @require_await
    async def dta_status(self) -> DtaStatus:
        """Return the DTA's status, which is false when the DTA is idle and has no fault."""
        return await self._read_dta_status()

    @require_await
    async def dta_wait(self) -> None:
        """Poll until every transfer that this core started has completed.

        Raises:
            ChipFaultError: A transfer that was started by register writes ended with a fault.
        """
        await self._wait_for_dta()

    @require_await
    async def barrier(self, cores: int | None = None) -> None:
        """Flush the D-cache and wait at the barrier. This does not wait for the DTA.

        Args:
            cores: The number of participants; by default all cores of the run.
        """
        count = self.cores if cores is None else validate_int_range("cores", cores, 1, self.cores)
        await self._synchronize(registers.BARRIER, count)

    @asynccontextmanager
    async def lock(self, number: int = 0) -> AsyncIterator[None]:
        """Return a context manager that holds a lock: ``async with core.lock(0): ...``.

        Args:
            number: The lock's index, below ``config.locks``.
        """
        number = validate_int_range("the lock number", number, 0, self.config.locks - 1)
        await self._synchronize(registers.LOCK_ACQUIRE, number)
        try:
            yield
        except Exception:  # Not `finally`: a run that is being torn down makes no more accesses.
            await self._synchronize(registers.LOCK_RELEASE, number)
            raise
        await self._synchronize(registers.LOCK_RELEASE, number)

    @require_await
    async def flush(self) -> None:
        """Write the D-cache's dirty lines back to L2, and invalidate every line."""
        await self._synchronize(registers.CACHE_FLUSH, 0)

    @require_await
    async def call(self, kernel: Kernel, *args: Any) -> Any:
        """Run ``kernel`` on this core until it halts.

        Args:
            kernel: A function decorated with ``@kernel``. Its first call compiles and loads it.
            *args: One value per parameter; an address for each array.

        Returns:
            The kernel's result: None, a number or a tuple of numbers.

        Raises:
            KernelError: The kernel cannot be compiled, does not fit in instruction memory, or
                does not match ``args``.
        """
        if not isinstance(kernel, Kernel):
            raise KernelError(f"{kernel!r} is not a kernel; decorate it with @godsont.kernel")
        compiled = kernel.compile(self.config)  # A changed captured value changes the code.
        entry = self._entry_points.get(compiled)
        if entry is None:
            entry = self._link(compiled)
        writes = compiled.encode_argument_writes(args)
        self.event_log.calls.append((self.event_log.access_count + len(writes), kernel.name))
        self._report(KernelCall, compiled, entry, args, offset=len(writes))
        self._cache_may_be_dirty = True
        await self._write(*writes, (registers.KERNEL_RUN, entry))
        if compiled.probes:  # A failed assertion must stop the program here.
            await self._bus.drain()
        if not compiled.result_addresses:
            return None
        self.event_log.python_word_count += len(compiled.result_addresses)
        words = [await self._read(address) for address in compiled.result_addresses]
        return compiled.decode_results(words)

    def region(self, name: str) -> Region:
        """Return a context manager that labels its block ``name`` in reports, at no cycle cost."""
        return Region(self.event_log, str(name))

    def log(self, *values: object) -> None:
        """Log ``values``, joined by spaces, with the current cycle. This costs no cycles."""
        self.event_log.logs.append((self.event_log.access_count, " ".join(map(str, values))))

    async def execute(self, program: Program) -> Any:
        """Run ``program``, wait for its transfers, flush its stores, and return its result."""
        try:
            coroutine = program(self)
            if not isawaitable(coroutine):
                raise UsageError("a program must be an `async def program(core)`")
            self._program_code = getattr(coroutine, "cr_code", None)
            result = await coroutine
        except Exception:
            self._check_awaited()  # A missing await is the more likely cause.
            raise
        self._check_awaited()
        if self._transfers_started:
            await self._wait_for_dta()
        if self._cache_may_be_dirty:
            await self._synchronize(registers.CACHE_FLUSH, 0)
        return result

    def _report(self, kind: Callable[..., Any], *fields: Any, offset: int = 0) -> Any:
        """Queue and return an operation for the checks, or return None if they are off.

        The operation is of type ``kind``, and its access comes after ``offset`` more accesses.
        """
        log = self.event_log
        if log.operations is None:
            return None
        operation = kind(log.access_count + offset, self._call_site, *fields)
        log.operations.append(operation)
        return operation

    async def _read(self, address: int) -> int:
        """Return the word at ``address``."""
        operation = self._report(BusRead, address, _WORD_MASK, None, False)
        self.event_log.access_count += 1
        word = await self._bus.read(address)
        if operation:
            operation.value, site = word, operation.site
            operation.is_in_entry_function = site is not None and site[0] is self._program_code
        return word

    def _write(self, *writes: tuple[int, int]) -> Awaitable[None]:
        """Post each (address, value) pair of ``writes``."""
        self.event_log.access_count += len(writes)
        return self._bus.write_many(writes)

    def _poll(self, address: int, mask: int, value: int) -> Awaitable[None]:
        """Post a poll of ``address`` until ``word & mask == value``."""
        self._report(BusRead, address, mask, value, True)
        self.event_log.access_count += 1
        return self._bus.poll(address, mask, value)

    async def _synchronize(self, register: int, value: int) -> None:
        """Write ``value`` to a synchronization ``register``, which also flushes the D-cache."""
        self._cache_may_be_dirty = False
        self._report(BusWrite, register, value)
        await self._write((register, value))
        if register in _BLOCKING_REGISTERS:
            await self._bus.drain()

    async def _read_dta_status(self) -> DtaStatus:
        """Return the DTA's status register."""
        status = DtaStatus(await self._read(registers.DTA_STATUS))
        if not status & DtaStatus.BUSY:
            self._transfers_started = 0
        return status

    async def _wait_for_dta(self) -> None:
        """Poll until the DTA is idle, and raise the fault of any unvalidated transfer."""
        await self._poll(registers.DTA_STATUS, _BUSY, 0)
        self._transfers_started = 0
        if self._has_unvalidated_transfer:
            self._has_unvalidated_transfer = False
            if fault := Fault((await self._read_dta_status() & DtaStatus.FAULT) >> DTA_FAULT_SHIFT):
                raise ChipFaultError(f"the DTA reports the fault {fault.name}")

    async def _start_transfer(self, transfer: Transfer) -> None:
        """Validate ``transfer``, write the DTA registers that changed, and start it."""
        transfer = transfer.validate(self.config, self.spm_base)
        may_be_full = self._transfers_started >= self.config.dta_queue_depth
        if may_be_full and await self._read_dta_status() & DtaStatus.FULL:
            raise ChipFaultError("the DTA is still busy; `await core.dta_wait()` before this start")
        writes = [
            (address, value & _WORD_MASK)
            for (address, current), value in zip(
                self._dta_arguments.items(), transfer, strict=False
            )
            if current != value & _WORD_MASK
        ]
        self._dta_arguments.update(writes)
        self.event_log.transfers.append((self.event_log.access_count + len(writes), transfer))
        self._report(TransferStart, transfer, offset=len(writes))
        self._transfers_started += 1
        flags = _PUT if transfer.put else 0
        if transfer.packet_bytes != PACKET_BYTES:
            flags |= _HALF_PACKETS
        await self._write(*writes, (registers.DTA_START, flags))

    def _log_raw_start(self, flags: DtaStart) -> None:
        """Log the transfer that a direct write of ``flags`` to ``DTA_START`` starts."""
        packet = PACKET_BYTES // 2 if flags & DtaStart.HALF_PACKETS else PACKET_BYTES
        src, src_stride, dst, dst_stride, packets, blocks = self._dta_arguments.values()
        if (src | src_stride | dst | dst_stride) % packet == 0:  # Otherwise the DTA drops it.
            sides = src, to_signed(src_stride), dst, to_signed(dst_stride)
            transfer = Transfer(*sides, packets, blocks, packet, DtaStart.PUT in flags)
            self.event_log.transfers.append((self.event_log.access_count, transfer))
            with suppress(UsageError):  # The DTA reports the fault of an invalid transfer.
                self._report(TransferStart, transfer.validate(self.config, self.spm_base))

    def _link(self, compiled: CompiledKernel) -> int:
        """Load ``compiled`` into instruction memory, and return the index of its first bundle."""
        entry = self._next_free_bundle
        end = entry + len(compiled.words)
        if end > self.config.imem_bundles:
            raise KernelError(
                f"with {compiled.kernel.name}, this core's kernels take {end} bundles: "
                f"{end - self.config.imem_bundles} more than instruction memory holds; "
                "use fewer or smaller kernels, or raise imem_bundles"
            )
        self.event_log.kernels.append(compiled)
        self._load_code(entry, compiled.words)
        self._entry_points[compiled], self._next_free_bundle = entry, end
        return entry
