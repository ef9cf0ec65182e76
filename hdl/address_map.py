"""The 32-bit address map, and the positions of cores and L2 banks on the mesh.

A *node* is a mesh position packed as ``y << 4 | x``. Core ``i`` is the i-th tile in row order.
"""

from functools import cache
from typing import Any

from amaranth.utils import ceil_log2, exact_log2

from godsont.hdl.config import L2_BLOCK_BYTES, ChipConfig
from godsont.hdl.dram_mapping import fold

COORDINATE_BITS = 4
NODE_BITS = 2 * COORDINATE_BITS
SPM_OFFSET_BITS = 20
REGION_SHIFT = SPM_OFFSET_BITS + NODE_BITS

SPM_BASE = 0x1000_0000
"""The scratchpad of node ``n`` starts at ``SPM_BASE + (n << SPM_OFFSET_BITS)``."""
GLOBAL_BASE = 0x4000_0000
"""Global memory, interleaved over the L2 banks. ``address >> REGION_SHIFT`` names a region."""
UNCACHED_BASE = 0x5000_0000
"""The same memory again, through a window in which every access goes to DRAM."""

WORD_BYTES = 4
PACKET_BYTES = 16


def pack_node(x: int, y: int) -> int:
    """Return the node at mesh position (``x``, ``y``)."""
    return y << COORDINATE_BITS | x


def unpack_node(node: int) -> tuple[int, int]:
    """Return the mesh position (x, y) of ``node``."""
    y, x = divmod(node, 1 << COORDINATE_BITS)
    return x, y


def get_core_node(config: ChipConfig, core: int) -> int:
    """Return the node of the core with index ``core``."""
    y, x = divmod(core, config.mesh_width)
    return pack_node(x, y)


def get_core_index(config: ChipConfig, node: int) -> int:
    """Return the index of the core at ``node``."""
    x, y = unpack_node(node)
    return y * config.mesh_width + x


def get_spm_base(config: ChipConfig, core: int) -> int:
    """Return the first address of the scratchpad of ``core``."""
    return SPM_BASE + (get_core_node(config, core) << SPM_OFFSET_BITS)


def find_memory_range(config: ChipConfig, address: int) -> range:
    """Return the address range of the memory that contains ``address``; empty if unmapped."""
    start, size = UNCACHED_BASE if address >= UNCACHED_BASE else GLOBAL_BASE, config.memory_bytes
    if address >> REGION_SHIFT == SPM_BASE >> REGION_SHIFT:
        x, y = unpack_node((address - SPM_BASE) >> SPM_OFFSET_BITS)
        start = address >> SPM_OFFSET_BITS << SPM_OFFSET_BITS
        size = config.spm_bytes if x < config.mesh_width and y < config.mesh_height else 0
    return range(start, start + size) if start <= address < start + size else range(0)


def get_global_block(address: Any) -> Any:
    """Return the number of the 64-byte block that contains ``address``, in either window."""
    return (address & (1 << REGION_SHIFT) - 1) >> exact_log2(L2_BLOCK_BYTES)


def locate_block(block: Any, banks: int, hashed: bool) -> tuple[Any, Any]:
    """Return the bank of the 64-byte block ``block``, and its index within that bank.

    ``block`` is an integer, a NumPy array or an Amaranth value: hardware and software share this.
    """
    index = divide(block, banks)[0]
    if hashed:
        block = block + _hash_index(index, ceil_log2(banks))
    return divide(block, banks)[1], index


def divide(value: Any, divisor: int) -> tuple[Any, Any]:
    """Return the quotient and remainder, by shift and mask if ``divisor`` is a power of two."""
    bits = ceil_log2(divisor)
    if divisor == 1 << bits:
        return value >> bits, value & divisor - 1
    return value // divisor, value % divisor


def _hash_index(index: Any, bits: int) -> Any:
    """Return ``index`` XORed with itself shifted right by ``bits`` and by twice ``bits``."""
    return index ^ index >> bits ^ index >> 2 * bits


def locate_in_l2(config: ChipConfig, block: Any) -> tuple[Any, Any]:
    """Return the L2 bank of ``block``, and its index within that bank.

    ``config.bank_hash`` applies to the blocks that can be preloaded in L2. The others are always
    hashed, or a power-of-two stride would have only one bank's capacity.
    """
    _, index = locate_block(block, config.l2_banks, hashed=False)
    return divide(block + _compute_bank_rotation(config, index), config.l2_banks)[1], index


def get_block_from_bank(config: ChipConfig, bank: Any, index: Any) -> Any:
    """Return the block number for ``index`` in ``bank``: the inverse of ``locate_in_l2``."""
    banks = config.l2_banks
    rotation = divide(_compute_bank_rotation(config, index), banks)[1]
    return index * banks + divide(bank + banks - rotation, banks)[1]


def _compute_bank_rotation(config: ChipConfig, index: Any) -> Any:
    """Return the hash that is added to the bank number of the blocks at ``index``."""
    bits = ceil_log2(config.l2_banks)
    beyond_capacity = index >= config.l2_sets * config.l2_ways
    # Multiplying by a condition is the one selection that works on all three operand types.
    rotation = fold(index, bits) * beyond_capacity
    if config.bank_hash:
        return rotation + _hash_index(index, bits) * (beyond_capacity ^ True)
    return rotation


def get_bank_index(config: ChipConfig, address: int) -> int:
    """Return the index of the L2 bank that serves ``address``."""
    return int(locate_in_l2(config, get_global_block(address))[0])


def get_bank_nodes(config: ChipConfig) -> tuple[int, ...]:
    """Return the node of each L2 bank, in order of bank index."""
    on_rim = config.bank_placement == "rim"
    return _distribute_banks(config.mesh_width, config.mesh_height, config.l2_banks, on_rim)


@cache
def _distribute_banks(width: int, height: int, banks: int, on_rim: bool) -> tuple[int, ...]:
    """Return the sorted nodes of ``banks`` evenly spaced routers; on the edge if ``on_rim``."""
    positions = [(x, y) for y in range(height) for x in range(width)]
    if on_rim:
        per_side, remainder = divmod(banks, 4)
        if not remainder and 2 <= per_side <= min(width, height) - 2:
            xs, ys = (_distribute_along_side(length, per_side) for length in (width, height))
            positions = [(x, y) for y in (0, height - 1) for x in xs]
            positions += [(x, y) for x in (0, width - 1) for y in ys]
        else:
            positions = [
                (x, y) for x, y in positions if x in (0, width - 1) or y in (0, height - 1)
            ]
    elif banks < len(positions):
        # Every n-th tile in row order would stack the banks in a few columns.
        positions = [((x + 3 * y) % width, y) for x, y in positions]
    selected = (positions[(2 * bank + 1) * len(positions) // (2 * banks)] for bank in range(banks))
    return tuple(sorted(pack_node(x, y) for x, y in selected))


def _distribute_along_side(length: int, count: int) -> list[int]:
    """Return ``count`` evenly spaced coordinates on a side of ``length``, excluding its corners."""
    return [round(1 + index * (length - 3) / (count - 1)) for index in range(count)]


def count_hops(first: int, second: int) -> int:
    """Return the Manhattan distance between the nodes ``first`` and ``second``."""
    return sum(abs(a - b) for a, b in zip(unpack_node(first), unpack_node(second), strict=True))


def get_sync_node(config: ChipConfig) -> int:
    """Return the node of the sync unit, which shares the port of the most central bank."""
    centre = pack_node(config.mesh_width // 2, config.mesh_height // 2)
    return min(get_bank_nodes(config), key=lambda node: count_hops(node, centre))
