"""Multiply two square matrices, a tile of the product at a time.

godsont run examples/matmul.py [--arg size=128] [--arg tile=16]
"""

import numpy as np

from godsont import Array, Chip, Core, UsageError, Variable, double_buffered, kernel, loop

PATCH = 4  # A 4x4 patch of sums stays in registers: 8 loads feed 16 multiply-adds.


def main(chip: Chip, size: int = 128, tile: int = 16) -> np.ndarray:
    """Return the product of two random matrices of ``size`` by ``size``."""
    if min(size, tile) < 1 or size % tile or tile % PATCH:
        raise UsageError(f"size must be a multiple of tile, and tile a multiple of {PATCH}")
    left, right = np.random.default_rng(3).normal(size=(2, size, size)).astype(np.float32)
    left_address, right_address, product_address = (chip.alloc(left.nbytes) for _ in range(3))
    chip.write(left_address, left)
    chip.write(right_address, right)
    tile_count, tile_rows = size // tile, {"nbytes": 4 * tile, "blocks": tile}

    def get_tile_address(matrix: int, row: int, column: int) -> int:
        """Return the address of the tile at ``row`` and ``column`` of ``matrix``."""
        return matrix + 4 * tile * (row * size + column)

    @kernel
    def clear(c: Array[float]):
        """Set the tile ``c`` to zero."""
        for i in loop(tile * tile):
            c[i] = 0.0

    @kernel(no_alias=True)
    def multiply_add(c: Array[float], a: Array[float], b: Array[float]):
        """Add the product of the tiles ``a`` and ``b`` to ``c``."""
        for patch_row in loop(tile // PATCH):
            for patch_column in loop(tile // PATCH):
                patch = c + PATCH * (tile * patch_row + patch_column)
                sums = {(i, j): Variable(patch[i * tile + j]) for i, j in np.ndindex(PATCH, PATCH)}
                for k in loop(tile):
                    column = a + PATCH * tile * patch_row + k
                    row = b + tile * k + PATCH * patch_column
                    for i, j in sums:
                        sums[i, j] += column[i * tile] * row[j]
                for i, j in sums:
                    patch[i * tile + j] = sums[i, j]

    async def program(core: Core) -> None:
        """Compute this core's share of the product's tiles."""
        c, *buffers = (core.alloc(4 * tile * tile) for _ in range(5))
        a, b = buffers[:2], buffers[2:]

        async def get(step: tuple[int, int, int], buffer_index: int) -> None:
            """Start fetching the two operand tiles of ``step`` into buffer ``buffer_index``."""
            i, j, k = step
            for dst, src in (
                (a[buffer_index], get_tile_address(left_address, i, k)),
                (b[buffer_index], get_tile_address(right_address, k, j)),
            ):
                await core.copy(dst=dst, src=src, src_stride=4 * size, wait=False, **tile_rows)

        for index in core.share(tile_count * tile_count):
            i, j = divmod(index, tile_count)
            await core.call(clear, c)
            async for _, buffer_index in double_buffered(
                core, [(i, j, k) for k in range(tile_count)], get
            ):
                await core.call(multiply_add, c, a[buffer_index], b[buffer_index])
            await core.copy(
                dst=get_tile_address(product_address, i, j), src=c, dst_stride=4 * size, **tile_rows
            )

    chip.run(program)
    product = chip.read(product_address, np.float32, (size, size))
    np.testing.assert_allclose(product, left.astype(np.float64) @ right, atol=1e-6 * size)
    return product
