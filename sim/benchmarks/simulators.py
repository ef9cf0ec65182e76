"""The engine against other simulators: the same RTL, the same FFT, the same cycles and bits."""

import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from godsont.errors import WrongResultError
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.config import ChipConfig
from godsont.sim.benchmarks.reference_simulators.amaranth_top import AmaranthChip
from godsont.sim.benchmarks.reference_simulators.flat_verilator import FlatVerilator
from godsont.sim.benchmarks.router_edit import time_router_edit
from godsont.sim.benchmarks.workload import TINY_SIZE, Timing, load_fft, time_fft
from godsont.sim.chip import Chip
from godsont.sim.engine.engine import Engine
from godsont.sim.export.flat import build_flat_design

SIZE = 65_536
REPEATS = 5
_TINY = ChipConfig.preset("tiny")
_SCALE = 4
_LARGE = ChipConfig(mesh_width=16, mesh_height=16, l2_bytes=_SCALE * ChipConfig().l2_bytes)

type Figures = dict[str, float]
type Run = Callable[[], Timing]


def measure_all_cores() -> Figures:
    """Return speeds with 64 cores busy. ``vs_flat_busy`` is one thread against one thread."""
    speeds, timings = _compare_speeds(
        engine_busy_one_thread=_prepare_run(threads=1),
        engine_busy=_prepare_run(),
        engine_busy_no_skipping=_prepare_run(threads=1, skip_idle=False),
        verilator_blocks_busy=_prepare_run(threads=1, backend="verilator"),
        flat_busy=_prepare_run(FlatVerilator),
    )
    speedup = speeds["engine_busy_one_thread"] / speeds["flat_busy"]
    return {
        "cycles": timings[0].cycles,
        **speeds,
        "vs_flat_busy": speedup,
        "vs_flat_busy_one_thread": speedup,
        "vs_flat_busy_threads": speeds["engine_busy"] / speeds["flat_busy"],
        "python_share": timings[0].python_seconds / timings[0].seconds,
    }


def measure_one_core() -> Figures:
    """Return speeds with one of the 64 cores busy."""
    speeds, _ = _compare_speeds(
        repeats=1,
        engine_one_core=_prepare_run(cores=1),
        flat_one_core=_prepare_run(FlatVerilator, cores=1),
    )
    return speeds | {"vs_flat_one_core": speeds["engine_one_core"] / speeds["flat_one_core"]}


def measure_threaded_flat_verilator() -> Figures:
    """Return the speed of the tuned flat model with ``--threads 2``."""
    return _compare_with_flat_variant("flat_two_threads", threads=2)


def measure_stock_flat_verilator() -> Figures:
    """Return the speed of the flat model with plain ``-O3``, which takes long to build."""
    return _compare_with_flat_variant("flat_stock", is_tuned=False)


def measure_router_edit() -> Figures:
    """Return the seconds from an edit of the router to the result of the FFT."""
    _prepare_run()()  # These two fill the cache with the other blocks.
    build_flat_design(build_chip_netlist(ChipConfig()))
    engine, flat = (time_router_edit(simulator, SIZE) for simulator in ("engine", "flat"))
    return {
        "engine_rebuild_seconds": engine.seconds,
        "flat_rebuild_seconds": flat.check_against(engine, "flat Verilator").seconds,
        "vs_flat_rebuild": flat.seconds / engine.seconds,
    }


def measure_tiny_chip() -> Figures:
    """Return speeds against Amaranth's simulator and, if cocotb is installed, against Icarus."""
    (engine,) = _time_fastest(_prepare_run(config=_TINY, size=TINY_SIZE))
    simulators = {"amaranth": _time_amaranth}
    if find_spec("cocotb"):
        simulators["icarus"] = _time_icarus
    else:
        print("Icarus is left out: its bench needs cocotb, on Python 3.14.", file=sys.stderr)
    figures = {"engine_tiny": engine.cycles_per_second}
    for name, run in simulators.items():
        speed = run().check_against(engine, name).cycles_per_second
        figures |= {f"{name}_tiny": speed, f"vs_{name}": engine.cycles_per_second / speed}
    return figures


def measure_large_chip() -> Figures:
    """Return the cost of a tile-cycle at 16x16 against 8x8, for 4N and for N points."""
    timings = _time_fastest(
        _prepare_run(threads=1),
        _prepare_run(config=_LARGE, size=_SCALE * SIZE, threads=1),
        _prepare_run(config=_LARGE, threads=1),
    )
    baseline, scaled, same_size = (timing.cycles_per_second for timing in timings)
    return {
        "engine_16x16": scaled,
        "tile_cycle_cost_16x16": baseline / (_SCALE * scaled),
        "tile_cycle_cost_16x16_same_size": baseline / (_SCALE * same_size),
    }


def _prepare_run(
    engine: type[Engine] = Engine,
    config: ChipConfig | None = None,
    size: int = SIZE,
    cores: int | None = None,
    **options: Any,
) -> Run:
    """Return a function that times the FFT on a new chip, whose ``engine`` takes ``options``."""
    return lambda: time_fft(
        Chip(config, engine=partial(engine, **options), check_races=False), size, cores
    )


def _time_fastest(*runs: Run, repeats: int = REPEATS) -> list[Timing]:
    """Return the fastest timing of each run. They alternate, so that host load favours none."""
    rounds = [[run() for run in runs] for _ in range(repeats)]
    return [min(column, key=lambda timing: timing.seconds) for column in zip(*rounds, strict=True)]


def _compare_speeds(repeats: int = REPEATS, **runs: Run) -> tuple[Figures, list[Timing]]:
    """Return the cycles per second and the timing of each run, which must match the first."""
    timings = _time_fastest(*runs.values(), repeats=repeats)
    speeds = {
        name: timing.check_against(timings[0], name).cycles_per_second
        for name, timing in zip(runs, timings, strict=True)
    }
    return speeds, timings


def _compare_with_flat_variant(name: str, **options: Any) -> Figures:
    """Return the speed of flat Verilator with ``options``, and the engine's speed-up over it."""
    runs = {"engine": _prepare_run(threads=1), name: _prepare_run(FlatVerilator, **options)}
    speeds, _ = _compare_speeds(2, **runs)
    return {name: speeds[name], f"vs_{name}": speeds["engine"] / speeds[name]}


def _time_icarus() -> Timing:
    """Run the FFT bench of the tiny chip on Icarus and return its timing."""
    from godsont.sim.testbench.launcher import Target, run_bench

    outcome = run_bench(Target("godsont.tb._timed_fft", "", _TINY), "icarus", seed=0)
    if outcome.failures:
        raise WrongResultError(f"the FFT failed on Icarus: {outcome.failures}")
    return Timing.from_log(outcome.log)


def _time_amaranth() -> Timing:
    """Run the FFT of the tiny chip on Amaranth's simulator and return its timing."""
    chip = AmaranthChip(_TINY)
    job = load_fft(chip, TINY_SIZE)
    cycles = chip.run(job.program, job.cores)
    return Timing.from_run(cycles, chip.read(job.output, np.complex64, TINY_SIZE), chip.seconds)
