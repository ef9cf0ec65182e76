"""One DRAM channel."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from godsont.hdl.config.dram import DramOptions
from godsont.hdl.dram.ports import BURST_WORDS, Burst, Command, Operation, gather, scatter
from godsont.hdl.dram.reorder_queue import ReorderQueue
from godsont.hdl.dram.scheduler import Scheduler
from godsont.hdl.dram_mapping import BLOCK_BITS, COLUMN_BITS, count_channel_blocks, location_of
from godsont.hdl.flow import SyncFifo, delay
from godsont.hdl.lib.ram import Ram
from godsont.hdl.lib.register_file import add_read_port, add_register_file, add_write_port
from godsont.hdl.links import (
    NOW_BITS,
    Link,
    LinkInterface,
    Pulse,
    PulseInterface,
    SignalBundle,
    counters,
)

_MAX_REPLIES = 16  # Bursts between their command and their reply.
_TIMER_BITS = 6  # Enough for the clocks from a command to the end of its data.


class _SlotTable:
    """The storage for requests. A request occupies a slot until its data has been transferred."""

    def __init__(self, m: Module, slots: int, *, client_bits: int) -> None:
        layout = data.StructLayout(
            {"tag": 16, "block": BLOCK_BITS, "write": 1, "client": client_bits}
        )
        self.metadata = add_register_file(m, "metadata", layout, slots)
        self.columns = add_register_file(m, "columns", COLUMN_BITS, slots)
        self.masks = add_register_file(m, "masks", BURST_WORDS, slots)
        self.write_data = Ram("write_data", rows=slots, words=BURST_WORDS, ports=2)
        self.free_list = SyncFifo(exact_log2(slots), slots)
        m.submodules.write_buffer = self.write_data
        m.submodules.free_list = self.free_list


class DramController(wiring.Component):
    """Serve 64-byte bursts from one DRAM channel, for ``clients`` pairs of links.

    Every request gets one reply, on its client's link, once its data has crossed the DRAM bus.
    Writes to one block keep their order on a link, but a read and a write may be reordered: a
    client that needs their order waits for the first reply. The submodule ``storage`` models the
    devices' cells and is the only behavioural part.

    Ports:
        now: The cycle number, which gives the DRAM clock's phase.
        requests<n>: :class:`Burst` requests from client n, with ``LINK_CREDITS`` credits.
        replies<n>: Their replies, in any order.
        commands: Each :class:`Command` to the devices, for monitors.
        counters: Read and write bursts, row hits, activates and refreshes.
        idle: The devices are in self-refresh and no request is pending.

    Latency: the devices' own and about seven cycles. The first request after reset, or after a
    refresh interval with none, also waits for the end of self-refresh.
    Combinational paths: none.
    Errors: none; the client sends only blocks that ``channel_of`` gives to this channel.
    """

    now: Signal
    commands: PulseInterface
    counters: SignalBundle
    idle: Signal

    def __init__(self, config: DramOptions, *, clients: int = 1) -> None:
        self._config, self._clients = config, clients
        self.storage = Ram("dram", rows=count_channel_blocks(config), words=BURST_WORDS)
        names = ("dram_reads", "dram_writes", "row_hits", "activates", "refreshes")
        super().__init__(
            {
                "now": In(NOW_BITS),
                **{f"requests{client}": In(Link(Burst)) for client in range(clients)},
                **{f"replies{client}": Out(Link(Burst)) for client in range(clients)},
                "commands": Out(Pulse(Command)),
                "counters": Out(counters(*names)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        timing, slots = self._config.dram_timing, self._config.dram_queue_depth
        row_bits = (
            exact_log2(count_channel_blocks(self._config)) - exact_log2(timing.banks) - COLUMN_BITS
        )
        reorder_queue = ReorderQueue(slots=slots, banks=timing.banks, row_bits=row_bits)
        m.submodules.reorder_queue = reorder_queue
        m.submodules.scheduler = scheduler = Scheduler(timing, row_bits)
        m.submodules.storage = self.storage
        requests, client, inputs_idle = gather(m, "input", self._get_links("requests"), Burst)
        slot_table = _SlotTable(m, slots, client_bits=len(client))

        quiescent = Signal()
        replies_reserved = Signal(range(_MAX_REPLIES + 1))
        clocks = self._count_dram_clocks(m, quiescent)
        m.d.comb += [
            scheduler.clocks.eq(clocks),
            scheduler.has_capacity.eq(replies_reserved != _MAX_REPLIES),
        ]

        self._allocate_slots(m, requests, client, slot_table, reorder_queue)
        column = self._issue_commands(m, slot_table, reorder_queue, scheduler)
        storage_valid, metadata = self._transfer_data(
            m, slot_table, reorder_queue, scheduler, column, clocks
        )
        reply_sent, outputs_idle = self._send_replies(m, storage_valid, metadata)
        self._count_commands(m, reorder_queue, scheduler)

        m.d.sync += replies_reserved.eq(replies_reserved + reorder_queue.pop - reply_sent)
        m.d.comb += [
            quiescent.eq(
                scheduler.in_self_refresh & inputs_idle & outputs_idle & (replies_reserved == 0)
            ),
            self.idle.eq(quiescent & (clocks == 0)),
        ]
        return m

    def _allocate_slots(
        self,
        m: Module,
        requests: stream.Interface,
        client: Value,
        slot_table: _SlotTable,
        reorder_queue: ReorderQueue,
    ) -> None:
        """Store each request in a free slot, and insert that in the reorder queue."""
        config, slots, request = self._config, self._config.dram_queue_depth, requests.payload
        location_bits = exact_log2(count_channel_blocks(config))
        next_unused_slot = Signal(range(slots + 1))
        location = Signal(location_bits)
        entry = reorder_queue.i.payload
        use_free_list, accept = next_unused_slot == slots, requests.valid & requests.ready
        has_slot = ~use_free_list | slot_table.free_list.o.valid
        m.d.comb += [
            location.eq(location_of(config, request.block)),
            reorder_queue.i.valid.eq(requests.valid & has_slot),
            requests.ready.eq(reorder_queue.i.ready & has_slot),
            slot_table.free_list.o.ready.eq(accept & use_free_list),
            entry.slot.eq(Mux(use_free_list, slot_table.free_list.o.payload, next_unused_slot)),
            Cat(entry.bank, entry.row).eq(location[COLUMN_BITS:]),
            entry.write.eq(request.write),
            slot_table.write_data.ports[0].row.eq(entry.slot),
            slot_table.write_data.ports[0].write_data.eq(request.data),
            slot_table.write_data.ports[0].write_mask.eq(Mux(accept & request.write, -1, 0)),
        ]
        m.d.sync += next_unused_slot.eq(next_unused_slot + (accept & ~use_free_list))
        add_write_port(
            m,
            slot_table.metadata,
            entry.slot,
            Cat(request.tag, request.block, request.write, client),
            accept,
        )
        add_write_port(m, slot_table.columns, entry.slot, location, accept)
        add_write_port(m, slot_table.masks, entry.slot, Mux(request.write, request.mask, 0), accept)

    def _issue_commands(
        self, m: Module, slot_table: _SlotTable, reorder_queue: ReorderQueue, scheduler: Scheduler
    ) -> Value:
        """Register the scheduler's command on ``commands``; return the column of a burst."""
        issued = scheduler.command
        command, operation = issued.payload, issued.payload.operation
        for head, scheduler_head in zip(reorder_queue.heads, scheduler.heads, strict=True):
            wiring.connect(m, head, scheduler_head)
        m.d.comb += [
            scheduler.pending.eq(reorder_queue.pending),
            reorder_queue.writing.eq(scheduler.writing),
            reorder_queue.bank.eq(command.bank),
            reorder_queue.pop.eq(
                issued.valid & operation.as_value().matches(Operation.READ, Operation.WRITE)
            ),
        ]
        column = Mux(reorder_queue.pop, add_read_port(m, slot_table.columns, reorder_queue.slot), 0)
        m.d.sync += self.commands.valid.eq(issued.valid)
        with m.If(issued.valid):
            m.d.sync += [self.commands.payload.eq(command), self.commands.payload.column.eq(column)]
        return column

    def _transfer_data(
        self,
        m: Module,
        slot_table: _SlotTable,
        reorder_queue: ReorderQueue,
        scheduler: Scheduler,
        column: Value,
        clocks: Value,
    ) -> tuple[Value, data.View]:
        """Access ``storage`` as each burst ends, in command order, and free the burst's slot.

        Returns whether ``storage`` is accessed in this cycle, and that request's metadata.
        """
        timing, slots = self._config.dram_timing, self._config.dram_queue_depth
        location_bits = exact_log2(count_channel_blocks(self._config))
        bank_bits = exact_log2(timing.banks)
        command = scheduler.command.payload
        burst_fields = {"slot": exact_log2(slots), "location": location_bits, "end": _TIMER_BITS}
        m.submodules.bursts_in_flight = bursts_in_flight = SyncFifo(
            data.StructLayout(burst_fields), _MAX_REPLIES
        )
        dram_clock = Signal(_TIMER_BITS)
        newest = bursts_in_flight.i.payload
        oldest = bursts_in_flight.o.payload
        with m.If(bursts_in_flight.o.valid | reorder_queue.pop):
            m.d.sync += dram_clock.eq(dram_clock + clocks)
        burst_done = bursts_in_flight.o.valid & ~(dram_clock - oldest.end)[_TIMER_BITS - 1]
        duration = Mux(scheduler.writing, timing.write_end, timing.read_end)
        m.d.comb += [
            bursts_in_flight.i.valid.eq(reorder_queue.pop),
            newest.slot.eq(reorder_queue.slot),
            newest.location.eq(Cat(column, command.bank[:bank_bits], command.row)),
            newest.end.eq(dram_clock + command.phase + duration),
            bursts_in_flight.o.ready.eq(burst_done),
            slot_table.write_data.ports[1].row.eq(oldest.slot),
            slot_table.write_data.ports[1].read.eq(burst_done),
        ]
        storage_valid, finished_burst, _ = delay(m, "storage_access", burst_done, oldest, 1)
        storage_port = self.storage.ports[0]
        metadata = add_read_port(m, slot_table.metadata, finished_burst.slot)
        m.d.comb += [
            storage_port.row.eq(finished_burst.location),
            storage_port.read.eq(storage_valid),
            storage_port.write_mask.eq(
                Mux(storage_valid, add_read_port(m, slot_table.masks, finished_burst.slot), 0)
            ),
            storage_port.write_data.eq(slot_table.write_data.ports[1].read_data),
            slot_table.free_list.i.valid.eq(storage_valid),
            slot_table.free_list.i.payload.eq(finished_burst.slot),
        ]
        return storage_valid, metadata

    def _send_replies(
        self, m: Module, storage_valid: Value, metadata: data.View
    ) -> tuple[Value, Value]:
        """Queue a reply for each storage access; return the send strobe and the idle flag."""
        storage_port = self.storage.ports[0]
        reply_layout = data.StructLayout(
            {"data": len(storage_port.read_data), "metadata": metadata.shape()}
        )
        m.submodules.reply_fifo = reply_fifo = SyncFifo(reply_layout, _MAX_REPLIES)
        reply_valid, reply_metadata, _ = delay(m, "storage_read", storage_valid, metadata, 1)
        reply = reply_fifo.o.payload
        replies, outputs_idle = scatter(
            m, "output", self._get_links("replies"), Burst, reply.metadata.client
        )
        m.d.comb += [
            reply_fifo.i.valid.eq(reply_valid),
            reply_fifo.i.payload.eq(Cat(storage_port.read_data, reply_metadata)),
            reply_fifo.o.ready.eq(replies.ready),
            replies.valid.eq(reply_fifo.o.valid),
            replies.payload.data.eq(reply.data),
            replies.payload.tag.eq(reply.metadata.tag),
            replies.payload.block.eq(reply.metadata.block),
            replies.payload.write.eq(reply.metadata.write),
        ]
        return replies.valid & replies.ready, outputs_idle

    def _count_commands(self, m: Module, reorder_queue: ReorderQueue, scheduler: Scheduler) -> None:
        """Increment ``counters`` for the command that is issued in this cycle."""
        issued, operation = scheduler.command, scheduler.command.payload.operation
        for name, event in (
            ("dram_reads", operation == Operation.READ),
            ("dram_writes", operation == Operation.WRITE),
            ("row_hits", reorder_queue.pop & scheduler.row_hit),
            ("activates", operation == Operation.ACTIVATE),
            ("refreshes", operation == Operation.REFRESH),
        ):
            counter = getattr(self.counters, name)
            m.d.sync += counter.eq(counter + (issued.valid & event))

    def _get_links(self, prefix: str) -> list[LinkInterface]:
        """Return the ports ``<prefix><client>`` of all clients."""
        return [getattr(self, f"{prefix}{client}") for client in range(self._clients)]

    def _count_dram_clocks(self, m: Module, quiescent: Value) -> Value:
        """Return the number of DRAM clocks in the next cycle, when this cycle's command is sent.

        It derives from the cycle number, so the DRAM clock keeps its phase while the block is idle.
        """
        ratio = self._config.dram_timing.clocks_per_cycle
        clocks = Signal(2)
        with m.If(~quiescent), m.Switch(self.now % ratio.denominator):
            for cycle in range(ratio.denominator):
                with m.Case(cycle):
                    m.d.sync += clocks.eq(int((cycle + 3) * ratio) - int((cycle + 2) * ratio))
        with m.If(quiescent):
            m.d.sync += clocks.eq(0)
        return clocks
