"""Generate a netlist's structural top module, without elaborating its blocks."""

from collections.abc import Mapping
from typing import NamedTuple

from godsont.hdl.links import NOW_BITS
from godsont.hdl.netlist import BlockKind, Netlist, Port


class ModuleHeader(NamedTuple):
    """A module's name and the widths of its ports, apart from ``clk`` and ``rst``."""

    module: str
    inputs: dict[str, int]
    outputs: dict[str, int]


def generate_top_module(
    netlist: Netlist, module: str, headers: Mapping[BlockKind, ModuleHeader]
) -> tuple[ModuleHeader, str]:
    """Return the header and Verilog of a module that instantiates and connects ``netlist``.

    Each net is named after its driver. Unconnected inputs are tied to their strap values, or to 0.
    """
    top = ModuleHeader(module, {}, {})
    nets: dict[str, dict[str, str]] = {name: {} for name in netlist.blocks}
    wires: dict[str, int] = {}

    def get_header(port: Port) -> ModuleHeader:
        """Return the module header of the block that ``port`` belongs to."""
        return headers[netlist.blocks[port.block].kind]

    for name, port in netlist.exports.items():
        for top_ports, block_ports in (
            (top.inputs, get_header(port).inputs),
            (top.outputs, get_header(port).outputs),
        ):
            for suffix, width in _select_member_ports(block_ports, port.member).items():
                top_ports[name + suffix] = width
                nets[port.block][port.member + suffix] = name + suffix
    for ends in netlist.links:
        for driver, receiver in (ends, ends[::-1]):
            driven = _select_member_ports(get_header(driver).outputs, driver.member)
            if driven != _select_member_ports(get_header(receiver).inputs, receiver.member):
                raise ValueError(f"{driver} and {receiver} are linked but have different ports")
            for suffix, width in driven.items():
                net = f"{driver.block}_{driver.member}{suffix}"
                wires[net] = width
                nets[driver.block][driver.member + suffix] = net
                nets[receiver.block][receiver.member + suffix] = net

    ports = ["input clk", "input rst"]
    ports += [f"input {_format_declaration(name, width)}" for name, width in top.inputs.items()]
    ports += [f"output {_format_declaration(name, width)}" for name, width in top.outputs.items()]
    lines = [f"module {module} (", ",\n".join(f"  {port}" for port in ports), ");"]
    if any("now" in header.inputs for header in headers.values()):
        lines.append(f"  reg {_format_declaration('now', NOW_BITS)} = 0;")
        lines.append("  always @(posedge clk) now <= rst ? 0 : now + 1;")
    lines += [f"  wire {_format_declaration(name, width)};" for name, width in wires.items()]
    for name, block in netlist.blocks.items():
        header = headers[block.kind]
        pins = {"clk": "clk", "rst": "rst"}
        for pin, width in header.inputs.items():
            pins[pin] = pin if pin == "now" else f"{width}'d{block.straps.get(pin, 0)}"
        pins |= dict.fromkeys(header.outputs, "") | nets[name]
        connections = ",\n".join(f"    .{pin}({net})" for pin, net in pins.items())
        lines += [f"  {header.module} {name} (", connections, "  );"]
    return top, "\n".join((*lines, "endmodule\n"))


def _select_member_ports(ports: Mapping[str, int], member: str) -> dict[str, int]:
    """Return the widths of the ports of the link or stream ``member``, keyed by name suffix."""
    suffixes = {
        name.removeprefix(member): width for name, width in ports.items() if name.startswith(member)
    }
    return {
        suffix: width
        for suffix, width in suffixes.items()
        if suffix in ("_valid", "_ready", "_credit", "_payload") or suffix.startswith("_payload_")
    }


def _format_declaration(name: str, width: int) -> str:
    """Return ``name`` with the Verilog range for ``width`` bits."""
    return name if width == 1 else f"[{width - 1}:0] {name}"
