"""Compile Verilog into libraries for the scheduler, cached by the text and the tools' versions."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from godsont.hdl.flow import FULL_FLAG
from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.sim.build import layout as layout_module
from godsont.sim.build.cache import build_once, compute_digest, get_cache_root, get_entry_path
from godsont.sim.build.design import Design
from godsont.sim.build.layout import Layout, LayoutBuilder, LinkPort
from godsont.sim.build.toolchain import (
    find_tool,
    get_cxx_library_flags,
    get_fst_link_flags,
    get_library_flags,
    get_verilator_root,
)
from godsont.sim.engine.compiler import SOURCE_DIRECTORY, detect_target
from godsont.sim.engine.native import LIBRARY
from godsont.sim.util.processes import open_tool_pool, run_tool

_ADAPTER = SOURCE_DIRECTORY / "verilated.cpp"
_LARGE_SOURCE_BYTES = 2_000_000
_POINTER_BYTES = 8

_VERILATOR_FLAGS = (
    *("--cc", "--prefix", "Vblock", "-O3", "--x-assign", "fast", "--x-initial", "fast"),
    *("--no-timing", "--noassert", "--timescale", "1ns/1ns", "-Wno-fatal", "-Wno-lint"),
)
_RULES = (
    "`verilator_config",
    f'public_flat_rw -module "*" -var "*{ARRAY_SUFFIX}"',
    f'public_flat_rd -module "*" -var "{FULL_FLAG}"',
)
_TRACE_FLAGS = ("--trace-fst", "--trace-max-array", "128", "--trace-max-width", "4096")
# The engine's clock, which toggles once for each evaluation; Amaranth's unnamed temporaries; and
# its copies of the payloads of submodules.
_UNTRACED = ("*.clk", "clk", "*.$*", "*__payload$*")
_TRACE_RULES = tuple(f'tracing_off -scope "{pattern}"' for pattern in _UNTRACED)
_COMPILER_FLAGS = ("-std=c++17", "-fPIC", "-pthread", "-w", "-fno-stack-protector")


@dataclass(frozen=True, eq=False)
class VerilatedModel:
    """A design as a shared library, with more Verilator ``flags`` and configuration ``rules``."""

    design: Design
    is_traced: bool = False
    flags: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()

    @cached_property
    def port_widths(self) -> dict[str, int]:
        """The width in bits of each port by name, with ``rst`` and without zero-width ports."""
        ports = {"rst": 1, **self.design.inputs, **self.design.outputs}
        return {name: width for name, width in ports.items() if width}

    @cached_property
    def directory(self) -> Path:
        """The model's cache entry, keyed by its design, options and tools."""
        options = self.is_traced, self.flags, self.rules
        key = compute_digest(self.design.directory.name, options, _compute_tools_key())
        return get_entry_path("models", f"{self.design.module}-{key}")

    @cached_property
    def layout(self) -> Layout:
        """The group's memory. The pointer to Verilator's object is just before the record."""
        builder = LayoutBuilder(self.design.inputs, self.design.outputs, lane_count=1)
        for strobe in builder.output_payloads:
            builder.add_output(strobe)
        builder.group.allocate(_POINTER_BYTES, _POINTER_BYTES)
        return builder.finish()

    def compile(self) -> VerilatedModel:
        """Build the library unless the cache has it, and return this model."""
        build_once(self.directory, lambda directory: _verilate_and_compile(self, directory))
        return self


def compile_runtime() -> Path:
    """Return the cache entry of Verilator's run-time library."""
    sources = ("verilated.cpp", "verilated_threads.cpp", "verilated_dpi.cpp")
    return _compile_support_library("runtime", sources, ["-O2"], list)


def compile_tracer() -> Path:
    """Return the cache entry of Verilator's FST writer."""

    def get_link_inputs() -> list[str | Path]:
        """Compile the runtime, and return its library and the FST link flags."""
        return [compile_runtime() / LIBRARY, *get_fst_link_flags()]

    compile_runtime()  # The loader finds it by its path, so it must be intact too.
    flags = ["-O2", "-DTRACER", *get_library_flags()[0]]
    return _compile_support_library("tracer", (), flags, get_link_inputs)


def _compile_support_library(
    name: str,
    sources: Sequence[str],
    flags: list[str],
    get_link_inputs: Callable[[], list[str | Path]],
) -> Path:
    """Compile ``sources`` into the library ``name`` unless it is cached; return its directory."""

    def build(directory: Path) -> None:
        """Compile and link the sources in ``directory``."""
        _compile_and_link(directory, sources, flags, get_link_inputs)

    return build_once(get_entry_path("models", f"{name}-{_compute_tools_key()}"), build)


