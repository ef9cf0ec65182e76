"""The interface of a local FFT: kernels that transform a group of columns within one SPM."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from godsont.sw.dma.view import Buffer, Layout, Part
from godsont.sw.lang import Kernel

INPUT, OUTPUT = 0, 1
"""The operand buffers of the factors before and after the transform."""


class LocalBuffers(NamedTuple):
    """SPM addresses. A group arrives in ``data``."""

    data: int
    work: int
    table: int
    operands: Sequence[int]


class LocalCall(NamedTuple):
    """A kernel call, with the points that it first reads and those that it finishes."""

    kernel: Kernel
    arguments: tuple[int, ...]
    reads: Part | None = None
    finishes: Part | None = None
    uses_table: bool = False
    operands: tuple[int, ...] = ()
    is_pointwise: bool = False
    """It only multiplies by an operand, and reports count it with that operand's transfers."""


class LocalFft(Protocol):
    """Transforms the columns of ``source`` into those of ``destination``."""

    @property
    def source(self) -> Layout:
        """The layout of the input columns in the SPM."""

    @property
    def destination(self) -> Layout:
        """The layout of the output columns in the SPM."""

    @property
    def work_bytes(self) -> int:
        """The size of the work buffer, or 0 if none is needed."""

    @property
    def kernels(self) -> Sequence[Kernel]:
        """The kernels that :meth:``list_calls`` can call."""

    @property
    def table(self) -> Buffer | None:
        """The constants that all columns share."""

    @property
    def operand_layouts(self) -> tuple[Layout, Layout]:
        """The layouts of the INPUT and OUTPUT factors, with no points where there are none."""

    @property
    def pass_cycles(self) -> Sequence[float]:
        """The estimated cycles of each call for a full group that is not cut into parts."""

    @property
    def code_size(self) -> float:
        """The estimated bundles of all kernels."""

    @property
    def ends_in_work(self) -> bool:
        """Whether the result is in the work buffer."""

    def arrange_factors(self, operand: int, factors: NDArray[Any]) -> NDArray[Any]:
        """Return a row of table entries for each row of ``factors``, which has one per point."""

    def list_calls(
        self, buffers: LocalBuffers, columns: range, is_first: bool, is_last: bool, rank: int
    ) -> list[LocalCall]:
        """Return the calls for the group of ``columns``. The flags are as in ``TaskContext``."""


def compute_roots(order: int, powers: Any, inverse: bool) -> NDArray[np.complex128]:
    """Return ``powers`` of the ``order``-th root of unity of a forward or inverse transform."""
    return np.asarray(np.exp((2j if inverse else -2j) * np.pi * (powers % order / order)))


def get_buffer_bytes(fft: LocalFft) -> int:
    """Return the size of a buffer that holds a group both before and after ``fft``."""
    return max(fft.source.nbytes, fft.destination.nbytes)


def describe_passes(radices: tuple[int, ...], width: int) -> str:
    """Return the radices and the group width as text."""
    text = "x".join(map(str, radices))
    if width == 1:
        return text
    return f"{text}, in pairs" if width == 2 else f"{text}, in groups of {width}"
