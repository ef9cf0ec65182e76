from .errors import (
    ChipFaultError,
    GodsontError,
    KernelError,
    ProgramError,
    StuckError,
    ToolError,
    UsageError,
    WrongResultError,
)
from .hdl.config import ChipConfig
from .sim.api.convolve import convolve
from .sim.api.correlate import CorrelationResult, correlate
from .sim.api.fft import (
    fft,
    fft2,
    fftn,
    ifft,
    ifft2,
    ifftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
    spectrogram,
)
from .sim.api.fft_plan import FftPlan
from .sim.api.run_program import ProgramResult, run_program
from .sim.api.scipy_backend import ScipyBackend
from .sim.api.transform import FftResult
from .sim.checks.errors import BufferMisuseError, RaceError
from .sim.checks.races import RaceMonitor
from .sim.chip import Chip
from .sim.energy import EnergyTable
from .sim.monitors.instruction_trace import InstructionTrace
from .sim.monitors.line_profile import LineProfile
from .sim.monitors.perfetto import PerfettoTrace
from .sim.reporting.run_page import ReportPage
from .sim.runtime.report import RunReport
from .sim.signals import read_signal
from .sw.dma.buffering import double_buffered
from .sw.driver.core import Core
from .sw.fft.inline import FftKernel
from .sw.lang import (
    Array,
    Complex,
    Float,
    Int,
    Kernel,
    KernelAssertionError,
    Variable,
    fma,
    kernel,
    kernel_assert,
    kernel_print,
    loop,
    make_complex,
    maximum,
    minimum,
    select,
    sqrt,
    to_float,
    to_int,
    when,
)

__all__ = [
    "Array",
    "BufferMisuseError",
    "Chip",
    "ChipConfig",
    "ChipFaultError",
    "Complex",
    "Core",
    "CorrelationResult",
    "EnergyTable",
    "FftKernel",
    "FftPlan",
    "FftResult",
    "Float",
    "GodsontError",
    "InstructionTrace",
    "Int",
    "Kernel",
    "KernelAssertionError",
    "KernelError",
    "LineProfile",
    "PerfettoTrace",
    "ProgramError",
    "ProgramResult",
    "RaceError",
    "RaceMonitor",
    "ReportPage",
    "RunReport",
    "ScipyBackend",
    "StuckError",
    "ToolError",
    "UsageError",
    "Variable",
    "WrongResultError",
    "convolve",
    "correlate",
    "double_buffered",
    "fft",
    "fft2",
    "fftn",
    "fma",
    "ifft",
    "ifft2",
    "ifftn",
    "irfft",
    "irfft2",
    "irfftn",
    "kernel",
    "kernel_assert",
    "kernel_print",
    "loop",
    "make_complex",
    "maximum",
    "minimum",
    "read_signal",
    "rfft",
    "rfft2",
    "rfftn",
    "run_program",
    "select",
    "spectrogram",
    "sqrt",
    "to_float",
    "to_int",
    "when",
]
