"""Catalog entries for the chip, its network and the submodules of its blocks."""

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from godsont.errors import UsageError
from godsont.hdl.axi.dta import AXI_DTA
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.config import ChipConfig
from godsont.hdl.core.scratchpad import Scratchpad
from godsont.hdl.dta.dta import get_dta_kind
from godsont.hdl.fpu.adder import Adder
from godsont.hdl.fpu.fma import Fma
from godsont.hdl.l2.sync import SyncUnit
from godsont.hdl.netlist import BlockKind
from godsont.hdl.noc.network import get_router_kind
from godsont.hdl.noc.standalone import build_noc_netlist
from godsont.sim.export.blocks import Block


def _create_adder(config: ChipConfig) -> Adder:
    """Return an adder with the pipeline depth that it has in the core."""
    # In the core, the register file is the last of the `fp_latency` stages.
    return Adder(latency=config.fp_latency - 1)


def _create_fma(config: ChipConfig) -> Fma:
    """Return an FMA unit with the pipeline depth that it has in the core."""
    return Fma(latency=config.fp_latency - 1)


class Fpu(wiring.Component):  # type: ignore[type-arg]
    """The core's adder and FMA unit, side by side and independent.

    Ports:
        adder: The ports of the :class:`Adder`.
        fma: The ports of the :class:`Fma`.

    Latency: ``fp_latency - 1`` enabled clocks.
    Combinational paths: operands to ``result`` if ``fp_latency`` is 1; otherwise none.
    Errors: none; there are no exception flags.
    """

    def __init__(self, config: ChipConfig) -> None:
        self._units: dict[str, Adder | Fma] = {
            "adder": _create_adder(config),
            "fma": _create_fma(config),
        }
        super().__init__({name: Out(unit.signature) for name, unit in self._units.items()})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, unit in self._units.items():
            m.submodules[name] = unit
            wiring.connect(m, unit, wiring.flipped(getattr(self, name)))
        return m


def create_scratchpad(config: ChipConfig) -> Scratchpad:
    """Return a scratchpad of ``config.spm_bytes``, which must not be 0."""
    if not config.spm_bytes:
        raise UsageError("spm_bytes is 0, so this chip has no spm; set a size")
    return Scratchpad(config.spm_bytes)


def _select_dta_kind(config: ChipConfig, bus: str = "native") -> BlockKind:
    """Return the DTA's block kind for ``bus``, which is ``native`` or ``axi``."""
    if bus not in ("native", "axi"):
        raise UsageError(f"`bus` is {bus!r}; it must be native or axi")
    return AXI_DTA if bus == "axi" else get_dta_kind(config)


BLOCKS = {
    "adder": Block(lambda _: BlockKind("adder", _create_adder)),
    "fma": Block(lambda _: BlockKind("fma", _create_fma)),
    "fpu": Block(lambda _: BlockKind("fpu", Fpu)),
    "spm": Block(lambda _: BlockKind("spm", create_scratchpad)),
    "sync": Block(lambda _: BlockKind("sync", SyncUnit)),
    "dta": Block(_select_dta_kind, options=("bus",)),
    "router": Block(get_router_kind),
    "noc": Block(build_noc_netlist, options=("payload_bits",)),
    "chip": Block(build_chip_netlist),
}
