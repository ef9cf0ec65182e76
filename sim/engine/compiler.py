"""Compile the scheduler and the generated models for the host's CPU."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from godsont.sim.build.cache import build_once, compute_digest, get_entry_path
from godsont.sim.build.toolchain import find_tool, get_cxx_library_flags, identify_compiler
from godsont.sim.engine.native import LIBRARY
from godsont.sim.util.processes import run_tool

SOURCE_DIRECTORY = Path(__file__).parent
_FLAGS = (
    *("-std=c++17", "-shared", "-fPIC", "-pipe", "-w", "-fvisibility=hidden", "-fno-exceptions"),
    *("-fno-strict-aliasing", "-fno-stack-protector"),
)


class Target(NamedTuple):
    """The number of 32-bit lanes in a vector, and the compiler flags that provide them."""

    lane_count: int
    flags: tuple[str, ...]


AVX2 = Target(8, ("-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"))
PORTABLE = Target(4, ())


@cache
def detect_target() -> Target:
    """Return the target with the widest vectors that the host runs."""
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    features = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return AVX2 if "X86_V3" in features else PORTABLE


def compute_build_key(target: Target) -> str:
    """Return a digest of all that a library depends on, except its own source."""
    return compute_digest(target, identify_compiler(), _hash_sources())


def compile_scheduler(target: Target) -> Path:
    """Return the cache entry of the scheduler's library."""
    source = (SOURCE_DIRECTORY / "scheduler.cpp").read_text()
    return _compile_library("scheduler", source, target, is_model=False)


def compile_model(name: str, source: str, target: Target) -> Path:
    """Return the cache entry of the library of a generated ``source``."""
    return _compile_library(name, source, target, is_model=True)


def _compile_library(name: str, source: str, target: Target, is_model: bool) -> Path:
    """Compile the C++ ``source`` for ``target`` unless cached; return the library's directory."""

    def build(directory: Path) -> None:
        """Write the source to ``directory`` and compile it there into a shared library."""
        (directory / "source.cpp").write_text(source)
        flags = ["-O1"] if is_model else ["-O2", "-pthread"]
        flags += [*_FLAGS, *target.flags, *get_cxx_library_flags(), f"-I{SOURCE_DIRECTORY}"]
        run_tool([find_tool("c++").path, *flags, "source.cpp", "-o", LIBRARY], cwd=directory)

    key = compute_digest(source, compute_build_key(target))
    return build_once(get_entry_path("generated", f"{name}-{key}"), build)


@cache
def _hash_sources() -> str:
    """Return a digest of this module, ``abi.h`` and ``model.h``."""
    paths = Path(__file__), SOURCE_DIRECTORY / "abi.h", SOURCE_DIRECTORY / "model.h"
    return compute_digest([path.read_bytes() for path in paths])
