"""The FFT planner and its kernels. ``docs/fft-algorithm.md`` describes the method."""

from godsont.sw.fft.planner import (
    KERNELS,
    SCHEMES,
    FftProgram,
    Job,
    Options,
    plan_fft,
    plan_problem,
)
from godsont.sw.fft.problem import DftProblem, Kind, make_problem

__all__ = [
    "KERNELS",
    "SCHEMES",
    "DftProblem",
    "FftProgram",
    "Job",
    "Kind",
    "Options",
    "make_problem",
    "plan_fft",
    "plan_problem",
]
