"""The memory-mapped registers of a tile: the one source for decoders, drivers and documents."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Literal


class Fault(IntEnum):
    """Why an access, a kernel or a transfer failed."""

    NONE = 0
    MISALIGNED = 1
    UNMAPPED = 2
    BUSY = 3
    ILLEGAL_BUNDLE = 4
    BAD_LOCK = 5
    BAD_BARRIER = 6


class DtaStart(IntFlag):
    """The bits of ``DTA_START``. With none set, the transfer is a get of 16-byte packets."""

    PUT = 1
    HALF_PACKETS = 2


class DtaStatus(IntFlag):
    """The fields of ``DTA_STATUS``. ``FAULT`` holds a :class:`Fault` until the next start."""

    BUSY = 0x01
    FULL = 0x02
    FAULT = 0x70


DTA_FAULT_SHIFT = 4


@dataclass(frozen=True)
class Register:
    """A memory-mapped register, or an array of ``words`` consecutive ones."""

    name: str
    address: int
    access: Literal["r", "w", "rw"]
    doc: str
    words: int = 1


REGISTERS: list[Register] = []


def _define_register(
    name: str, address: int, access: Literal["r", "w", "rw"], doc: str, words: int = 1
) -> int:
    """Append a register to ``REGISTERS`` and return its address."""
    REGISTERS.append(Register(name, address, access, doc, words))
    return address


PAGE_SHIFT = 8
"""Registers with the same ``address >> PAGE_SHIFT`` belong to one block."""

DTA_SRC_ADDR = _define_register("DTA_SRC_ADDR", 0x1000, "rw", "First address in the local SPM")
DTA_SRC_STRIDE = _define_register(
    "DTA_SRC_STRIDE", 0x1004, "rw", "Signed bytes between local block starts; 0 for adjacent"
)
DTA_DST_ADDR = _define_register("DTA_DST_ADDR", 0x1008, "rw", "First address in L2 or any SPM")
DTA_DST_STRIDE = _define_register(
    "DTA_DST_STRIDE", 0x100C, "rw", "Signed bytes between remote block starts; 0 for adjacent"
)
DTA_PACKET_CNT = _define_register("DTA_PACKET_CNT", 0x1010, "rw", "Packets in a block")
DTA_BLOCK_CNT = _define_register("DTA_BLOCK_CNT", 0x1014, "rw", "Blocks in the transfer")
DTA_START = _define_register(
    "DTA_START", 0x1018, "w", "Start a transfer with a copy of the six registers above"
)
DTA_STATUS = _define_register("DTA_STATUS", 0x101C, "r", "Busy, queue full and the latest fault")

CYCLE = _define_register("CYCLE", 0x1100, "r", "The low 32 bits of the cycle number")

BARRIER = _define_register(
    "BARRIER", 0x1200, "w", "Flush, wait until this many cores have written, drop cached lines"
)
LOCK_ACQUIRE = _define_register(
    "LOCK_ACQUIRE", 0x1204, "w", "Flush, wait for this lock, drop cached lines"
)
LOCK_RELEASE = _define_register("LOCK_RELEASE", 0x1208, "w", "Flush, then release this lock")
CACHE_FLUSH = _define_register(
    "CACHE_FLUSH", 0x120C, "w", "Write dirty lines to L2, drop cached lines"
)

KERNEL_RUN = _define_register(
    "KERNEL_RUN", 0x1300, "w", "Run from this bundle; the access completes when the kernel halts"
)
INT_REGISTERS = _define_register("INT_REGISTERS", 0x1400, "rw", "The integer registers", words=32)
FP_REGISTERS = _define_register("FP_REGISTERS", 0x1500, "rw", "The FP32 registers", words=64)

IMEM = _define_register(
    "IMEM", 0x10_0000, "w", "Instruction memory, 4 words per bundle", words=4 * 16384
)
