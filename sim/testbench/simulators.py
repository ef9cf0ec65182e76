"""Build a design for cocotb on Icarus or Verilator, in the user's cache.

cocotb's runner is not used: it calls make, which fails on a space in a path, and it recompiles
Verilator's run-time library for every design. cocotb is imported inside the functions, because it
may not be installed.
"""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.sim.build.cache import build_once, compute_digest, ensure_cache_directory
from godsont.sim.build.design import Design
from godsont.sim.build.toolchain import (
    find_tool,
    get_cxx_library_flags,
    get_fst_link_flags,
    get_library_flags,
    get_verilator_root,
)
from godsont.sim.util.processes import run_tool

Command = list[str | Path]

_WAVES_MODULE = """module waves;
  reg [8*4096-1:0] path;
  initial if ($value$plusargs("waves=%s", path)) begin $dumpfile(path); $dumpvars(0, {top}); end
endmodule
"""
_VERILATOR_FLAGS = (
    *("--cc", "--vpi", "--prefix", "Vtop", "--Mdir", ".", "--no-timing"),
    *("--timescale", "1ns/1ps", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
)
# VPI truncates a value of more than VL_VALUE_STRING_MAX_WORDS words.
_COMPILER_FLAGS = ("-std=c++17", "-pthread", "-w", "-DVL_VALUE_STRING_MAX_WORDS=1024")


def build_for_icarus(design: Design, expose_state: bool, waves: Path | None) -> Command:
    """Compile ``design`` with Icarus and return the command that simulates it.

    Icarus exposes all state whatever ``expose_state`` is. ``waves`` is the FST file to write.
    """
    from cocotb_tools import config as cocotb_config

    compiler = find_tool("iverilog")

    def run_iverilog(directory: Path) -> None:
        """Compile the design and its waveform module to ``sim.vvp`` in ``directory``."""
        (directory / "waves.v").write_text(_WAVES_MODULE.format(top=design.module))
        (directory / "options").write_text("+timescale+1ns/1ps\n")
        (directory / "block.v").write_text(design.verilog.read_text())
        options = ["-g2012", "-f", "options", "-s", design.module, "-s", "waves"]
        run_tool([compiler.path, *options, "-o", "sim.vvp", "block.v", "waves.v"], cwd=directory)

    directory = build_once(
        _get_cache_entry(design.module, design.directory.name, compiler), run_iverilog
    )
    return [
        compiler.path.with_name("vvp"),
        *("-m", cocotb_config.lib_entry("vpi", "icarus"), directory / "sim.vvp"),
        *(["-fst", f"+waves={waves}"] if waves else ["-none"]),
    ]


def build_for_verilator(design: Design, expose_state: bool, waves: Path | None) -> Command:
    """Compile ``design`` with Verilator and return the command that simulates it.

    ``expose_state`` makes every signal visible through VPI. ``waves`` is the FST file to write.
    """
    from cocotb_tools import config as cocotb_config

    traced, libraries = waves is not None, cocotb_config.libs_dir
    objects = [_compile_model(design, expose_state, traced), _compile_runtime(traced)]

    def link_executable(directory: Path) -> None:
        """Link ``objects`` with cocotb's VPI library to ``sim`` in ``directory``."""
        compiler = find_tool("c++")
        flags = [f"-L{libraries}", "-Xlinker", "-rpath", "-Xlinker", str(libraries)]
        if traced:
            flags += get_fst_link_flags()
        flags += get_cxx_library_flags()
        command: Command = [compiler.path, "-pthread", "-rdynamic", *objects, *flags]
        run_tool([*command, "-lcocotbvpi_verilator", "-o", "sim"], cwd=directory)

    # Only this last step depends on where cocotb is installed.
    directory = build_once(
        _get_cache_entry(f"{design.module}-linked", objects, libraries), link_executable
    )
    command: Command = [directory / "sim"]
    if waves:
        command += ["--trace", "--trace-file", waves]
    return command


SIMULATORS = {"icarus": build_for_icarus, "verilator": build_for_verilator}


def _compile_model(design: Design, expose_state: bool, traced: bool) -> Path:
    """Return the cached object file of the Verilated ``design`` and cocotb's ``main``."""
    from cocotb_tools import config as cocotb_config

    def build_model_object(directory: Path) -> None:
        """Verilate the design, and compile it to ``unit.o`` in ``directory``."""
        visible = (
            [("*", "*")] if expose_state else [(design.module, "*"), ("*", f"*{ARRAY_SUFFIX}")]
        )
        rules = [f'public_flat_rw -module "{module}" -var "{name}"' for module, name in visible]
        (directory / "block.vlt").write_text("\n".join(("`verilator_config", *rules, "")))
        (directory / "block.v").write_text(design.verilog.read_text())
        flags = list(_VERILATOR_FLAGS)
        if traced:
            flags += ["--trace-fst", "--trace-max-array", "64"]
        sources = ["--top-module", design.module, "block.vlt", "block.v"]
        run_tool([find_tool("verilator").path, *flags, *sources], cwd=directory)
        main = cocotb_config.share_dir / "lib" / "verilator" / "verilator.cpp"
        _compile_unit(directory, [*sorted(directory.glob("Vtop*.cpp")), main], traced, "-O0")
        for path in directory.glob("Vtop*"):
            path.unlink()

    key = (
        design.directory.name,
        expose_state,
        traced,
        find_tool("verilator"),
        find_tool("c++"),
        version("cocotb"),
    )
    return build_once(_get_cache_entry(design.module, key), build_model_object) / "unit.o"


def _compile_runtime(traced: bool) -> Path:
    """Return the cached object file of Verilator's run-time library."""
    names = ["verilated", "verilated_threads", "verilated_dpi", "verilated_vpi"]
    if traced:
        names.append("verilated_fst_c")
    sources = [Path(f"{name}.cpp") for name in names]
    directory = _get_cache_entry("runtime", traced, find_tool("verilator"), find_tool("c++"))
    return (
        build_once(directory, lambda directory: _compile_unit(directory, sources, traced, "-O1"))
        / "unit.o"
    )


def _compile_unit(
    directory: Path, sources: Sequence[Path], traced: bool, optimization_flag: str
) -> None:
    """Compile ``sources`` as one translation unit, to ``unit.o`` in ``directory``."""
    (directory / "unit.cpp").write_text("".join(f'#include "{source}"\n' for source in sources))
    include = get_verilator_root() / "include"
    flags = [*_COMPILER_FLAGS, optimization_flag, "-I.", f"-I{include}", f"-I{include / 'vltstd'}"]
    if traced:
        flags += ["-DVM_TRACE=1", "-DVM_TRACE_FST=1", *get_library_flags()[0]]
    run_tool([find_tool("c++").path, *flags, "-c", "unit.cpp"], cwd=directory)


def _get_cache_entry(name: str, *key: object) -> Path:
    """Return the cache directory for ``name``, keyed by ``key`` and by this module's source."""
    return (
        ensure_cache_directory("benches")
        / f"{name}-{compute_digest(key, Path(__file__).read_bytes())}"
    )
