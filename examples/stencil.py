"""Diffuse heat over a plate. Each core keeps a band of rows, and swaps its edge rows with its
neighbors from scratchpad to scratchpad.

godsont run examples/stencil.py [--arg height=256] [--arg width=32] [--arg steps=8]
"""

import math

import numpy as np

from godsont import Array, Chip, Core, UsageError, kernel, loop


@kernel(no_alias=True)
def relax(new: Array[float], old: Array[float], rows: int, width: int):
    """Do one Jacobi step on the interior columns. Both arrays start at a halo row."""
    for row in loop(rows):
        center, result = old + (row + 1) * width, new + (row + 1) * width
        above, below = center - width, center + width
        for x in loop(width - 2):
            result[x + 1] = 0.25 * ((above[x + 1] + below[x + 1]) + (center[x] + center[x + 2]))


def main(chip: Chip, cores: int, height: int = 256, width: int = 32, steps: int = 8) -> np.ndarray:
    """Return the temperatures of a random plate after ``steps`` Jacobi steps."""
    if height < 1 or width < 2 or width % 2 or steps < 0:
        raise UsageError("height must be positive, width even, and steps 0 or more")
    # The extra rows, one above and one below, keep their temperature.
    plate = np.random.default_rng(4).random((height + 2, width), np.float32)
    address, row_bytes = chip.alloc(plate.nbytes), 4 * width
    chip.write(address, plate)

    async def program(core: Core) -> None:
        """Relax this core's band of rows, exchanging halo rows after each step."""
        band = core.share(height)
        rows, max_rows = len(band), math.ceil(height / core.cores)
        # The same size on every core, so that the addresses match.
        old, new = (core.alloc((max_rows + 2) * row_bytes) for _ in range(2))
        first = address + band.start * row_bytes
        for buffer in (old, new):
            await core.copy(dst=buffer, src=first, nbytes=(rows + 2) * row_bytes)
        await core.barrier()
        for _ in range(steps):
            with core.region("relax"):
                await core.call(relax, new, old, rows, width)
            with core.region("exchange"):
                if core.id > 0:
                    rows_above = len(core.share(height, core.id - 1))
                    halo = core.address_on(core.id - 1, new + (rows_above + 1) * row_bytes)
                    await core.copy(dst=halo, src=new + row_bytes, nbytes=row_bytes, wait=False)
                if core.id < core.cores - 1:
                    halo, edge = core.address_on(core.id + 1, new), new + rows * row_bytes
                    await core.copy(dst=halo, src=edge, nbytes=row_bytes, wait=False)
                await core.dta_wait()  # A barrier does not wait for the DTA.
                await core.barrier()
            old, new = new, old
        await core.copy(dst=first + row_bytes, src=old + row_bytes, nbytes=rows * row_bytes)

    chip.run(program, min(cores, height))
    output, expected = chip.read(address, np.float32, plate.shape), plate.astype(np.float64)
    for _ in range(steps):
        neighbor_sum = (
            expected[:-2, 1:-1] + expected[2:, 1:-1] + expected[1:-1, :-2] + expected[1:-1, 2:]
        )
        expected[1:-1, 1:-1] = neighbor_sum / 4
    np.testing.assert_allclose(output, expected, atol=1e-5)
    return output
