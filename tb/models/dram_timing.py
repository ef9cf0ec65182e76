"""Check a DRAM channel's commands against the standard's timing constraints.

Only the layout of a command is shared with the controller. The timings are those of DRAMsim3's
DDR3_4Gb_x8_1600 and DDR4_8Gb_x8_3200, and the spacings between commands Ramulator's.
"""

from collections import Counter, deque
from collections.abc import Sequence
from fractions import Fraction
from math import ceil, inf

from godsont.hdl.dram.ports import Command, Operation
from godsont.hdl.netlist import Port
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.probes import LinkMonitor, extract_field
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.monitor import Monitor

_STANDARDS = ("ddr3-1600", "ddr4-3200")
_CLOCK_PERIODS_PS = (1250, 625)
_TIMINGS = {  # In clocks. _S is between bank groups, and _L within one.
    "BANKS": (8, 16),
    "GROUPS": (1, 4),
    "CL": (11, 22),
    "RCD": (11, 22),
    "RP": (11, 22),
    "RAS": (28, 52),
    "RC": (39, 74),
    "CWL": (8, 16),
    "CCD_S": (4, 4),
    "CCD_L": (4, 8),
    "RRD_S": (5, 4),
    "RRD_L": (5, 8),
    "WTR_S": (6, 4),
    "WTR_L": (6, 12),
    "FAW": (24, 34),
    "WR": (12, 24),
    "RTP": (6, 12),
    "RFC": (208, 560),
    "REFI": (6240, 12480),
    "XS": (216, 576),  # Not in those sources: we assume RFC and 10 ns.
}
_BURST_CLOCKS = 4
_DRAIN_CYCLES = 50_000


class TimingError(AssertionError):
    """A command that violates a timing constraint or the devices' state."""


