"""Register allocation for scheduled code.

A register is live from a result's writeback to that result's last read, so an instruction may name
as its destination a register whose old value is still being read.
"""

from collections import defaultdict
from collections.abc import Sequence

from godsont.sw.lang.layout import BasicBlock
from godsont.sw.lang.machine import Register, RegisterFile


def compute_live_ranges(
    blocks: Sequence[BasicBlock], results: Sequence[Register]
) -> dict[Register, int]:
    """Return each register's live range as a mask: bit 0 for the entry, then a bit per bundle."""
    live_in: dict[BasicBlock, set[Register]] = {block: set() for block in blocks}
    uses_and_defs = {block: _find_uses_and_defs(block) for block in blocks}

    def get_live_out(index: int) -> set[Register]:
        """Return the registers that are live after the block at ``index``."""
        block = blocks[index]
        live = set(live_in[block.target]) if block.target else set()
        if block.falls_through:
            live |= live_in[blocks[index + 1]]
        return live if block.target or block.falls_through else set(results)

    changed = True
    while changed:
        changed = False
        for index, block in reversed(list(enumerate(blocks))):
            uses, defs = uses_and_defs[block]
            live = uses | (get_live_out(index) - defs)
            changed |= live != live_in[block]
            live_in[block] = live

    ranges: dict[Register, int] = defaultdict(int, dict.fromkeys(live_in[blocks[0]], 1))
    start = 1
    for index, block in enumerate(blocks):
        end = start + len(block.cycles)
        range_ends = dict.fromkeys(get_live_out(index), end)
        for bit, cycle in reversed(list(enumerate(block.cycles, start))):
            for register in cycle.writebacks:
                ranges[register] |= (1 << range_ends.pop(register, bit + 1)) - (1 << bit)
            for _, instruction in cycle.issued:
                for register in instruction.operands:
                    range_ends.setdefault(register, bit)
        for register, bit in range_ends.items():
            ranges[register] |= (1 << bit) - (1 << start)
        start = end
    return ranges


def _find_uses_and_defs(block: BasicBlock) -> tuple[set[Register], set[Register]]:
    """Return the registers that ``block`` reads before writing them, and those that it writes."""
    uses: set[Register] = set()
    defs: set[Register] = set()
    for cycle in block.cycles:
        for _, instruction in cycle.issued:
            uses.update(register for register in instruction.operands if register not in defs)
        defs.update(cycle.writebacks)
    return uses, defs


def allocate_registers(live_ranges: dict[Register, int]) -> dict[Register, int]:
    """Return a physical register number for each virtual register; it may exceed the file."""
    files: dict[RegisterFile, list[Register]] = defaultdict(list)
    for register in sorted(live_ranges, key=lambda register: register.serial):
        files[register.file].append(register)

    # Contiguous ranges pack optimally in order of their start; ranges that wrap in loops may not.
    orders = (
        lambda register: live_ranges[register] & -live_ranges[register],
        lambda register: -live_ranges[register].bit_count(),
        lambda register: -live_ranges[register],
    )
    numbers: dict[Register, int] = {}
    for file, registers in files.items():
        attempts = []
        for order in orders:
            attempts.append(_assign_first_fit(sorted(registers, key=order), live_ranges))
            if max(attempts[-1].values()) < file.size:
                break
        numbers |= min(attempts, key=lambda attempt: max(attempt.values()))
    return numbers


def _assign_first_fit(
    registers: Sequence[Register], live_ranges: dict[Register, int]
) -> dict[Register, int]:
    """Give each of ``registers`` in turn the lowest number that is free over its live range."""
    occupied: list[int] = []
    numbers = {}
    for register in registers:
        mask = live_ranges[register]
        number = next((n for n, used in enumerate(occupied) if not used & mask), len(occupied))
        if number == len(occupied):
            occupied.append(0)
        occupied[number] |= mask
        numbers[register] = number
    return numbers
