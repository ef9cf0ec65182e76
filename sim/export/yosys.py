"""Synthesize one module with Yosys, and read its reports."""

import json
import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from godsont.errors import ToolError, UsageError, WrongResultError
from godsont.sim.build.cache import build_once, compute_digest, ensure_cache_directory
from godsont.sim.build.toolchain import find_tool
from godsont.sim.export.modules import RAM_PREFIX
from godsont.sim.util.processes import run_tool

_TRANSISTORS_IN_NAND2 = 4
_LATCHES = "t:$*latch* t:$sr %u"
_SIMULATOR_OUTPUTS = "o:counters_* o:idle o:alarm"
# The latch and loop checks precede ABC, which would silently break a loop. Loops are detected
# at gate level, because one output bit of a word-wide cell may legally feed another bit's input.
_FRONTEND_SCRIPT = f"""
read_verilog -lib rams.v
read_verilog block.v
hierarchy -check -top {{top}}
proc
flatten
tee -q -o latches.txt select -list {_LATCHES} %co:+[Q] w:* %i
select -assert-none {_LATCHES}
expose -evert t:{RAM_PREFIX}*
synth -nofsm -noshare -run coarse:fine
tee -q -o memories.txt dump t:$mem_v2
memory_map
opt -fast -full
techmap
opt_expr
opt_clean
tee -q -o loops.txt scc
scc -expect 0
delete -output {_SIMULATOR_OUTPUTS}
setattr -unset init
opt -fast -purge
"""
_ABC_OPTIONS = "-script +strash;dc2;map;topo"  # Minimize depth, then area at that depth.
_GENERIC_SCRIPT = f"""
dfflegalize -cell $_DFF_P_ 01
abc -g cmos {_ABC_OPTIONS}
opt_clean -purge
tee -q -o depth.txt ltp -noff
tee -q -o flip_flops.txt select -count t:$_*DFF*
tee -q -o cells.json stat -json -tech cmos
"""
# Depth is measured before the flip-flops are mapped, while Yosys can distinguish them from gates.
_LIBERTY_SCRIPT = f"""
read_liberty -lib -ignore_miss_func cells.lib
dfflibmap -prepare -liberty cells.lib
abc -liberty cells.lib {_ABC_OPTIONS}
opt_clean -purge
tee -q -o depth.txt ltp -noff
tee -q -o flip_flops.txt select -count t:$_*DFF*
dfflibmap -map-only -liberty cells.lib
tee -q -o cells.json stat -json -liberty cells.lib
"""


class Liberty(NamedTuple):
    """The absolute path and content hash of a Liberty cell library."""

    path: Path
    checksum: str

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Liberty:
        """Hash the Liberty file ``path``; raise ``UsageError`` if it is unreadable or not one."""
        try:
            text = Path(path).read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        if not re.search(rb"\blibrary\s*\(", text):
            raise UsageError(f"{path} is not a Liberty file: it has no `library (...)` group")
        return cls(Path(path).resolve(), compute_digest(text))


class InferredMemory(NamedTuple):
    """A memory that Yosys inferred outside the RAMs: ``rows`` entries of ``bits`` bits."""

    name: str
    rows: int
    bits: int


@dataclass(frozen=True)
class MappingResult:
    """The statistics of one module after technology mapping.

    ``depth`` is the maximum number of gates between two registers, RAMs or ports. The inferred
    ``memories`` are implemented as flip-flops and included in ``area``.
    """

    area: float
    cells: dict[str, int]
    flip_flops: int
    depth: int
    memories: list[InferredMemory]


def get_yosys_version() -> str:
    """Return the version line of the Yosys that synthesis uses, installing it if there is none."""
    return find_tool("yosys").version


def map_to_gates(
    top: str, verilog: str, rams: str = "", liberty: Liberty | None = None
) -> MappingResult:
    """Synthesize the module ``top`` of ``verilog``, or read the result from the cache.

    The modules in ``rams`` are black boxes.

    Raises:
        WrongResultError: The module has a latch or a combinational loop.
        UsageError: Yosys cannot map to the cells of ``liberty``.
    """
    yosys = find_tool("yosys")
    script = _FRONTEND_SCRIPT.format(top=top) + (_LIBERTY_SCRIPT if liberty else _GENERIC_SCRIPT)

    def run_yosys(directory: Path) -> None:
        """Write the sources and ``script`` to ``directory``, and run Yosys there."""
        # Fixed names keep the user's paths out of the script.
        for name, text in (("block.v", verilog), ("rams.v", rams), ("script.ys", script)):
            (directory / name).write_text(text)
        if liberty:
            (directory / "cells.lib").symlink_to(liberty.path)
        try:
            run_tool([yosys.path, "-q", "-s", "script.ys"], cwd=directory, env={"TMPDIR": "."})
        except ToolError as error:
            raise _translate_error(error, top, directory, liberty) from None

    key = compute_digest(verilog, rams, script, get_yosys_version(), liberty and liberty.checksum)
    directory = build_once(ensure_cache_directory("synthesis") / f"{top}-{key}", run_yosys)
    report: dict[str, Any] = json.loads((directory / "cells.json").read_text())["design"]
    return MappingResult(
        area=_compute_area(report, liberty),
        cells=report["num_cells_by_type"],
        flip_flops=_read_integer(directory / "flip_flops.txt", r"(\d+) objects"),
        depth=max(_read_integer(directory / "depth.txt", r"length=(-?\d+)"), 0),
        memories=_parse_memories((directory / "memories.txt").read_text()),
    )


def _translate_error(
    error: ToolError, top: str, directory: Path, liberty: Liberty | None
) -> Exception:
    """Return a specific exception for a Yosys failure, from its reports, or else ``error``."""
    latches, loops = (
        path.read_text() if path.exists() else ""
        for path in (directory / "latches.txt", directory / "loops.txt")
    )
    if latches.strip():
        names = latches.replace(f"{top}/", "").split()
        return WrongResultError(f"{top} has a latch on {', '.join(names[:5])}")
    if "Found an SCC" in loops:
        return WrongResultError(f"{top} has a combinational loop; see {directory / 'loops.txt'}")
    if liberty and loops and (reason := re.search(r"ERROR: (.*)", str(error))):
        return UsageError(f"Yosys cannot map to the cells of {liberty.path}: {reason[1]}")
    return error


def _compute_area(report: dict[str, Any], liberty: Liberty | None) -> float:
    """Return the area in Yosys's ``report``, in the units of ``liberty`` or NAND2 equivalents."""
    if not liberty:
        return int(report["estimated_num_transistors"]) / _TRANSISTORS_IN_NAND2
    if report["num_cells"] and not report.get("area"):
        raise UsageError(f"the cells of {liberty.path} have no area")
    return float(report.get("area", 0))


def _read_integer(path: Path, pattern: str) -> int:
    """Return the integer that ``pattern`` first captures in the file ``path``."""
    return int(re.findall(pattern, path.read_text())[0])


def _parse_memories(dump: str) -> list[InferredMemory]:
    """Return the memories in Yosys's ``dump`` of ``$mem_v2`` cells, sorted by name."""
    memories = []
    for name, body in re.findall(r"cell \$mem_v2 \\?(\S+)(.*?)\n  end", dump, re.DOTALL):
        parameters = dict(re.findall(r"\\(SIZE|WIDTH) (\d+)", body))
        memories.append(InferredMemory(name, int(parameters["SIZE"]), int(parameters["WIDTH"])))
    return sorted(memories)
