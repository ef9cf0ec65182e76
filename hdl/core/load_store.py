"""The load/store unit."""

from typing import Protocol

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import NODE_BITS, REGION_SHIFT, SPM_BASE, SPM_OFFSET_BITS
from godsont.hdl.core.scratchpad import CORE_PORT, CorePortInterface
from godsont.hdl.lib.datapath import add_wire
from godsont.hdl.lib.register import add_register
from godsont.hdl.links import NOW_BITS, CacheAccess, CacheReply, Pulse, PulseInterface, SpmAccess
from godsont.hdl.registers import Fault

ACCESS = wiring.Signature(
    {
        "valid": Out(1),
        "address": Out(32),
        "data": Out(64),
        "write": Out(1),
        "pair": Out(1),
        "from_bus": Out(1),
        "local": In(1),
        "fault": In(Fault),
    }
)
OUTCOME = wiring.Signature(
    {"valid": Out(1), "loaded": Out(1), "from_bus": Out(1), "data": Out(64), "fault": Out(Fault)}
)


class AccessInterface(Protocol):
    """An ``ACCESS`` port: the address stage. An access with a ``fault`` is dropped.

    ``local`` is high if ``address`` is in the window of this core's scratchpad.
    """

    valid: Signal
    address: Signal
    data: Signal
    write: Signal
    pair: Signal
    from_bus: Signal
    local: Signal
    fault: Signal


class OutcomeInterface(Protocol):
    """An ``OUTCOME`` port: the data stage.

    ``loaded`` marks a read without a fault. With a fault, ``data`` is the faulting address.
    """

    valid: Signal
    loaded: Signal
    from_bus: Signal
    data: Signal
    fault: Signal


