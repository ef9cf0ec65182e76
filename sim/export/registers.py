"""The register map as a C header and as a page of the manual.

``python -m godsont.sim.export.registers > docs/registers.md`` writes the page.
"""

from collections.abc import Iterable
from enum import IntEnum, IntFlag

from godsont.hdl import registers
from godsont.hdl.address_map import GLOBAL_BASE, PACKET_BYTES, SPM_BASE, SPM_OFFSET_BITS
from godsont.hdl.axi.control import DTA_PAGE, IRQ, IRQ_ENABLE
from godsont.hdl.config import ChipConfig
from godsont.hdl.registers import PAGE_SHIFT, REGISTERS, Register

_FIELD_ENUMS: dict[str, type[IntEnum] | type[IntFlag]] = {
    "DTA_START": registers.DtaStart,
    "DTA_STATUS": registers.DtaStatus,
    "FAULT": registers.Fault,
}
_AXI_REGISTERS = [
    *(register for register in REGISTERS if register.address - DTA_PAGE in range(1 << PAGE_SHIFT)),
    IRQ,
    IRQ_ENABLE,
]


def generate_c_header(config: ChipConfig) -> str:
    """Return a C header with the chip's sizes, address map, registers and register fields."""
    lines = ["#ifndef GODSONT_REGISTERS_H", "#define GODSONT_REGISTERS_H"]

    def define_macro(name: str, value: int, comment: str = "") -> None:
        """Append ``#define GODSONT_<name>`` with ``value`` in hexadecimal to ``lines``."""
        line = f"#define GODSONT_{name:<24} {value:#010x}u"
        if comment:
            line += f"  /* {comment} */"
        lines.append(line)

    lines.append("\n/* This chip. */")
    for name in ("mesh_width", "mesh_height", "cores", "spm_bytes", "memory_bytes"):
        lines.append(f"#define GODSONT_{name.upper():<24} {getattr(config, name)}u")
    lines.append("\n/* Memory. */")
    define_macro("GLOBAL_BASE", GLOBAL_BASE)
    define_macro("SPM_BASE", SPM_BASE, "Of node 0; a node is y << 4 | x")
    define_macro("SPM_STRIDE", 1 << SPM_OFFSET_BITS, "From one node's scratchpad to the next")
    define_macro("PACKET_BYTES", PACKET_BYTES)
    lines.append("\n/* The 32-bit registers of a tile, by address. */")
    for register in REGISTERS:
        define_macro(register.name, register.address, f"{register.access}: {register.doc}")
        if register.words > 1:
            define_macro(f"{register.name}_WORDS", register.words, "The size of the window")
    lines.append("\n/* The registers of the AXI DTA, by offset. */")
    for register in _AXI_REGISTERS:
        define_macro(f"AXI_{register.name}", register.address - DTA_PAGE)
    lines.append("\n/* Their fields. */")
    for prefix, values in _FIELD_ENUMS.items():
        for name, member in values.__members__.items():
            define_macro(f"{prefix}_{name}", member.value)
    define_macro("DTA_FAULT_SHIFT", registers.DTA_FAULT_SHIFT)
    return "\n".join((*lines, "\n#endif\n"))


def generate_manual_page() -> str:
    """Return the Markdown of docs/registers.md."""
    parts = [
        "# Registers",
        "This page is generated from `hdl/registers.py` by\n"
        "`python -m godsont.sim.export.registers > docs/registers.md`.\n"
        "`godsont verilog` writes the same names into `godsont_registers.h`, after `GODSONT_`.",
        "## A tile",
        "Every core sees its own tile's registers at these addresses. An access is one aligned\n"
        "32-bit word. The number of words is the size of the window; a config may fill less of it.",
        _format_register_table("Address", REGISTERS, base=0),
        "## The AXI DTA",
        "The DTA of [`godsont verilog dta --bus axi`](verilog.md#the-dta-on-axi) has these\n"
        "offsets on its AXI4-Lite port. In the header their names start with `GODSONT_AXI_`.",
        _format_register_table("Offset", _AXI_REGISTERS, base=DTA_PAGE),
    ]
    for prefix, values in _FIELD_ENUMS.items():
        rows = [
            (f"`{prefix}_{name}`", f"`{member.value:#04x}`")
            for name, member in values.__members__.items()
        ]
        summary = (values.__doc__ or "").replace(":class:", "").replace("``", "`")
        parts += [f"## `{prefix}`", summary, _format_table(("Name", "Value"), rows)]
    return "\n\n".join(parts) + "\n"


def _format_register_table(title: str, entries: Iterable[Register], base: int) -> str:
    """Return a Markdown table of ``entries``, with addresses relative to ``base``."""
    rows = [
        (
            f"`{entry.address - base:#04x}`",
            f"`{entry.name}`",
            entry.access,
            str(entry.words),
            entry.doc,
        )
        for entry in entries
    ]
    return _format_table((title, "Name", "Access", "Words", "Meaning"), rows)


def _format_table(titles: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    """Return a Markdown table with the column ``titles`` and ``rows``."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (titles, ["---"] * len(titles), *rows))


if __name__ == "__main__":
    print(generate_manual_page(), end="")
