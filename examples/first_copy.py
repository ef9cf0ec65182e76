"""Copy an array within global memory, through the scratchpads.

godsont run examples/first_copy.py [INPUT] [--arg size=4096]
"""

import math

import numpy as np

from godsont import Chip, Core

BLOCK_BYTES = 256  # The size of one transfer.


def main(chip: Chip, signal: np.ndarray | None = None, size: int = 4096) -> np.ndarray:
    """Return the copy of ``signal``, or of ``size`` consecutive numbers."""
    data = np.arange(size, dtype=np.float32) if signal is None else signal
    block_count = math.ceil(data.nbytes / BLOCK_BYTES)
    source, target = chip.alloc(block_count * BLOCK_BYTES), chip.alloc(block_count * BLOCK_BYTES)
    chip.write(source, data)

    async def program(core: Core) -> None:
        """Get each of this core's blocks into its scratchpad, and put it in ``target``."""
        buffer = core.alloc(BLOCK_BYTES)
        for block in core.share(block_count):
            await core.copy(dst=buffer, src=source + block * BLOCK_BYTES, nbytes=BLOCK_BYTES)
            await core.copy(dst=target + block * BLOCK_BYTES, src=buffer, nbytes=BLOCK_BYTES)

    chip.run(program)
    output = chip.read(target, data.dtype, data.size)
    np.testing.assert_array_equal(output, data)
    return output