class DramTimingModel:
    """The state of one channel's devices, initially in self-refresh. ``timings`` may be changed."""

    def __init__(self, standard: str) -> None:
        column = _STANDARDS.index(standard)
        self.timings = {name: values[column] for name, values in _TIMINGS.items()}
        self._clock_ns = Fraction(_CLOCK_PERIODS_PS[column], 1000)
        self.command_counts: Counter[Operation] = Counter()
        self._open_rows: dict[int, int] = {}
        self._last_clocks: dict[tuple[object, ...], float] = {}
        self._activates: deque[float] = deque([-inf] * 4, maxlen=4)
        self._refresh_due: float | None = None
        self._clock, self._command_text = -1, ""

    def get_first_clock(self, cycle: int) -> int:
        """Return the first DRAM clock of the chip's ``cycle``."""
        return cycle * self._clock_ns.denominator // self._clock_ns.numerator

    def get_data_end_cycle(self, operation: Operation) -> int:
        """Return the first chip cycle after the data of the burst that was checked last."""
        latency = self.timings["CL" if operation == Operation.READ else "CWL"]
        return ceil((self._clock + latency + _BURST_CLOCKS) * self._clock_ns)

    def check(self, cycle: int, phase: int, operation: Operation, bank: int, row: int) -> None:
        """Record a command in clock ``phase`` of ``cycle``; raise ``TimingError`` if illegal."""
        clock = self.get_first_clock(cycle) + phase
        self._command_text = f"{operation.name} of bank {bank} in cycle {cycle}"
        self._require(
            self._clock < clock < self.get_first_clock(cycle + 1),
            "its DRAM clock is already used, or outside the cycle",
        )
        self._require(bank < self.timings["BANKS"], "there is no such bank")
        self._clock = clock
        self.check_refreshed(cycle)
        in_self_refresh = self._refresh_due is None
        self._require(
            in_self_refresh == (operation == Operation.SELF_REFRESH_EXIT),
            "wrong self-refresh state",
        )
        self._check_spacing("RFC", Operation.REFRESH)
        self._check_spacing("RFC", Operation.SELF_REFRESH_ENTRY)
        self._check_spacing("XS", Operation.SELF_REFRESH_EXIT)
        group = f"group {bank % self.timings['GROUPS']}"
        match operation:
            case Operation.ACTIVATE:
                self._check_activate(bank, group, row)
            case Operation.READ | Operation.WRITE:
                self._check_burst(operation, bank, group, row)
            case Operation.PRECHARGE:
                self._check_precharge(bank)
            case Operation.PRECHARGE_ALL:
                for bank_index in range(self.timings["BANKS"]):
                    self._check_precharge(bank_index)
            case Operation.SELF_REFRESH_EXIT:
                self._refresh_due = clock + self.timings["REFI"]
            case _:
                self._check_refresh(operation)
        for scope in ((), (bank,), (group,)):
            self._last_clocks[operation, *scope] = clock
        self.command_counts[operation] += 1

    def check_refreshed(self, cycle: int) -> None:
        """Raise ``TimingError`` if a refresh is a whole REFI overdue in ``cycle``."""
        due = self._refresh_due
        if due is not None and self.get_first_clock(cycle) >= due + self.timings["REFI"]:
            raise TimingError(f"cycle {cycle} breaks REFI: a refresh was due at clock {due}")

    def _check_activate(self, bank: int, group: str, row: int) -> None:
        """Check RP, RC, RRD and FAW for an ACTIVATE, and open ``row`` of ``bank``."""
        self._require(bank not in self._open_rows, "the bank is open")
        self._check_spacing("RP", Operation.PRECHARGE, bank)
        self._check_spacing("RC", Operation.ACTIVATE, bank)
        self._check_spacing("RRD_S", Operation.ACTIVATE)
        self._check_spacing("RRD_L", Operation.ACTIVATE, group)
        self._require(self._clock - self._activates[0] >= self.timings["FAW"], "it breaks FAW")
        self._activates.append(self._clock)
        self._open_rows[bank] = row

    def _check_burst(self, operation: Operation, bank: int, group: str, row: int) -> None:
        """Check that ``row`` is open, and RCD, CCD and bus turnaround for a READ or WRITE."""
        timings = self.timings
        self._require(self._open_rows.get(bank) == row, "its row is not open")
        self._check_spacing("RCD", Operation.ACTIVATE, bank)
        self._check_spacing("CCD_S", operation)
        self._check_spacing("CCD_L", operation, group)
        if operation == Operation.READ:
            self._check_spacing(
                "WTR_S", Operation.WRITE, extra_clocks=timings["CWL"] + _BURST_CLOCKS
            )
            self._check_spacing(
                "WTR_L", Operation.WRITE, group, extra_clocks=timings["CWL"] + _BURST_CLOCKS
            )
        else:
            self._check_spacing(
                "CL", Operation.READ, extra_clocks=timings["CCD_S"] + 2 - timings["CWL"]
            )

    def _check_precharge(self, bank: int) -> None:
        """Check RAS, RTP and WR for a PRECHARGE, and close ``bank``."""
        self._check_spacing("RAS", Operation.ACTIVATE, bank)
        self._check_spacing("RTP", Operation.READ, bank)
        self._check_spacing(
            "WR", Operation.WRITE, bank, extra_clocks=self.timings["CWL"] + _BURST_CLOCKS
        )
        self._open_rows.pop(bank, None)
        self._last_clocks[Operation.PRECHARGE, bank] = self._last_clocks[Operation.PRECHARGE,] = (
            self._clock
        )

    def _check_refresh(self, operation: Operation) -> None:
        """Check that all banks are precharged for a refresh or self-refresh, and record it."""
        assert self._refresh_due is not None
        self._require(not self._open_rows, "a bank is open")
        self._check_spacing("RP", Operation.PRECHARGE)
        is_auto_refresh = operation == Operation.REFRESH
        self._refresh_due = self._refresh_due + self.timings["REFI"] if is_auto_refresh else None

    def _check_spacing(
        self, parameter: str, *earlier_command: object, extra_clocks: int = 0
    ) -> None:
        """Raise ``TimingError`` unless ``parameter`` + ``extra_clocks`` passed since a command.

        ``earlier_command`` is an operation, optionally followed by a bank or bank group.
        """
        gap = self._clock - self._last_clocks.get(earlier_command, -inf)
        min_gap = self.timings[parameter] + extra_clocks
        if gap < min_gap:
            raise TimingError(
                f"{self._command_text} breaks {parameter}: {gap} clocks, not {min_gap}"
            )

    def _require(self, condition: bool, reason: str) -> None:
        """Raise ``TimingError`` with ``reason`` unless ``condition`` is true."""
        if not condition:
            raise TimingError(f"{self._command_text} is illegal: {reason}")


class DramChecker(Monitor):
    """A monitor that checks every DRAM channel's timing during a run.

    ``channels`` holds each channel's state for the latest run.
    """

    def attach(self, engine: Engine) -> None:
        """Monitor the command port of each DRAM channel in ``engine``."""
        config = engine.netlist.config
        self._standard = config.dram_standard
        self._link_monitors = [
            LinkMonitor(engine, Port(f"dram{index}", "commands"))
            for index in range(config.dram_channels)
        ]

    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Reset each channel's timing model for a new run."""
        self.channels = [DramTimingModel(self._standard) for _ in self._link_monitors]

    def observe(self, now: int) -> int:
        """Check the commands issued up to cycle ``now``, and return the cycle of the next check."""
        for link_monitor, timing_model in zip(self._link_monitors, self.channels, strict=True):
            cycles, payloads = link_monitor.drain()
            if len(cycles):
                names = ("phase", "operation", "bank", "row")
                columns = [cycles, *(extract_field(payloads, Command, name) for name in names)]
                for cycle, phase, code, bank, row in zip(
                    *(column.tolist() for column in columns), strict=True
                ):
                    timing_model.check(cycle, phase, Operation(code), bank, row)
            timing_model.check_refreshed(now)
        return now + _DRAIN_CYCLES
