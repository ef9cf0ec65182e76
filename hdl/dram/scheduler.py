"""The DRAM command scheduler and its timing constraints."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import enum, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from godsont.hdl.config.dram_timing import Timing
from godsont.hdl.dram.ports import Command, Operation
from godsont.hdl.flow import round_robin
from godsont.hdl.lib.encoders import encode_one_hot
from godsont.hdl.links import Pulse, PulseInterface, SignalBundle

_BATCH_BURSTS = 128  # Bursts in one direction, after which the other direction has priority.
_ACTIVATES_IN_WINDOW = 4

type _TimingRule = tuple[Value, int]
"""A command strobe, and the DRAM clocks that must elapse after it."""


class SchedulerMode(enum.Enum, shape=2):
    """The state of the refresh sequence."""

    SELF_REFRESH = 0
    SERVING = 1
    PRECHARGING = 2
    REFRESHING = 3


class _CommandStrobes:
    """A signal per :class:`Operation`, high in the cycle in which it is issued."""

    def __init__(self) -> None:
        self.activate = Signal()
        self.read = Signal()
        self.write = Signal()
        self.precharge = Signal()
        self.precharge_all = Signal()
        self.refresh = Signal()
        self.self_refresh_entry = Signal()
        self.self_refresh_exit = Signal()
        self.burst = self.read | self.write
        self.one_hot = Cat(getattr(self, operation.name.lower()) for operation in Operation)


class _BankStatus:
    """Vectors with one bit per bank."""

    def __init__(self, banks: int) -> None:
        self.requested = Signal(banks)
        self.is_open = Signal(banks)
        self.row_hits = Signal(banks)  # The head request is for the open row.
        self.bank_ready = Signal(banks)  # tRCD and tRP have elapsed.
        self.can_precharge = Signal(banks)  # tRAS, tRTP and tWR have elapsed.


class Scheduler(wiring.Component):
    """Serve the banks' head requests, one direction at a time, under all device timings.

    A row hit has priority, then an activate, then a precharge; banks are served round-robin. The
    page policy is open-page. Every refresh interval, all banks are precharged and refreshed. After
    a whole interval with no request, and after reset, the devices are in self-refresh.

    Ports:
        clocks: The number of DRAM clocks in this chip cycle.
        heads: For each bank, ``valid`` and the ``row`` of its next request.
        pending: Bit 0: a read is queued. Bit 1: a write is queued.
        has_capacity: The controller can accept another burst.
        writing: The direction being served.
        command: The :class:`Command` to issue, without its column.
        row_hit: This burst is not the first since its row was activated.
        in_self_refresh: The devices are in self-refresh, all timers have expired and nothing is
            queued.

    Latency: none; at most one command per cycle.
    Combinational paths: every input to ``command``.
    Errors: none.
    """

    clocks: Signal
    heads: list[SignalBundle]
    pending: Signal
    has_capacity: Signal
    writing: Signal
    command: PulseInterface
    row_hit: Signal
    in_self_refresh: Signal

    def __init__(self, timing: Timing, row_bits: int) -> None:
        self._timing, self._row_bits = timing, row_bits
        head = wiring.Signature({"valid": Out(1), "row": Out(row_bits)})
        super().__init__(
            {
                "clocks": In(2),
                "heads": In(head).array(timing.banks),
                "pending": In(2),
                "has_capacity": In(1),
                "writing": Out(1),
                "command": Out(Pulse(Command)),
                "row_hit": Out(1),
                "in_self_refresh": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        timing = self._timing
        issued = _CommandStrobes()
        mode = Signal(SchedulerMode)

        # Bursts must be back to back; the other commands can lose a clock.
        data_bus_timer = self._add_timer(m, "data_bus", (issued.burst, timing.ccd[0]))
        m.d.comb += self.command.payload.phase.eq((self.clocks == 2) & (data_bus_timer != 0))
        refresh_met = self._add_constraint(
            m,
            "refresh",
            (issued.refresh | issued.self_refresh_entry, timing.rfc),
            (issued.self_refresh_exit, timing.xs),
        )
        can_issue = (self.clocks != 0) & refresh_met

        banks = self._track_banks(m, issued)
        serving = can_issue & (mode == SchedulerMode.SERVING)
        self._select_command(m, issued, banks, serving, data_bus_timer)
        self._toggle_direction(m, issued.burst)
        timers_expired = refresh_met & (data_bus_timer == 0)
        self._schedule_refresh(
            m, issued, banks, mode, can_issue=can_issue, timers_expired=timers_expired
        )
        return m

    def _add_timer(self, m: Module, name: str, *rules: _TimingRule) -> Signal:
        """Return a timer of the DRAM clocks, from this cycle's first, until all ``rules`` hold."""
        phase = self.command.payload.phase
        timer = Signal(range(max(clocks for _, clocks in rules) + 2), name=f"{name}_timer")
        m.d.sync += timer.eq(Mux(timer > self.clocks, timer - self.clocks, 0))
        for trigger, clocks in rules:
            with m.If(trigger & (phase + clocks > timer)):
                m.d.sync += timer.eq(phase + clocks - self.clocks)
        return timer

    def _add_constraint(self, m: Module, name: str, *rules: _TimingRule) -> Value:
        """Add a timer for ``rules``, and return whether this cycle's command would meet them."""
        phase: Value = self.command.payload.phase
        return self._add_timer(m, name, *rules) <= phase

    def _get_command_bank(self) -> Value:
        """Return the bits of the command's ``bank`` field that this standard uses."""
        return Value.cast(self.command.payload.bank[: exact_log2(self._timing.banks)])

    def _track_banks(self, m: Module, issued: _CommandStrobes) -> _BankStatus:
        """Add each bank's open row and its tRCD, tRP, tRAS, tRTP and tWR timers."""
        timing, bank = self._timing, self._get_command_bank()
        status = _BankStatus(timing.banks)
        for index, head in enumerate(self.heads):
            selected = bank == index
            open_row = Signal(self._row_bits, name=f"open_row{index}", reset_less=True)
            activated = issued.activate & selected
            precharged = issued.precharge & selected | issued.precharge_all
            ready_rules = ((activated, timing.rcd), (precharged, timing.rp))
            precharge_rules = (
                (activated, timing.ras),
                (issued.read & selected, timing.rtp),
                (issued.write & selected, timing.write_end + timing.wr),
            )
            m.d.comb += [
                status.requested[index].eq(head.valid),
                status.row_hits[index].eq(status.is_open[index] & (head.row == open_row)),
                status.bank_ready[index].eq(self._add_constraint(m, f"bank{index}", *ready_rules)),
                status.can_precharge[index].eq(
                    self._add_constraint(m, f"bank{index}_precharge", *precharge_rules)
                ),
            ]
            with m.If(activated):
                m.d.sync += open_row.eq(head.row)
            with m.If(selected):
                m.d.comb += self.command.payload.row.eq(head.row)
        return status

    def _add_burst_constraints(
        self, m: Module, issued: _CommandStrobes, data_bus_timer: Signal
    ) -> tuple[Value, Value]:
        """Return whether the rank allows a burst, and a bit per bank for whether its group does."""
        timing, bank = self._timing, self._get_command_bank()
        turnaround_met = Mux(
            self.writing,
            self._add_constraint(m, "read_to_write", (issued.read, timing.read_to_write)),
            self._add_constraint(m, "wtr", (issued.write, timing.write_end + timing.wtr[0])),
        )
        groups_met = []
        for group in range(timing.groups):
            in_group = bank & timing.groups - 1 == group
            ccd_rule = (issued.burst & in_group, timing.ccd[1])
            wtr_rule = (issued.write & in_group, timing.write_end + timing.wtr[1])
            ccd_met = self._add_constraint(m, f"group{group}_ccd", ccd_rule)
            wtr_met = self._add_constraint(m, f"group{group}_wtr", wtr_rule)
            groups_met.append(ccd_met & (self.writing | wtr_met))
        rank_met = (
            (data_bus_timer <= self.command.payload.phase) & turnaround_met & self.has_capacity
        )
        return rank_met, Cat(groups_met).replicate(timing.banks // timing.groups)

    def _add_activate_constraints(self, m: Module, activate: Signal) -> tuple[Value, Value]:
        """Return whether tRRD and tFAW allow an activate: for the rank, and a bit per bank."""
        timing, bank = self._timing, self._get_command_bank()
        faw_index = Signal(range(_ACTIVATES_IN_WINDOW))
        m.d.sync += faw_index.eq(faw_index + activate)
        faw_met = Cat(
            self._add_constraint(m, f"faw{index}", (activate & (faw_index == index), timing.faw))
            for index in range(_ACTIVATES_IN_WINDOW)
        )
        rrd_met = self._add_constraint(m, "rrd", (activate, timing.rrd[0]))
        groups_met = []
        for group in range(timing.groups):
            rule = (activate & (bank & timing.groups - 1 == group), timing.rrd[1])
            groups_met.append(self._add_constraint(m, f"group{group}_rrd", rule))
        rank_met = rrd_met & faw_met.bit_select(faw_index, 1)
        return rank_met, Cat(groups_met).replicate(timing.banks // timing.groups)

    def _select_command(
        self,
        m: Module,
        issued: _CommandStrobes,
        banks: _BankStatus,
        serving: Value,
        data_bus_timer: Signal,
    ) -> None:
        """Issue a row hit if one is allowed, else an activate, else a precharge."""
        can_burst, group_can_burst = self._add_burst_constraints(m, issued, data_bus_timer)
        can_activate, group_can_activate = self._add_activate_constraints(m, issued.activate)
        requested, is_open, ready = banks.requested, banks.is_open, banks.bank_ready
        bursts = Signal(len(requested))
        activates = Signal(len(requested))
        precharges = Signal(len(requested))
        with m.If(serving & can_burst):
            m.d.comb += bursts.eq(requested & banks.row_hits & ready & group_can_burst)
        with m.If(serving & can_activate & ~bursts.any()):
            m.d.comb += activates.eq(requested & ~is_open & ready & group_can_activate)
        with m.If(serving & ~bursts.any() & ~activates.any()):
            m.d.comb += precharges.eq(requested & is_open & ~banks.row_hits & banks.can_precharge)

        grant = Signal(len(requested))
        unaccessed = Signal(len(requested))  # No burst has used the row since its activate.
        m.d.comb += [
            grant.eq(
                round_robin(m, bursts) | round_robin(m, activates) | round_robin(m, precharges)
            ),
            self._get_command_bank().eq(encode_one_hot(grant)),
            issued.read.eq(bursts.any() & ~self.writing),
            issued.write.eq(bursts.any() & self.writing),
            issued.activate.eq(activates.any()),
            issued.precharge.eq(precharges.any()),
            self.row_hit.eq(~(unaccessed & grant).any()),
            self.command.valid.eq(issued.one_hot.any()),
            self.command.payload.operation.eq(encode_one_hot(issued.one_hot)),
        ]
        m.d.sync += [
            is_open.eq(Mux(issued.precharge_all, 0, is_open ^ Mux(issued.burst, 0, grant))),
            unaccessed.eq(Mux(issued.activate, unaccessed | grant, unaccessed & ~grant)),
        ]

    def _toggle_direction(self, m: Module, burst: Value) -> None:
        """Toggle ``writing`` after a batch, or when only the other direction has requests.

        A bus turnaround wastes clocks, so it is deferred until then.
        """
        burst_count = Signal(range(_BATCH_BURSTS + 1))
        current_pending = self.pending.bit_select(self.writing, 1)
        other_pending = self.pending.bit_select(~self.writing, 1)
        with m.If(other_pending & (~current_pending | (burst_count == _BATCH_BURSTS))):
            m.d.sync += [self.writing.eq(~self.writing), burst_count.eq(0)]
        with m.Elif(burst & (burst_count != _BATCH_BURSTS)):
            m.d.sync += burst_count.eq(burst_count + 1)

    def _schedule_refresh(
        self,
        m: Module,
        issued: _CommandStrobes,
        banks: _BankStatus,
        mode: Signal,
        *,
        can_issue: Value,
        timers_expired: Value,
    ) -> None:
        """Refresh every tREFI, and enter self-refresh after an interval with no request."""
        interval = self._timing.refi
        elapsed = Signal(range(interval + 2), name="refi_elapsed")
        had_request = Signal()
        with m.If(mode != SchedulerMode.SELF_REFRESH):
            m.d.sync += elapsed.eq(elapsed + self.clocks)
        with m.If(self.pending.any()):
            m.d.sync += had_request.eq(1)
        with m.Switch(mode):
            with m.Case(SchedulerMode.SELF_REFRESH):
                m.d.comb += self.in_self_refresh.eq(timers_expired & ~self.pending.any())
                with m.If(can_issue & self.pending.any()):
                    m.d.comb += issued.self_refresh_exit.eq(1)
                    m.d.sync += [mode.eq(SchedulerMode.SERVING), elapsed.eq(0)]
            with m.Case(SchedulerMode.SERVING), m.If(elapsed >= interval):
                m.d.sync += mode.eq(SchedulerMode.PRECHARGING)
                m.d.sync += elapsed.eq(elapsed + self.clocks - interval)
            with m.Case(SchedulerMode.PRECHARGING), m.If(can_issue & banks.can_precharge.all()):
                m.d.comb += issued.precharge_all.eq(1)
                m.d.sync += mode.eq(SchedulerMode.REFRESHING)
            with m.Case(SchedulerMode.REFRESHING), m.If(can_issue & banks.bank_ready.all()):
                m.d.comb += issued.refresh.eq(had_request)
                m.d.comb += issued.self_refresh_entry.eq(~had_request)
                m.d.sync += [
                    mode.eq(Mux(had_request, SchedulerMode.SERVING, SchedulerMode.SELF_REFRESH)),
                    had_request.eq(0),
                ]
