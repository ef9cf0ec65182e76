"""The kernel language: Python functions that run on a core. ``docs/kernels.md`` describes it."""

from godsont.sw.lang.arrays import Array
from godsont.sw.lang.control import Variable, loop, when
from godsont.sw.lang.debug import kernel_assert, kernel_print
from godsont.sw.lang.debug_info import KernelAssertionError
from godsont.sw.lang.decorator import Kernel, kernel
from godsont.sw.lang.functions import fma, maximum, minimum, select, sqrt, to_float, to_int
from godsont.sw.lang.godson import CompiledKernel
from godsont.sw.lang.memory import Memory
from godsont.sw.lang.values import Complex, Float, Int, make_complex

__all__ = [
    "Array",
    "CompiledKernel",
    "Complex",
    "Float",
    "Int",
    "Kernel",
    "KernelAssertionError",
    "Memory",
    "Variable",
    "fma",
    "kernel",
    "kernel_assert",
    "kernel_print",
    "loop",
    "make_complex",
    "maximum",
    "minimum",
    "select",
    "sqrt",
    "to_float",
    "to_int",
    "when",
]
