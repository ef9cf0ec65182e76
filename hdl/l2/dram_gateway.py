"""The crossbar between a group of L2 banks and the DRAM channels."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import divide, get_block_from_bank
from godsont.hdl.config import ChipConfig
from godsont.hdl.dram.ports import Burst, gather, scatter
from godsont.hdl.dram_mapping import BLOCK_BITS, channel_of
from godsont.hdl.l2.layout import LINE_ROWS, Beat, join_block_index, split_block_index
from godsont.hdl.lib.register import add_register
from godsont.hdl.lib.register_file import add_read_port, add_register_file, add_write_port
from godsont.hdl.links import Link, LinkInterface
from godsont.integers import ceil_div

_MAX_GATEWAYS = 8


def count_gateways(config: ChipConfig) -> int:
    """Return the number n of gateways. Bank ``b`` is on port ``b

    n`` of gateway ``b % n``.
    """
    return min(config.l2_banks, _MAX_GATEWAYS)


class Gateway(wiring.Component):
    """Convert between the banks' 16-byte beats and the DRAM channels' 64-byte bursts.

    The two directions share no resource, and a bank always accepts a beat, so neither can deadlock.

    Ports:
        index: This gateway's index, a constant.
        from_bank<n>: :class:`Beat` requests from the bank on port n.
        to_bank<n>: Their replies.
        requests<n>: :class:`Burst` requests to DRAM channel n.
        replies<n>: Their replies.
        idle: High when the next clock would change no state.

    Latency: two cycles each way, at one beat per cycle.
    Combinational paths: none.
    Errors: none.
    """

    index: Signal
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._config = config
        self._port_count = ceil_div(config.l2_banks, count_gateways(config))
        banks, channels = range(self._port_count), range(config.dram_channels)
        super().__init__(
            {
                "index": In(range(_MAX_GATEWAYS)),
                **{f"from_bank{port}": In(Link(Beat)) for port in banks},
                **{f"to_bank{port}": Out(Link(Beat)) for port in banks},
                **{f"requests{channel}": Out(Link(Burst)) for channel in channels},
                **{f"replies{channel}": In(Link(Burst)) for channel in channels},
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.idle.eq(self._forward_requests(m) & self._forward_replies(m))
        return m

    def _forward_requests(self, m: Module) -> Value:
        """Assemble the banks' beats into bursts for their channels; return whether this is idle."""
        config = self._config
        beats, port, inputs_idle = gather(m, "beats_in", self._get_links("from_bank"), Beat)
        beat = beats.payload
        block = Signal(BLOCK_BITS)
        links, channel = self._get_links("requests"), channel_of(config, block)
        bursts, outputs_idle = scatter(m, "bursts_out", links, Burst, channel)

        # Each bank has its own burst assembly buffer, so the banks' beats may interleave.
        rows = []
        for row in range(LINE_ROWS - 1):
            row_buffer = add_register_file(
                m, f"burst_row{row}", len(beat.data), max(self._port_count, 2)
            )
            add_write_port(m, row_buffer, port, beat.data, beats.valid & (beat.row == row))
            rows.append(add_read_port(m, row_buffer, port))
        last = beat.row == LINE_ROWS - 1
        bank = port * count_gateways(config) + add_register(m, "local_index", self.index)
        m.d.comb += [
            block.eq(
                get_block_from_bank(
                    config, bank, join_block_index(config, beat.line.tag, beat.line.set)
                )
            ),
            beats.ready.eq(~last | bursts.ready),
            bursts.valid.eq(beats.valid & last),
            bursts.payload.data.eq(Cat(*rows, beat.data)),
            bursts.payload.mask.eq(beat.mask),
            bursts.payload.tag.eq(port),
            bursts.payload.block.eq(block),
            bursts.payload.write.eq(beat.write),
        ]
        return inputs_idle & outputs_idle

    def _forward_replies(self, m: Module) -> Value:
        """Split the channels' replies into beats for their banks; return whether this is idle."""
        config = self._config
        bursts, _, inputs_idle = gather(m, "bursts_in", self._get_links("replies"), Burst)
        burst = bursts.payload
        row = Signal(range(LINE_ROWS))
        beats, outputs_idle = scatter(m, "beats_out", self._get_links("to_bank"), Beat, burst.tag)
        beat = beats.payload
        tag, set_index = split_block_index(config, divide(burst.block, config.l2_banks)[0])
        m.d.comb += [
            beats.valid.eq(bursts.valid),
            bursts.ready.eq(beats.ready & (beat.row == LINE_ROWS - 1)),
            beat.row.eq(row | burst.write.replicate(len(row))),
            beat.data.eq(burst.data.word_select(row, len(beat.data))),
            beat.line.tag.eq(tag),
            beat.line.set.eq(set_index),
            beat.write.eq(burst.write),
        ]
        with m.If(beats.valid & beats.ready):
            m.d.sync += row.eq(beat.row + 1)
        return inputs_idle & outputs_idle

    def _get_links(self, prefix: str) -> list[LinkInterface]:
        """Return the ports whose names start with ``prefix``, in order."""
        return [getattr(self, name) for name in self.signature.members if name.startswith(prefix)]
