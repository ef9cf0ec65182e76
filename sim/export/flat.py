"""A netlist as one Verilog file, built from the same modules that the engine compiles."""

from godsont.hdl.netlist import Netlist
from godsont.sim.build.cache import build_once, compute_digest, ensure_cache_directory
from godsont.sim.build.design import Design, get_design
from godsont.sim.build.emit import MODULE_PREFIX
from godsont.sim.export.structure import ModuleHeader, generate_top_module


def build_flat_design(netlist: Netlist, name: str = "chip") -> Design:
    """Write the Verilog of ``netlist`` to the cache and return its ``Design``.

    The top module has the ports of ``FlatTop``, and each instance is named after its block.
    """
    designs = {kind: get_design(kind, netlist.config) for kind in netlist.kinds}
    headers = {
        kind: ModuleHeader(design.module, design.inputs, design.outputs)
        for kind, design in designs.items()
    }
    top, text = generate_top_module(netlist, MODULE_PREFIX + name, headers)
    key = compute_digest(text, [design.directory.name for design in designs.values()])
    flat = Design(
        top.module,
        ensure_cache_directory("verilog") / f"{top.module}-{key}",
        top.inputs,
        top.outputs,
    )

    def write_verilog(_: object) -> None:
        """Write the top module and every block's module to ``flat.verilog``."""
        parts = [design.verilog.read_text() for design in designs.values()]
        flat.verilog.write_text("\n".join((text, *parts)))

    build_once(flat.directory, write_verilog)
    return flat
