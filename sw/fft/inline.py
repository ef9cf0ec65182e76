"""An FFT that runs within one kernel, on one core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range
from godsont.sw.dma.view import POINT_BYTES, Layout
from godsont.sw.fft.codelets.local import LocalBuffers
from godsont.sw.fft.codelets.passes import CodeStyle
from godsont.sw.fft.codelets.stockham import StockhamFft
from godsont.sw.fft.factorization import list_radices, list_radix_orders
from godsont.sw.lang import Array, Complex, Kernel

_MAX_SIZE = 1 << 17
_MAX_RADIX = 16
_REGISTERS_FOR_CALLER = 8
_ARRAY_SPACING = 1 << 24
_POINTER_COUNT = 6


class FftKernel(Kernel):
    """The kernel ``fft(data, work, table)``, which replaces ``size`` points by their transform.

    Call it within another kernel, or run it with ``core.call``. ``data`` and ``work`` are distinct
    arrays of ``size`` complex points, and ``table`` points to a copy of :attr:`table`.

    Args:
        size: The number of points, whose prime factors must be at most 19.
        inverse: Compute the inverse transform, scaled by ``1 / size``.
        config: The chip whose registers the butterflies must fit; by default ``paper-64``.

    Raises:
        UsageError: ``size`` has a prime factor whose butterfly does not fit the registers.
    """

    table: NDArray[np.complex64]
    """The roots that the kernel needs: fewer than ``size`` of them, and at least one."""

    def __init__(
        self, size: int, *, inverse: bool = False, config: ChipConfig | None = None
    ) -> None:
        size, config = validate_int_range("size", size, 1, _MAX_SIZE), config or ChipConfig()
        radices = list_radices(config.fp_registers, _MAX_RADIX)
        if not (orders := list_radix_orders(size, radices)):
            raise UsageError(
                f"`size` is {size}, which is not a product of the radices "
                f"{', '.join(map(str, sorted(radices)))}; use FftPlan for other sizes"
            )
        layout, scale = Layout(size, 1, interleaved=False), 1 / size if inverse else 1.0
        style = CodeStyle(config.fp_registers - _REGISTERS_FOR_CALLER, config.fp_latency)
        ffts = (
            StockhamFft(layout, layout, bool(inverse), order, style, scale=scale)
            for order in orders
        )
        fft = min(ffts, key=lambda fft: sum(fft.pass_cycles))
        # The calls are made for placeholder addresses, which identify the three arrays.
        buffers = LocalBuffers(0, _ARRAY_SPACING, 2 * _ARRAY_SPACING, (0, 0))
        calls = fft.list_calls(buffers, range(1), False, False, 0)

        def run_fft(data: Array[Complex], work: Array[Complex], table: Array[Complex]) -> None:
            """Transform ``data`` by inlining each pass, using ``work`` and ``table``."""

            def make_pointer(address: int) -> Any:
                """Return the pointer into the array that the placeholder ``address`` encodes."""
                array, offset = divmod(address, _ARRAY_SPACING)
                return (data, work, table)[array] + offset // POINT_BYTES

            for call in calls:
                addresses, counts = call.arguments[:_POINTER_COUNT], call.arguments[_POINTER_COUNT:]
                call.kernel(*map(make_pointer, addresses), *counts)

        super().__init__(run_fft, name=f"{'ifft' if inverse else 'fft'}{size}")
        self.table = (
            fft.table.compute() if fft.table and fft.table.compute else np.ones(1, np.complex64)
        )