class LoadStoreUnit(wiring.Component):
    """Send each access to the scratchpad or the D-cache, and stall the core on a miss.

    Ports:
        node: This core's mesh position, which selects its scratchpad window.
        now: The cycle number.
        active: The core has a command in progress.
        advance: The core's clock enable: ``active``, except from the cycle in which a cache reply
            is overdue through the cycle of that reply.
        stalled: A cache reply was overdue in the previous cycle, so the core may be idle.
        stall_cycles: In the last cycle of a kernel's stall, its length; otherwise 0.
        spm_accepted: An access to the scratchpad is accepted in this cycle.
        access: The address stage.
        outcome: The data stage.
        spm: The scratchpad's core port.
        cache_access: The request to the D-cache.
        cache_reply: The D-cache's response.
        touch: The scratchpad access of the previous cycle.

    Latency: an access has its ``outcome`` in the next cycle that advances.
    Combinational paths: ``access`` to ``cache_access``; ``cache_reply`` to ``advance``, ``outcome``
    and ``spm``; ``cache_reply`` and ``now`` to ``stall_cycles``.
    Errors: ``access.fault`` if misaligned or past the scratchpad; ``outcome.fault`` from the cache.
    """

    node: Signal
    now: Signal
    active: Signal
    advance: Signal
    stalled: Signal
    stall_cycles: Signal
    spm_accepted: Signal
    access: AccessInterface
    outcome: OutcomeInterface
    spm: CorePortInterface
    cache_access: PulseInterface
    cache_reply: PulseInterface
    touch: PulseInterface

    def __init__(self, spm_bytes: int) -> None:
        self._spm_bytes = spm_bytes
        super().__init__(
            {
                "node": In(NODE_BITS),
                "now": In(NOW_BITS),
                "active": In(1),
                "advance": Out(1),
                "stalled": Out(1),
                "stall_cycles": Out(NOW_BITS),
                "spm_accepted": Out(1),
                "access": In(ACCESS),
                "outcome": Out(OUTCOME),
                "spm": Out(CORE_PORT),
                "cache_access": Out(Pulse(CacheAccess)),
                "cache_reply": In(Pulse(CacheReply)),
                "touch": Out(Pulse(SpmAccess)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        accepted = self._add_address_stage(m)
        reply_pending = self._add_stall_logic(m)
        was_write = add_register(m, "was_write", self.access.write, enable=self.advance)
        self._add_data_stage(m, accepted, reply_pending, was_write)
        self._add_touch_port(m, was_write)
        return m

    def _add_address_stage(self, m: Module) -> Signal:
        """Decode the address and drive the scratchpad or the cache; return whether it is legal."""
        access, request = self.access, self.cache_access.payload
        offset, page = access.address[:SPM_OFFSET_BITS], access.address[SPM_OFFSET_BITS:]
        misaligned = (access.address[:3] & Cat(Const(0b11), access.pair)).any()
        unmapped = access.local & (offset >= self._spm_bytes)
        accepted = add_wire(m, "accepted", access.valid & ~misaligned & ~unmapped)
        with m.If(access.valid ^ accepted):
            m.d.comb += access.fault.eq(Mux(misaligned, Fault.MISALIGNED, Fault.UNMAPPED))
        m.d.comb += [
            access.local.eq(page == Cat(self.node, Const(SPM_BASE >> REGION_SHIFT))),
            self.spm_accepted.eq(accepted & access.local & self.advance),
            # Reading in every cycle does no harm, and spares a compiled model a branch.
            self.spm.read.eq(self.advance),
            self.spm.offset.eq(offset),
            self.spm.write.eq(self.spm_accepted & access.write),
            self.spm.pair.eq(access.pair),
            self.spm.write_data.eq(access.data),
            self.cache_access.valid.eq(accepted & ~access.local & ~self.stalled),
            request.data.eq(access.data),
            request.address.eq(access.address),
            request.write.eq(access.write),
            request.pair.eq(access.pair),
            request.from_bus.eq(access.from_bus),
        ]
        return accepted

    def _add_stall_logic(self, m: Module) -> Signal:
        """Drive ``advance``, ``stalled`` and ``stall_cycles``; return whether a reply is due."""
        reply_pending = Signal()
        cache_stall = add_wire(m, "cache_stall", reply_pending & ~self.cache_reply.valid)
        m.d.comb += self.advance.eq(self.active & ~self.stalled & ~cache_stall)
        m.d.sync += [
            reply_pending.eq(cache_stall | self.cache_access.valid),
            self.stalled.eq(cache_stall),
        ]

        # An idle core is not clocked, so a stall is measured as a difference of cycle numbers.
        issue_cycle = add_register(m, "issue_cycle", self.now, enable=self.advance)
        with m.If(self.stalled & self.cache_reply.valid & ~self.outcome.from_bus):
            m.d.comb += self.stall_cycles.eq(self.now - issue_cycle)
        return reply_pending

    def _add_data_stage(
        self, m: Module, accepted: Value, reply_pending: Value, was_write: Value
    ) -> None:
        """Drive ``outcome`` from the scratchpad, the cache's reply, or a saved copy of that."""
        outcome, reply = self.outcome, self.cache_reply
        from_cache = Signal()
        m.d.sync += [
            outcome.valid.eq(Mux(self.advance, accepted, outcome.valid)),
            outcome.from_bus.eq(Mux(self.advance, self.access.from_bus, outcome.from_bus)),
            from_cache.eq(Mux(self.advance, self.cache_access.valid, from_cache)),
        ]
        saved_data = add_register(m, "saved_data", reply.payload.data, enable=reply.valid)
        saved_fault = add_register(m, "saved_fault", reply.payload.fault, enable=reply.valid)
        cache_data = Mux(reply_pending, reply.payload.data, saved_data)
        cache_fault = Mux(reply_pending, reply.payload.fault, saved_fault)
        m.d.comb += [
            outcome.loaded.eq(outcome.valid & ~was_write & (outcome.fault == Fault.NONE)),
            outcome.data.eq(Mux(from_cache, cache_data, self.spm.read_data)),
            outcome.fault.eq(Mux(from_cache, cache_fault, 0)),
        ]

    def _add_touch_port(self, m: Module, was_write: Value) -> None:
        """Report each scratchpad access on ``touch``, one cycle after it."""
        touch, advance = self.touch.payload, self.advance
        m.d.sync += self.touch.valid.eq(self.spm_accepted)
        m.d.comb += [
            touch.offset.eq(add_register(m, "touch_offset", self.spm.offset, enable=advance)),
            touch.write.eq(was_write),
            touch.pair.eq(add_register(m, "was_pair", self.access.pair, enable=advance)),
        ]
