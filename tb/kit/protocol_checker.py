"""The rules of hdl/links.py, checked on every block in every cycle."""

from random import Random

from godsont.sim.testbench.subject import Job
from godsont.tb.kit.state import DesignState

Outputs = dict[str, str]
"""Each output's bits, as text."""

_HANDSHAKE_SUFFIXES = ("valid", "credit")
_STATE_CHECK_RATE = 1 / 16  # Reading all state is slow; the first idle cycle is always read.


class ProtocolChecker:
    """Checks for X outputs, combinational input-to-output paths and idle protocol violations."""

    def __init__(self, job: Job, state: DesignState | None, rng: Random) -> None:
        outputs = job.design.outputs
        self._state, self._rng = state, rng
        self._registered = [name for name in outputs if not name.startswith(job.combinational)]
        self._handshake_outputs = [name for name in outputs if name.endswith(_HANDSHAKE_SUFFIXES)]
        self.wake_inputs = [
            name for name in job.design.inputs if name.endswith(_HANDSHAKE_SUFFIXES)
        ]
        self._valid_ports = {
            name: valid_port
            for name in outputs
            if (valid_port := name.removesuffix("payload") + "valid") in outputs
        }
        self._idle_snapshot: tuple[Outputs, dict[str, str] | None] | None = None
        self.idle_cycles = 0

    def check_known(self, outputs: Outputs) -> None:
        """Assert that no output is X or Z, except read data and payloads whose ``valid`` is low.

        Those are checked when a bench reads them.
        """
        for name, bits in outputs.items():
            if bits.strip("01") and not name.endswith("data"):
                valid_port = self._valid_ports.get(name)
                assert valid_port and outputs[valid_port] == "0", (
                    f"output {name} is unknown: {bits}"
                )

    def check_registered(self, before: Outputs, after: Outputs) -> None:
        """Assert that registered outputs are equal ``before`` and ``after`` the inputs change."""
        for name in self._registered:
            assert before[name] == after[name], (
                f"output {name} depends combinationally on an input: it changed without a clock"
            )

    def check_before_edge(self, outputs: Outputs, quiet: bool) -> None:
        """Check the outputs and save the state in an idle cycle, if the inputs are ``quiet``."""
        if quiet:
            for name in self._handshake_outputs:
                assert outputs[name] == "0", f"idle protocol violation: {name}=1 while idle=1"
            check_state = self._idle_snapshot is None or self._rng.random() < _STATE_CHECK_RATE
            self._idle_snapshot = (
                outputs,
                self._state.take_snapshot() if self._state and check_state else None,
            )
            self.idle_cycles += 1
        else:
            self._idle_snapshot = None

    def check_after_edge(self, outputs: Outputs, was_idle: bool) -> None:
        """Assert that the clock edge changed nothing that ``check_before_edge`` saved."""
        if not was_idle:
            self._idle_snapshot = None
        if self._idle_snapshot is None:
            return
        old_outputs, old_state = self._idle_snapshot
        changed = [
            name
            for name in self._registered
            if outputs[name] != old_outputs[name] and name not in self._valid_ports
        ]
        if self._state and old_state:
            state = self._state.take_snapshot()
            changed += [name for name, bits in old_state.items() if state[name] != bits]
        assert not changed, (
            f"idle protocol violation: a clock edge changed {', '.join(changed)} while idle=1"
        )
