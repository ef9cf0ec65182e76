"""The host's allocator of global memory, and its backdoor access to any chip address."""

import math
import sys
from bisect import insort
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from godsont.errors import UsageError
from godsont.hdl import address_map
from godsont.hdl.address_map import GLOBAL_BASE, SPM_BASE, SPM_OFFSET_BITS, UNCACHED_BASE
from godsont.hdl.config import L2_BLOCK_BYTES, ChipConfig
from godsont.integers import align_up, ceil_div, validate_int_range
from godsont.sim.runtime.global_memory import MemoryHierarchy, RamFinder
from godsont.sw.driver.buffers import Buffer, find_buffer

WIDE_TYPES = {"float64": "float32", "complex128": "complex64", "int64": "int32", "uint64": "int32"}
"""The types that no kernel can load or store, and the type to convert each to."""


class HostMemory:
    """Allocate, load and read back memory by chip address, on any simulator's RAMs.

    The RAMs must start as zeros. Where they are images, copy them in after the chip's reset.
    """

    def __init__(self, config: ChipConfig, find_ram: RamFinder) -> None:
        self.config = config
        self._find_ram = find_ram
        self._hierarchy = MemoryHierarchy(config, find_ram)
        # Buffers that start in L2 grow up from the bottom of memory, the others down from its top.
        self._free = range(config.memory_bytes)
        self.buffers: list[Buffer] = []
        """The allocations in global memory, by ascending address in the cached window."""

    def alloc(self, nbytes: int, align: int = L2_BLOCK_BYTES, *, in_dram: bool = False) -> int:
        """Reserve global memory and return its address.

        Args:
            nbytes: The buffer's size.
            align: The address is a multiple of this.
            in_dram: Start each run with the buffer in DRAM only. Otherwise it starts in L2 if it
                fits there beside the earlier buffers.

        Raises:
            UsageError: Fewer than ``nbytes`` are free.
        """
        nbytes = validate_int_range("nbytes", nbytes, 0)
        align = validate_int_range("align", align, 1, self.config.memory_bytes)
        low, high = self._free.start, self._free.stop
        start = align_up(low, align)
        if not in_dram and start + nbytes <= min(self.config.l2_bytes, high):
            self._free = range(start + nbytes, high)
        else:
            start = high - max(nbytes, 1)
            start -= start % math.lcm(align, L2_BLOCK_BYTES)
            if start < low:
                raise UsageError(
                    f"cannot allocate {nbytes:,} bytes: that is {low - start:,} more than is left "
                    f"of the chip's {self.config.memory_bytes:,}; raise dram_bytes"
                )
            self._free = range(low, start)
        address = GLOBAL_BASE + start
        if nbytes:
            caller = sys._getframe(1)
            if caller.f_code is HostMemory.alloc_uncached.__code__:
                caller = sys._getframe(2)
            insort(self.buffers, Buffer(address, address + nbytes, (caller.f_code, caller.f_lasti)))
        return address

    def alloc_uncached(self, nbytes: int, align: int = L2_BLOCK_BYTES) -> int:
        """Reserve DRAM as ``alloc`` does, and return its address in the uncached window."""
        return self.alloc(nbytes, align, in_dram=True) - GLOBAL_BASE + UNCACHED_BASE

    def prepare_run(self) -> None:
        """Restore the L2 residency that every run starts with. Call this after a reset."""
        self._hierarchy.reset_l2(min(self.config.l2_blocks, self._free.stop // L2_BLOCK_BYTES))

    def spm_base(self, core: int) -> int:
        """Return the base address of the scratchpad of ``core``."""
        core = validate_int_range("core", core, 0, self.config.cores - 1)
        return address_map.get_spm_base(self.config, core)

    def write(self, address: int, array: ArrayLike) -> None:
        """Store the bytes of ``array``, in C order, at ``address`` in global memory or an SPM.

        Raises:
            UsageError: ``array`` is not a NumPy array, or overruns its buffer or its memory.
        """
        values = np.asarray(array)
        # NumPy's default types would be read back by a kernel as pairs of meaningless words.
        if not isinstance(array, np.ndarray | np.generic) or values.dtype.hasobject:
            raise UsageError(
                "write takes a NumPy array of a fixed type, such as np.array(values, np.float32)"
            )
        data = np.frombuffer(values.astype(values.dtype.newbyteorder("<")).tobytes(), np.uint8)
        address = self._validate_range(address, data.size)
        if address < GLOBAL_BASE:
            self._get_spm_view(address)[: data.size] = data
            return
        self._check_buffer_bounds(address, values)
        if data.size:
            indices, offset = _find_blocks(address, data.size)
            blocks = np.empty((len(indices), L2_BLOCK_BYTES // 4), np.uint32)
            blocks[[0, -1]] = self._hierarchy.read(indices[[0, -1]])
            blocks.view(np.uint8).reshape(-1)[offset : offset + data.size] = data
            self._hierarchy.write(indices, blocks)

    def read(self, address: int, dtype: DTypeLike, count: int | tuple[int, ...]) -> NDArray[Any]:
        """Return a copy of the values at ``address`` in global memory or an SPM.

        Args:
            address: The address of the first value.
            dtype: The NumPy type of the values.
            count: The number of values, or the shape of the result.

        Raises:
            UsageError: ``dtype`` has no fixed size, or the range is not within one memory, or
                64-bit values overrun their buffer.
        """
        shape = count if isinstance(count, tuple | list) else (count,)
        dtype = _validate_dtype(dtype)
        size = dtype.itemsize
        for length in shape:
            size *= validate_int_range("count", length, 0)
        address = self._validate_range(address, size)
        if address < GLOBAL_BASE:
            data = self._get_spm_view(address)[:size]
        else:
            indices, offset = _find_blocks(address, size)
            data = self._hierarchy.read(indices).view(np.uint8).reshape(-1)[offset : offset + size]
        values = data.view(dtype.newbyteorder("<")).astype(dtype).reshape(shape)
        if address >= GLOBAL_BASE and dtype.name in WIDE_TYPES:
            self._check_buffer_bounds(address, values)
        return values

    def load_code(self, core: int, bundle: int, words: NDArray[np.uint32]) -> None:
        """Write ``words`` to the instruction memory of ``core``, from the index ``bundle``."""
        rows = self._find_ram(f"core{core}", "imem", "imem").view("<u4").reshape(-1, 4)
        rows[bundle : bundle + len(words)] = words

    def _validate_range(self, address: int, size: int) -> int:
        """Return ``address`` as an integer, if ``size`` bytes from it lie within one memory."""
        address = validate_int_range("address", address, 0, (1 << 32) - 1)
        memory = address_map.find_memory_range(self.config, address)
        if not memory:
            raise UsageError(f"address {address:#x} is unmapped; get one from alloc or spm_base")
        if address + size > memory.stop:
            raise UsageError(
                f"{size:,} bytes at {address:#x} run {address + size - memory.stop:,} bytes "
                "past the end of that memory"
            )
        return address

    def _check_buffer_bounds(self, address: int, values: NDArray[Any]) -> None:
        """Raise ``UsageError`` if ``values`` overrun the buffer that contains ``address``."""
        cached_address = GLOBAL_BASE + address % (UNCACHED_BASE - GLOBAL_BASE)
        buffer = find_buffer(self.buffers, cached_address)
        if buffer and values.size and (excess := cached_address + values.nbytes - buffer.stop) > 0:
            raise UsageError(
                f"{values.size:,} {values.dtype} values at {address:#x} run {excess:,} bytes past "
                f"the end of their {buffer.stop - buffer.start:,}-byte buffer; allocate more, or "
                "use a narrower type such as np.float32"
            )

    def _get_spm_view(self, address: int) -> NDArray[np.uint8]:
        """Return a writable view of a scratchpad from ``address`` to its end."""
        node, offset = divmod(address - SPM_BASE, 1 << SPM_OFFSET_BITS)
        core = address_map.get_core_index(self.config, node)
        return self._find_ram(f"core{core}", "spm.ram", "spm")[offset:]


def _validate_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return ``dtype`` as a NumPy type of fixed size, or raise ``UsageError``."""
    with suppress(TypeError):
        if (resolved := np.dtype(dtype)).itemsize and not resolved.hasobject:
            return resolved
    raise UsageError(f"dtype is {dtype!r}; call read(address, dtype, count) with a NumPy type")


def _find_blocks(address: int, size: int) -> tuple[NDArray[np.int64], int]:
    """Return the indices of the blocks that cover a byte range, and its offset in the first."""
    offset = address % L2_BLOCK_BYTES
    return address_map.get_global_block(address) + np.arange(
        ceil_div(offset + size, L2_BLOCK_BYTES)
    ), offset
