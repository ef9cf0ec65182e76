"""The Verilog of each kind of block, cached by its sources and the config fields that it reads."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from amaranth import Shape
from amaranth.lib import wiring

from godsont.hdl.netlist import BlockKind, format_port_name
from godsont.sim.build import emit
from godsont.sim.build.cache import build_once, compute_digest, get_entry_path, is_built
from godsont.sim.build.index import RecordIndex, get_amaranth_versions


@dataclass(frozen=True)
class Design:
    """A Verilog module in the cache. ``inputs`` and ``outputs`` map port names to widths.

    ``user_classes`` names the user-defined classes in it. They may depend on anything, so such a
    design is elaborated for every run, and the engine audits its ``idle`` output.
    """

    module: str
    directory: Path
    inputs: dict[str, int]
    outputs: dict[str, int]
    user_classes: tuple[str, ...] = ()

    @property
    def verilog(self) -> Path:
        """The path of the module's Verilog file in the cache."""
        return self.directory / f"{self.module}.v"


def find_cached_design(kind: BlockKind, config: Any) -> Design | None:
    """Return the design if an earlier elaboration read the same values from its ``config``."""
    record = RecordIndex(kind, config, __name__).load()
    if record is None:
        return None
    directory = get_entry_path("verilog", record["entry"])
    if not is_built(directory):
        return None
    return Design(record["module"], directory, record["inputs"], record["outputs"])


def elaborate_design(kind: BlockKind, config: Any) -> tuple[Design, Callable[[], None]]:
    """Elaborate ``kind``; return its design and a function, for any thread, that writes it."""
    index, module = RecordIndex(kind, config, __name__), emit.MODULE_PREFIX + kind.name
    with index.track_elaboration() as component:
        rtlil = emit.to_rtlil(component, module)
    design = replace(describe_design(component, module, rtlil), user_classes=index.user_classes)

    def write_verilog() -> None:
        """Convert the RTLIL to Verilog unless it is cached, and record it in the index."""
        build_once(design.directory, lambda _: emit.write_verilog(rtlil, design.verilog))
        record = {name: asdict(design)[name] for name in ("module", "inputs", "outputs")}
        index.store({**record, "entry": design.directory.name})

    return design, write_verilog


def get_design(kind: BlockKind, config: Any) -> Design:
    """Return the design of ``kind``, and write its Verilog if the cache lacks it."""
    if design := find_cached_design(kind, config):
        return design
    design, write_verilog = elaborate_design(kind, config)
    write_verilog()
    return design


def describe_design(component: Any, module: str, rtlil: str) -> Design:
    """Return the ports of an elaborated ``component`` and the cache entry for its Verilog."""
    ports: dict[Any, dict[str, int]] = {wiring.In: {}, wiring.Out: {}}
    for path, member, _ in component.signature.flatten(component):
        ports[member.flow][format_port_name(path)] = Shape.cast(member.shape).width
    directory = get_entry_path(
        "verilog", f"{module}-{compute_digest(rtlil, get_amaranth_versions())}"
    )
    return Design(module, directory, ports[wiring.In], ports[wiring.Out])
