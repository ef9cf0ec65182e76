"""A program with one long kernel, for timing ``godsont run`` and the compiler."""

import numpy as np

from godsont import Array, Chip, Core, Variable, kernel, loop

_VALUES = 512


def main(chip: Chip, terms: int = 16) -> None:
    """Run a kernel on ``chip`` that evaluates polynomials with ``terms`` unrolled Horner steps."""

    @kernel
    def polynomials(x: Array[float], count: int) -> Variable:
        """Return the sum of the polynomial at the first ``4 * count`` elements of ``x``."""
        total = Variable(0.0)
        for i in loop(count):
            for lane in range(4):
                value = x[4 * i + lane]
                result = value
                for term in range(terms):
                    result = result * value + (term % 3 - 1) / 2
                total += result
        return total

    source = chip.alloc(4 * _VALUES)
    chip.write(source, np.linspace(0, 0.5, _VALUES, dtype=np.float32))

    async def program(core: Core) -> None:
        """Copy the input to the SPM of ``core`` and call the kernel on it."""
        await core.copy(dst=core.spm_base, src=source, nbytes=4 * _VALUES)
        await core.call(polynomials, core.spm_base, 16)

    chip.run(program)
