"""The stream controller: everything that the clusters share."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from godsont.hdl.flow import SyncFifo
from godsont.hdl.links import Pulse
from godsont.hdl.stream.channel import SRF_PORT
from godsont.hdl.stream.commands import (
    ENGINES,
    MAX_COMMANDS,
    Command,
    Finished,
    get_other_engines,
)
from godsont.hdl.stream.config import StreamConfig
from godsont.hdl.stream.host_link import HostLink
from godsont.hdl.stream.memory_unit import MemoryUnit
from godsont.hdl.stream.microcontroller import Microcontroller

_FORWARDED_PORTS = {
    "host": ("request", "reply"),
    "memory": ("requests", "replies"),
    "kernel": ("bundles", "setup"),
}


class StreamController(wiring.Component):
    """Queue the host's commands for three engines, and start each when its dependencies are done.

    So host transfers, loads and stores overlap with a kernel.

    Ports:
        host_request, host_reply: The bus of :class:`HostLink`.
        memory_requests, memory_replies: The DRAM links of :class:`MemoryUnit`.
        kernel_bundles, kernel_setup: The outputs of :class:`Microcontroller` to the clusters.
        <engine>_access: An engine's accesses to the SRF.
        <engine>_word<n>: Their read data from cluster n.
        <engine>_finished: A :class:`Finished` in the cycle after each command's last.
        idle: No command or host access is pending.

    Latency: a command holds its engine for two cycles more than its work takes.
    Combinational paths: none.
    Errors: those of the engines.
    """

    idle: Signal

    def __init__(self, config: StreamConfig) -> None:
        self._depth = config.command_queue_depth
        self._engines: dict[str, Any] = {
            "host": HostLink(config),
            "memory": MemoryUnit(),
            "kernel": Microcontroller(config),
        }
        members: dict[str, Any] = {"idle": Out(1)}
        for name, engine in self._engines.items():
            members |= {
                f"{name}_{port}": engine.signature.members[port] for port in _FORWARDED_PORTS[name]
            }
            members |= {f"{name}_{port}": member for port, member in SRF_PORT.members.items()}
            members[f"{name}_finished"] = Out(Pulse(Finished))
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        host = self._engines["host"]
        done_counts = {
            name: Signal(range(MAX_COMMANDS + 1), name=f"{name}_done") for name in ENGINES
        }
        has_command = {}
        for name, engine in self._engines.items():
            m.submodules[name] = engine
            ports = {port: getattr(engine, port) for port in _FORWARDED_PORTS[name]}
            ports |= {port: getattr(engine.srf, port) for port in SRF_PORT.members}
            for port, inner in ports.items():
                wiring.connect(m, wiring.flipped(getattr(self, f"{name}_{port}")), inner)
            has_command[name] = self._dispatch_commands(m, name, done_counts)
        completions = Cat(getattr(self, f"{name}_finished").valid for name in ENGINES)
        m.d.comb += [
            host.transfer_pending.eq(has_command["host"]),
            host.all_done.eq(Cat(has_command.values()) == 0),
            host.status.eq(self._engines["kernel"].buffer_errors),
            self.idle.eq(host.all_done & host.idle & (completions == 0)),
        ]
        return m

    def _dispatch_commands(self, m: Module, name: str, done_counts: dict[str, Signal]) -> Value:
        """Add the command queue of engine ``name``; return whether it has a command."""
        engine, commands = self._engines[name], self._engines["host"].commands
        m.submodules[f"{name}_queue"] = queue = SyncFifo(Command, self._depth)
        head, completion = queue.o.payload, getattr(self, f"{name}_finished")
        with m.If(commands.payload.action.as_value().matches(*ENGINES[name])):
            m.d.comb += [queue.i.valid.eq(commands.valid), commands.ready.eq(queue.i.ready)]
        active = Signal(name=f"{name}_active")
        dependencies_met = (
            done_counts[other] >= head.after[index]
            for index, other in enumerate(get_other_engines(name))
        )
        m.d.comb += [
            queue.i.payload.eq(commands.payload),
            queue.o.ready.eq(~active & Cat(dependencies_met).all()),
            engine.start.valid.eq(queue.o.valid & queue.o.ready),
            engine.start.payload.eq(head),
        ]
        m.d.sync += completion.valid.eq(active & ~engine.busy)
        with m.If(engine.start.valid):
            m.d.sync += [active.eq(1), completion.payload.cycles.eq(1)]
            m.d.sync += completion.payload.action.eq(head.action)
        with m.If(active):
            m.d.sync += completion.payload.cycles.eq(completion.payload.cycles + 1)
            with m.If(~engine.busy):
                m.d.sync += [active.eq(0), done_counts[name].eq(done_counts[name] + 1)]
        has_command: Value = active | queue.o.valid
        return has_command
