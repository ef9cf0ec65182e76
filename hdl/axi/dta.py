"""The chip's DTA as a DMA engine between an AXI4 bus and a local SRAM."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.errors import UsageError
from godsont.hdl.address_map import PACKET_BYTES
from godsont.hdl.axi.bus import AXI, DATA_BITS
from godsont.hdl.axi.control import CONTROL_BUS, ControlPort
from godsont.hdl.axi.master import BurstMaster
from godsont.hdl.config import ChipConfig
from godsont.hdl.dta.dta import get_dta_kind
from godsont.hdl.links import SignalBundle
from godsont.hdl.netlist import BlockKind


class AxiDta(wiring.Component):
    """A DMA engine between an AXI4 bus and a local SRAM.

    The SRAM has ``spm_bytes`` bytes and is mapped at ``SPM_BASE``, like the scratchpad of node 0.

    Ports:
        s_axil: The AXI4-Lite slave port for the registers.
        m_axi: The AXI4 master port for the remote side.
        sram: The local side, as the port of a :class:`Ram`: read data is valid in the next cycle.
        irq: The interrupt; see :class:`ControlPort`.

    Latency: see :class:`ControlPort` and :class:`BurstMaster`; then one beat per cycle.
    Combinational paths: none.
    Errors: an error response ends the transfer, with ``UNMAPPED`` in the status register.
    """

    s_axil: SignalBundle
    m_axi: SignalBundle
    sram: SignalBundle
    irq: Signal

    def __init__(self, config: ChipConfig) -> None:
        if not config.spm_bytes:
            raise UsageError("spm_bytes is 0, but the AXI DTA needs an SRAM; set it to that size")
        self._config = config
        sram = wiring.Signature(
            {
                "row": Out(range(config.spm_bytes // PACKET_BYTES)),
                "read": Out(1),
                "write_mask": Out(4),
                "write_data": Out(DATA_BITS),
                "read_data": In(DATA_BITS),
            }
        )
        super().__init__(
            {"s_axil": In(CONTROL_BUS), "m_axi": Out(AXI), "sram": Out(sram), "irq": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.dta = dta = get_dta_kind(self._config).create(self._config)
        m.submodules.control = control = ControlPort()
        m.submodules.master = master = BurstMaster()
        wiring.connect(m, wiring.flipped(self.s_axil), control.axi)
        wiring.connect(m, control.command, dta.command)
        wiring.connect(m, dta.reply, control.reply)
        wiring.connect(m, dta.requests, master.requests)
        wiring.connect(m, master.responses, dta.responses)
        wiring.connect(m, master.axi, wiring.flipped(self.m_axi))

        write = dta.spm_write
        m.d.comb += [
            control.done.eq(dta.done.valid),
            self.irq.eq(control.irq),
            dta.spm_read.ready.eq(~write.valid),
            dta.spm_data.eq(self.sram.read_data),
            self.sram.row.eq(Mux(write.valid, write.payload.row, dta.spm_read.payload)),
            self.sram.read.eq(dta.spm_read.valid & dta.spm_read.ready),
            self.sram.write_mask.eq(Mux(write.valid, write.payload.write_mask, 0)),
            self.sram.write_data.eq(write.payload.data),
        ]
        return m


AXI_DTA = BlockKind("axi_dta", AxiDta)
