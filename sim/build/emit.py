"""Convert an Amaranth component to Verilog with the same initial state in every simulator."""

import re
import sys
from copy import copy
from pathlib import Path
from typing import Any

from amaranth import Elaboratable, Value
from amaranth.back import rtlil  # type: ignore[attr-defined]
from amaranth.hdl import Fragment, MemoryData
from amaranth.lib import wiring

from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.hdl.netlist import format_port_name
from godsont.sim.build.cache import check_free_space, compute_digest
from godsont.sim.util.processes import run_tool

MODULE_PREFIX = "godsont_"
UNKNOWN_RAM_MACRO = "GODSONT_UNKNOWN_RAM"
# Processes stay processes: as multiplexers they would evaluate every branch. The second round
# turns those that the first left without a condition into `assign` statements.
_YOSYS_SCRIPT = (
    "read_rtlil {0}.il; proc -nomux -norom {1}; proc_prune; proc_clean; memory_collect; "
    "clean_zerowidth; write_verilog -norename -noattr {0}.v"
)
_TRIGGER = "start_up"
_YOSYS_TRIGGER = r"\\\$auto\$verilog_backend\S+ "
# A non-blocking assignment comes after every block has begun to wait; an initializer need not.
_DECLARE_TRIGGER = f"""  reg {_TRIGGER} = 0;
`ifndef SYNTHESIS
`ifndef VERILATOR
  initial {_TRIGGER} <= 1;
`endif
`endif
"""
# Verilator starts from zeros without being told, and a RAM that is never touched costs it nothing.
# A bench may have filled some rows already.
_CLEAR_RAM = rf"""\g<0>`ifndef SYNTHESIS
`ifndef VERILATOR
`ifndef {UNKNOWN_RAM_MACRO}
  integer \g<name>_row;
  initial for (\g<name>_row = 0; \g<name>_row <= \g<last>; \g<name>_row = \g<name>_row + 1)
    if (^\g<name>[\g<name>_row] === 1'bx) \g<name>[\g<name>_row] = 0;
`endif
`endif
`endif
"""


class _PlainPorts(Elaboratable):
    """A component under a flat signature whose names have no double underscores."""

    def __init__(self, component: Any) -> None:
        self._component = component
        members = {}
        for path, member, value in component.signature.flatten(component):
            signal: Any = Value.cast(value)
            members[format_port_name(path)] = member.flow(signal.shape(), init=signal.init)
            setattr(self, format_port_name(path), signal)
        self.signature = wiring.Signature(members)

    def elaborate(self, platform: object) -> Any:
        fragment = Fragment.get(self._component, platform)  # type: ignore[no-untyped-call]
        drop_ram_contents(fragment)
        return fragment


def drop_ram_contents(fragment: Any) -> None:
    """Remove the initial contents of each ``Ram``, which Amaranth would emit bit by bit."""
    for child, name, _ in fragment.subfragments:
        if hasattr(child, "_data") and (name or "").endswith(ARRAY_SUFFIX):
            child._data = copy(child._data)
            child._data._init = MemoryData.Init([], shape=child._data.shape, depth=0)
        drop_ram_contents(child)


def to_rtlil(component: Any, module: str) -> str:
    """Return the RTLIL of ``component``. Its submodules are named ``<module>_<path>``."""
    text: str = rtlil.convert(_PlainPorts(component), name=module, emit_src=False)
    text = re.sub(
        rf'  cell \$meminit_v2 \S+\n    parameter \\MEMID "[^"]*{ARRAY_SUFFIX}"\n.*?\n  end\n',
        "",
        text,
        flags=re.DOTALL,
    )
    text = re.sub(rf"\\{module}\.\S+", lambda name: re.sub(r"[.$]", "_", name[0]), text)
    # Verilog is cached by this text, and depends on this file too.
    return f"# {compute_digest(Path(__file__).read_bytes())}\n{text}"


def write_verilog(rtlil_text: str, path: Path, *, fold_constants: bool = True) -> None:
    """Convert ``rtlil_text`` with Amaranth's built-in Yosys. ``path`` must end in ``.v``."""
    source = path.with_suffix(".il")
    source.write_text(_remove_empty_wires(rtlil_text))
    try:
        script = _YOSYS_SCRIPT.format(path.stem, "" if fold_constants else "-noopt")
        run_tool(
            [sys.executable, "-m", "godsont.sim.build.builtin_yosys", "-q", "-p", script],
            cwd=path.parent,
        )
        check_free_space(path.parent)
    finally:
        source.unlink()
    modules = re.split(r"^(?=module )", path.read_text(), flags=re.MULTILINE)
    path.write_text("".join(_initialize_memories(_add_startup_trigger(text)) for text in modules))


def _add_startup_trigger(module: str) -> str:
    """Make every ``always @*`` block run at the start, and not only once an input changes."""
    module = re.sub(rf"  reg {_YOSYS_TRIGGER} = 0;\n", _DECLARE_TRIGGER, module)
    module = re.sub(_YOSYS_TRIGGER, _TRIGGER, module)
    # The unconditional bits of a register get a block of their own, which may have no input at
    # all. They join the block that drives the other bits.
    for block, statement, name in re.findall(r"(  always @\*\n(    (\S+?) ?[\[ ].*\n))", module):
        module = module.replace(block, "")
        target = re.search(rf"^ +(?:{{ )?{re.escape(name)} ?\[.* = ", module, re.MULTILINE)
        assert target, f"nothing else drives {name}"
        end = module.index("\n  end\n", target.start()) + 1
        module = module[:end] + statement + module[end:]
    return module


def _initialize_memories(verilog: str) -> str:
    """Start RAMs, and the registers of all read ports, at zero in a four-state simulator."""
    # These are the only registers to which Yosys gives neither a name nor an initial value.
    verilog = re.sub(r"^(  reg (?:\[\d+:0\] )?_\d+_);$", r"\1 = 0;", verilog, flags=re.MULTILINE)
    array = rf"^  reg (?:\[\d+:0\] )?(?P<name>\w+{ARRAY_SUFFIX}) \[(?P<last>\d+):0\];\n"
    return re.sub(array, _CLEAR_RAM, verilog, flags=re.MULTILINE)


def _remove_empty_wires(rtlil_text: str) -> str:
    """Remove zero-width wires, which Verilog lacks: ``[-1:0]`` is two undriven bits."""

    def clean(module: re.Match[str]) -> str:
        """Return the RTLIL of ``module`` with each zero-width wire replaced by ``{ }``."""
        text = module[0]
        for line, name in re.findall(
            r"^((?:  attribute .*\n)*  wire width 0 (?:.* )?(\S+)\n)", text, flags=re.MULTILINE
        ):
            text = re.sub(rf"(?<= ){re.escape(name)}(?=\s)", "{ }", text.replace(line, ""))
        return text

    if "  wire width 0 " not in rtlil_text:
        return rtlil_text
    return re.sub(r"^module .*?^end$", clean, rtlil_text, flags=re.MULTILINE | re.DOTALL)
