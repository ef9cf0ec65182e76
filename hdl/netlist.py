# amaranth: UnusedElaboratable=no
"""A machine as data: block instances and the links between them.

The flat Amaranth top, the exported Verilog and the engine's wiring all come from a netlist.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from amaranth import Module, Signal
from amaranth.lib import wiring

from godsont.hdl.links import NOW_BITS


@dataclass(frozen=True)
class BlockKind:
    """A component class and its options. It is built as ``component(config, **options)``."""

    name: str
    component: Callable[..., wiring.Component]
    options: tuple[tuple[str, Any], ...] = ()

    def create(self, config: Any) -> Any:
        """Return a new instance of the component for ``config``."""
        return self.component(config, **dict(self.options))


@dataclass(frozen=True)
class Block:
    """An instance. ``straps`` are constant inputs; ``tile`` groups adjacent blocks."""

    name: str
    kind: BlockKind
    tile: int
    straps: Mapping[str, int] = field(default_factory=dict)


class Port(NamedTuple):
    """A ``Pulse`` or ``Link`` member of a block."""

    block: str
    member: str


@dataclass
class Netlist:
    """A machine's block instances and the links between them.

    ``config`` is a dataclass. ``exports`` are the ports that face the outside, by name.
    """

    config: Any
    blocks: dict[str, Block] = field(default_factory=dict)
    links: list[tuple[Port, Port]] = field(default_factory=list)
    exports: dict[str, Port] = field(default_factory=dict)

    def add(self, name: str, kind: BlockKind, tile: int, **straps: int) -> None:
        """Add block ``name`` of ``kind`` to ``tile``, with ``straps`` as its constant inputs."""
        self.blocks[name] = Block(name, kind, tile, straps)

    def link(self, sender: str, output: str, receiver: str, input: str) -> None:
        """Connect port ``output`` of block ``sender`` to port ``input`` of block ``receiver``."""
        self.links.append((Port(sender, output), Port(receiver, input)))

    @property
    def kinds(self) -> list[BlockKind]:
        """The distinct block kinds, in order of first use."""
        return list(dict.fromkeys(block.kind for block in self.blocks.values()))


def format_port_name(path: Iterable[str | int]) -> str:
    """Return the Verilog name of the signature member at ``path``."""
    return "_".join(map(str, path))


class FlatTop(wiring.Component):
    """A whole netlist as one component, with the cycle counter that feeds each ``now`` input.

    ``create`` makes each block; by default it is the Amaranth component itself.

    Ports:
        <export>: The block port that ``netlist.exports`` gives this name.

    Latency: that of the blocks; a link adds none.
    Combinational paths: none beyond those of the blocks.
    Errors: those of the blocks.
    """

    def __init__(self, netlist: Netlist, create: Callable[[BlockKind], Any] | None = None) -> None:
        self._netlist = netlist
        self.blocks = {
            name: create(block.kind) if create else block.kind.create(netlist.config)
            for name, block in netlist.blocks.items()
        }
        super().__init__(
            {
                name: self.blocks[port.block].signature.members[port.member]
                for name, port in netlist.exports.items()
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        now = Signal(NOW_BITS)
        m.d.sync += now.eq(now + 1)
        for name, component in self.blocks.items():
            m.submodules[name] = component
            inputs: dict[str, Any] = dict(self._netlist.blocks[name].straps)
            if "now" in component.signature.members:
                inputs["now"] = now
            m.d.comb += [getattr(component, member).eq(value) for member, value in inputs.items()]
        for sender, receiver in self._netlist.links:
            wiring.connect(m, self._get_interface(sender), self._get_interface(receiver))
        for name, port in self._netlist.exports.items():
            wiring.connect(m, wiring.flipped(getattr(self, name)), self._get_interface(port))
        return m

    def _get_interface(self, port: Port) -> Any:
        """Return the interface object that ``port`` names."""
        return getattr(self.blocks[port.block], port.member)
