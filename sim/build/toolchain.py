"""Find Verilator, Icarus, Yosys and a C++ compiler, or install them from conda-forge."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from godsont.errors import ToolError
from godsont.sim.build.cache import build_once, compute_digest, get_cache_root, is_built
from godsont.sim.util.processes import run_tool


@dataclass(frozen=True)
class _Requirement:
    """An external tool: its program names, minimum version and conda-forge packages."""

    title: str
    programs: tuple[str, ...]
    version_flag: str
    min_version: tuple[int, int]
    packages: tuple[str, ...]
    variables: tuple[str, ...] = ()
    """The environment variables that can change the tool's output."""


_COMPILER = "clangxx=19" if sys.platform == "darwin" else "gxx=14"
# Verilator's package needs a compiler anyway. Its FST writer needs the two compression libraries.
_VERILATOR_PACKAGES = ("verilator=5.052", _COMPILER, "make", "lz4-c", "zlib")
# The first is a script that needs Perl and a path without spaces; the second is what it starts.
_VERILATORS = ("verilator", "verilator_bin")
_COMPILER_VARIABLES = (
    *("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "GCC_EXEC_PREFIX"),
    *("COMPILER_PATH", "CCC_OVERRIDE_OPTIONS", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"),
)
_REQUIREMENTS = {
    "verilator": _Requirement(
        "Verilator 5.036 or newer", _VERILATORS, "--version", (5, 36), _VERILATOR_PACKAGES
    ),
    "c++": _Requirement(
        "a C++17 compiler",
        ("c++", "g++", "clang++"),
        "--version",
        (9, 0),
        (_COMPILER,),
        _COMPILER_VARIABLES,
    ),
    "iverilog": _Requirement(
        "Icarus Verilog 12 or newer", ("iverilog",), "-V", (12, 0), ("iverilog=13_0",)
    ),
    "yosys": _Requirement(
        "Yosys 0.40 or newer", ("yosys",), "-V", (0, 40), ("yosys=0.69",), ("ABC",)
    ),
}
_ICARUS_SHIM = """#!/bin/sh
plain=$(mktemp -d) || exit
trap 'rm -r "$plain"' EXIT
ln -s {stages} "$plain/ivl" && {driver} -B"$plain/ivl" -BM{stages} "$@"
"""


@dataclass(frozen=True)
class Tool:
    """An executable. Its ``repr`` is a cache key for what it builds.

    ``prefix`` is the directory of a tool from conda-forge, and None for one on PATH.
    ``environment`` holds the variables that can change its output.
    """

    path: Path
    version: str
    prefix: Path | None
    environment: tuple[tuple[str, str], ...]


@cache
def find_tool(name: str) -> Tool:
    """Return ``verilator``, ``c++``, ``iverilog`` or ``yosys``; install it if PATH lacks it."""
    requirement = _REQUIREMENTS[name]
    if name == "c++" and (compiler := os.environ.get("CXX")):
        if match := _find_program(requirement, (compiler,), None):
            return match
        raise ToolError(
            f"CXX is {compiler!r}, which is not {requirement.title}; unset or correct it"
        )
    if match := _find_program(requirement, requirement.programs, None):
        return match
    prefix = _install_packages(requirement)
    if match := _find_program(requirement, requirement.programs, prefix):
        return match
    raise ToolError(
        f"{requirement.title} does not run from {prefix}; delete that directory and retry"
    )


@cache
def identify_compiler() -> tuple[object, ...]:
    """Return a cache key for the C++ compiler that ``find_tool`` would find, without running it."""
    requirement = _REQUIREMENTS["c++"]
    programs = [os.environ["CXX"]] if os.environ.get("CXX") else requirement.programs
    paths = [Path(path).resolve() for path in map(shutil.which, programs) if path]
    files = [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return (
        programs,
        files,
        requirement.packages,
        [os.environ.get(name) for name in requirement.variables],
    )


@cache
def get_verilator_root() -> Path:
    """Return the directory that holds Verilator's ``include``."""
    return Path(run_tool([find_tool("verilator").path, "--getenv", "VERILATOR_ROOT"]).strip())


def get_library_flags() -> tuple[list[str], list[str]]:
    """Return compiler and linker flags that find the libraries installed beside Verilator."""
    prefix = find_tool("verilator").prefix
    if prefix is None:
        return [], []
    # Links of their own keep the prefix's other libraries from shadowing the system's.
    link = partial(_link_compression, prefix)
    directory = build_once(prefix / "compression", link, checksummed=False)
    return [f"-I{directory}"], [f"-L{directory}", f"-Wl,-rpath,{directory}"]


def get_fst_link_flags() -> list[str]:
    """Return the linker flags of Verilator's FST writer. Older versions bundle LZ4."""
    has_bundled_lz4 = (get_verilator_root() / "include/gtkwave/lz4.c").exists()
    return [*get_library_flags()[1], "-lz", *([] if has_bundled_lz4 else ["-llz4"])]


def get_cxx_library_flags() -> list[str]:
    """Return flags that link a conda compiler's C++ library statically: Python's may be older."""
    installed = "conda" in find_tool("c++").version and sys.platform == "linux"
    return ["-static-libstdc++", "-static-libgcc"] if installed else []


def _link_compression(prefix: Path, directory: Path) -> None:
    """Symlink the LZ4 and zlib headers and libraries under ``prefix`` into ``directory``."""
    for pattern in ("include/lz4*.h", "include/z*.h", "lib/liblz4.*", "lib/libz.*"):
        for path in prefix.glob(pattern):
            (directory / path.name).symlink_to(path)


def _find_program(
    requirement: _Requirement, programs: tuple[str, ...], prefix: Path | None
) -> Tool | None:
    """Return the first of ``programs`` in ``prefix`` or on PATH that is new enough, or None."""
    for program in programs:
        path = shutil.which(program, path=prefix / "bin" if prefix else None)
        if path is None:
            continue
        try:
            version = run_tool([path, requirement.version_flag], timeout_seconds=60).partition(
                "\n"
            )[0]
        except ToolError:
            continue
        number = re.search(r"(\d+)\.(\d+)", version)
        if number and (int(number[1]), int(number[2])) >= requirement.min_version:
            names = [name for name in requirement.variables if name in os.environ]
            environment = tuple((name, os.environ[name]) for name in names)
            return Tool(Path(path), version, prefix, environment)
    return None


def _install_packages(requirement: _Requirement) -> Path:
    """Install the packages of ``requirement`` unless they are cached, and return their prefix."""
    prefix = get_cache_root() / "tools" / compute_digest(requirement.packages)
    is_forbidden = os.environ.get("GODSONT_NO_INSTALL", "0") not in ("", "0")
    if is_forbidden and not is_built(prefix, checksummed=False):
        raise ToolError(
            f"{requirement.title} is not on PATH, and GODSONT_NO_INSTALL forbids fetching it; "
            "install it, or unset that variable"
        )

    def fetch(directory: Path) -> None:
        """Install the packages into ``directory`` in a subprocess, or raise ``ToolError``."""
        print(
            f"Installing {requirement.title} from conda-forge into {directory} "
            "(GODSONT_NO_INSTALL=1 forbids this)",
            file=sys.stderr,
        )
        try:
            # A process of its own can be stopped in the middle of a download.
            run_tool([sys.executable, "-m", __name__, directory, *requirement.packages])
        except ToolError as error:
            raise ToolError(
                f"could not fetch {requirement.title} from conda-forge "
                f"({str(error).strip().splitlines()[-1].strip()}); "
                "check the network, or install it yourself and put it on PATH"
            ) from None
        if shlex.quote(str(directory)) != str(directory):
            _quote_prefix(directory)

    return build_once(prefix, fetch, checksummed=False)


def _quote_prefix(prefix: Path) -> None:
    """Quote ``prefix`` where GCC and Icarus insert it into command lines verbatim."""
    escaped = re.sub(r"[\s%|\\]", r"\\\g<0>", str(prefix))
    for specs in prefix.glob("lib/gcc/*/*/*specs"):
        text = specs.read_text()
        specs.unlink()  # It may be a hard link into the downloads.
        specs.write_text(text.replace(str(prefix), escaped))
    driver = prefix / "bin/iverilog"
    if driver.exists():
        paths = {"driver": driver.rename(f"{driver}-unquoted"), "stages": prefix / "lib/ivl"}
        quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
        driver.write_text(_ICARUS_SHIM.format(**quoted))
        driver.chmod(0o755)


async def _solve_and_install(prefix: Path, packages: list[str]) -> None:
    """Resolve ``packages`` against conda-forge and install them into ``prefix``."""
    import rattler

    downloads = get_cache_root() / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    import asyncio

    asyncio.run(_solve_and_install(Path(sys.argv[1]), sys.argv[2:]))
    os._exit(0)  # The installer's threads can crash the interpreter's normal shutdown.