def _verilate_and_compile(model: VerilatedModel, directory: Path) -> None:
    """Run Verilator on ``model`` and compile its C++ into a shared library in ``directory``."""
    verilog = model.design.verilog.read_text().replace("@(posedge clk)", "@(edge clk)")
    (directory / "block.v").write_text(verilog)
    rules, flags = [*_RULES, *model.rules], [*_VERILATOR_FLAGS, *_get_newer_flags(), *model.flags]
    options = ["-DMODEL", "-fvisibility=hidden", f"-DVM_TRACE={int(model.is_traced)}", "-O2"]
    options += detect_target().flags
    support_libraries = [compile_runtime]
    if model.is_traced:
        rules += _TRACE_RULES
        flags += _TRACE_FLAGS
        options.append("-O1")  # Writing waves outweighs evaluation.
        support_libraries.append(compile_tracer)
    (directory / "block.vlt").write_text("\n".join((*rules, "")))
    flags += ["--Mdir", ".", "--top-module", model.design.module]
    run_tool([find_tool("verilator").path, *flags, "block.vlt", "block.v"], cwd=directory)
    generated = sorted(path.name for path in directory.glob("Vblock*.cpp"))
    (directory / "ports.h").write_text(_format_port_macros(model))
    # A traced model must go through the event loop, which records what changed.
    is_direct = not model.is_traced and "--threads" not in flags
    if is_direct and "___eval_ico(" in (directory / "Vblock.cpp").read_text():
        options.append("-DHAS_REGION_CALLS")
    # A flat chip has megabytes of start-up code, which is not worth optimising.
    cold = [name for name in generated if name.endswith("__Slow.cpp")]
    if sum((directory / name).stat().st_size for name in cold) < _LARGE_SOURCE_BYTES:
        cold = []
    hot = [name for name in generated if name not in cold]

    def get_link_inputs() -> list[str | Path]:
        """Compile the support libraries and return their paths."""
        return [compile_library() / LIBRARY for compile_library in support_libraries]

    _compile_and_link(directory, [*hot, "ports.h"], options, get_link_inputs, cold)
    for path in directory.glob("Vblock*"):
        path.unlink()


def _format_port_macros(model: VerilatedModel) -> str:
    """Return the header that tells the adapter where each port is in the group."""
    layout = model.layout

    def format_links(ports: Mapping[str, LinkPort]) -> str:
        """Return the ``STROBE`` and ``PAYLOAD`` macro calls for ``ports``."""
        macros = []
        for strobe, port in ports.items():
            macros.append(f"STROBE({strobe}, {port.position})")
            if port.payload_bytes:
                payload = f"{strobe.removesuffix('valid')}payload"
                offset = layout.record_offset + port.payload_offset
                macros.append(f"PAYLOAD({strobe}, {payload}, {offset}, {port.slot_bytes})")
        return " ".join(macros)

    definitions = {
        "PORTS": " ".join(f"PORT({port})" for port in model.port_widths),
        "INPUTS": format_links(layout.inputs),
        "OUTPUTS": format_links(layout.outputs),
        "STROBE_BYTES": layout.strobe_bytes,
        "ALARM_OFFSET": layout.alarm_offset,
        "MODEL_OFFSET": layout.record_offset - _POINTER_BYTES,
        **{
            f"HAS_{port.upper()}": 1
            for port in ("now", "idle", "alarm")
            if port in model.port_widths
        },
    }
    return "".join(f"#define {name} {value}\n" for name, value in definitions.items())


def _compile_and_link(
    directory: Path,
    sources: Sequence[str],
    flags: list[str],
    get_link_inputs: Callable[[], list[str | Path]],
    cold_sources: Sequence[str] = (),
) -> None:
    """Compile ``sources`` as one unit, which parses Verilator's headers once.

    Any ``cold_sources`` are a second, unoptimised unit. ``get_link_inputs`` may block on a build.
    """
    compiler, include = find_tool("c++"), get_verilator_root() / "include"

    def compile_unit(name: str, files: Sequence[str | Path], *extra_flags: str) -> str:
        """Compile ``files`` as the translation unit ``name``; return the object file's name."""
        (directory / f"{name}.cpp").write_text("".join(f'#include "{file}"\n' for file in files))
        options = [
            *_COMPILER_FLAGS,
            *flags,
            *extra_flags,
            f"-I{include}",
            f"-I{include / 'vltstd'}",
        ]
        run_tool([compiler.path, *options, "-c", f"{name}.cpp"], cwd=directory)
        return f"{name}.o"

    with open_tool_pool() as pool:
        jobs = [pool.submit(compile_unit, "cold", cold_sources, "-O0")] if cold_sources else []
        objects = [compile_unit("hot", (*sources, _ADAPTER)), *(job.result() for job in jobs)]
    link_flags = ["-shared", "-pthread", *get_cxx_library_flags()]
    if get_cxx_library_flags():
        link_flags.append("-Wl,--exclude-libs,ALL")
    output = ["-o", str(directory / LIBRARY)]
    run_tool([compiler.path, *link_flags, *objects, *get_link_inputs(), *output], cwd=directory)
    for name in objects:
        (directory / name).unlink()


def _get_newer_flags() -> list[str]:
    """Return the flags that older versions of Verilator reject."""
    number = re.search(r"(\d+)\.(\d+)", find_tool("verilator").version)
    if number and (int(number[1]), int(number[2])) >= (5, 52):
        return ["-fno-ico-change-detect"]
    return []


def _compute_tools_key() -> str:
    """Return a digest of Verilator, the compiler, the target, the sources and the cache root."""
    # Libraries name each other by path, so a moved cache is built again.
    tools = find_tool("verilator"), find_tool("c++"), detect_target()
    return compute_digest(tools, _hash_sources(), get_cache_root())


@cache
def _hash_sources() -> str:
    """Return a digest of the adapter, ``abi.h``, this module and the layout module."""
    paths = _ADAPTER, SOURCE_DIRECTORY / "abi.h", Path(__file__), Path(layout_module.__file__)
    return compute_digest([path.read_bytes() for path in paths])
