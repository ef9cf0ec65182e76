"""Simulate a netlist block by block, on compiled RTL."""

import ctypes
import os
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from godsont.errors import ChipFaultError, UsageError
from godsont.hdl.flow import FULL_FLAG
from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.hdl.netlist import Block, Netlist, Port
from godsont.sim.build.kernel_cache import install_kernel_cache
from godsont.sim.engine import native
from godsont.sim.engine.compiler import Target, compile_scheduler, detect_target
from godsont.sim.engine.generated import GeneratedGroup, GeneratedModel
from godsont.sim.engine.group import Group, Instance, Receiver, Sender
from godsont.sim.engine.models import Model, ModelRequest, build_models
from godsont.sim.util.processes import get_job_count

if TYPE_CHECKING:
    from godsont.sim.engine.verilated import VerilatedContext

MAX_CYCLES = (1 << 32) - 1  # The width of the cycle number.
BACKENDS = ("generated", "verilator")
_TILES_PER_THREAD = 16
_MAX_THREADS = 4
_SLICE_SECONDS = 0.05  # How long Ctrl-C and the status line may have to wait.
_QUIESCENT, _FIRST_VIOLATION = 1, 2  # The scheduler's Status.
_COUNTER_PREFIX = "counters_"

# Whatever simulates imports this module before it compiles a kernel.
install_kernel_cache()


class Engine:
    """The blocks of a netlist, as compiled models, and the links between them.

    Args:
        netlist: What to simulate.
        backend: ``"generated"`` for vector C++ from Amaranth's netlist, or ``"verilator"`` for the
            emitted Verilog. By default it is ``GODSONT_ENGINE``, or else the first.
        skip_idle: Whether to skip idle blocks. If not, each block is clocked in every cycle and
            audited against its ``idle`` output, as user-defined blocks always are.
        threads: The largest number of threads; by default it follows the size of the netlist.
        traced: The blocks to build with waveform support, which are always Verilated.
        target: The vector instructions to use; by default the best that the host has.
        models: The model of each block, in place of building them.
    """

    def __init__(
        self,
        netlist: Netlist,
        *,
        backend: str | None = None,
        skip_idle: bool = True,
        threads: int | None = None,
        traced: Collection[str] = (),
        target: Target | None = None,
        models: Mapping[str, Model] | None = None,
    ) -> None:
        self.netlist, self.traced_blocks = netlist, frozenset(traced)
        target = target or detect_target()
        if models is None:
            models = _build_block_models(netlist, _select_backend(backend), traced, target)
        tile_count = 1 + max(block.tile for block in netlist.blocks.values())
        threads = threads or max(
            1, min(get_job_count(), _MAX_THREADS, tile_count // _TILES_PER_THREAD)
        )
        self.scheduler = native.load_library(compile_scheduler(target))
        if traced:
            from godsont.sim.engine.verilator_build import compile_tracer

            compile_tracer()  # Traced models are linked to it, so it must be intact.
        self.arena = native.Arena()
        self._groups = self._create_groups(models)
        # Bus drivers are added later, at most one for every two exported ports.
        self.handle = self.scheduler.engine_create(
            threads, len(self._groups) + len(netlist.exports)
        )
        weakref.finalize(self, self.scheduler.engine_destroy, self.handle).atexit = False
        self._now = ctypes.c_uint64.from_address(self.handle)
        self.seconds = 0.0
        """The wall time spent in the scheduler since the last reset."""
        self.instances: dict[str, Instance] = {}
        for group in self._groups:
            worker = netlist.blocks[group.names[0]].tile * threads // tile_count
            self._register_group(group, worker, bool(group.user_classes) or not skip_idle)
        for block in netlist.blocks.values():
            group, lane, _ = self.instances[block.name]
            for port, value in block.straps.items():
                group.write_input(lane, port, value)
        self.connect(pair for link in netlist.links for pair in self._list_link_ends(*link))

    @property
    def now(self) -> int:
        """The number of the cycle about to run."""
        return self._now.value

    @property
    def block_clocks(self) -> int:
        """How many times a block has been evaluated since the last reset."""
        return int(self.scheduler.engine_count_clocks(self.handle))

    def reset(self) -> None:
        """Reset every block and start again at cycle 0. RAMs keep their contents."""
        for group in self._groups:
            group.reset()
        self.scheduler.engine_reset(self.handle)
        self.seconds = 0.0

    def advance(self, until: int) -> bool:
        """Run towards cycle ``until``, but for 50 ms at most and only until a bus driver stops.

        Returns False if every block is idle with no alarm, so that nothing will change again.
        """
        start = time.perf_counter()
        status: int = self.scheduler.engine_run(self.handle, min(until, MAX_CYCLES), _SLICE_SECONDS)
        self.seconds += time.perf_counter() - start
        if status >= _FIRST_VIOLATION:
            raise self._describe_idle_violation(status - _FIRST_VIOLATION)
        return status != _QUIESCENT

    def peek(self, block: str, port: str) -> int:
        """Return an output of ``block`` that is not part of a link."""
        return self._read_outputs(block, [port])[0]

    def poke(self, block: str, port: str, value: int) -> None:
        """Set an input of ``block`` that is not part of a link, and wake the block."""
        group, lane, number = self.instances[block]
        group.write_input(lane, port, value)
        self.scheduler.engine_wake(self.handle, number)

    def inject(self, block: str, strobe: str, payload: int = 0) -> None:
        """Assert a ``valid`` or ``credit`` input that no link drives, in the cycle about to run."""
        self.instances[block].inject(strobe, payload, self.now)
        self.scheduler.engine_wake(self.handle, self.instances[block].number)

    def read_counters(self, block: str) -> dict[str, int]:
        """Return the members of the ``counters`` port of ``block``."""
        ports = [port for port in self._list_outputs(block) if port.startswith(_COUNTER_PREFIX)]
        names = [port.removeprefix(_COUNTER_PREFIX) for port in ports]
        return dict(zip(names, self._read_outputs(block, ports), strict=True))

    def get_ram(self, block: str, path: str, name: str) -> NDArray[np.uint8]:
        """Return the bytes of ``Ram(name)``, the submodule at the dotted ``path`` in ``block``.

        The view is valid only while this engine lives.
        """
        group, lane, _ = self.instances[block]
        return group.get_ram(lane, f"{path}.{name}{ARRAY_SUFFIX}")

    def find_full_queues(self) -> list[str]:
        """Return the dotted paths of the FIFOs that are full."""
        paths = []
        for name, (group, _, _) in self.instances.items():
            if isinstance(group, GeneratedGroup):
                flags = [port for port in group.output_names if port.endswith(f".{FULL_FLAG}")]
                for flag, is_full in zip(flags, self._read_outputs(name, flags), strict=True):
                    if is_full:
                        paths.append(f"{name}.{flag.rpartition('.')[0]}")
        if not all(isinstance(group, GeneratedGroup) for group in self._groups):
            paths += self.verilated_context.find_scopes(FULL_FLAG)
        return sorted(paths)

    def locate(self, port: Port) -> tuple[Instance, str]:
        """Return the instance that has ``port``, and the member's name there."""
        return self.instances[port.block], port.member

    def connect(self, pairs: Iterable[tuple[Sender, Receiver]]) -> None:
        """Have the scheduler deliver each sender's strobe and payload to its receiver."""
        rows = []
        for sender, receiver in pairs:
            if sender.payload_bytes != receiver.payload_bytes:
                raise ValueError(
                    f"an output with {sender.payload_bytes} bytes of payload is linked to an input "
                    f"with {receiver.payload_bytes}"
                )
            rows.append(sender[:3] + receiver[:4])
        table = np.array(rows, np.uint64)
        self.scheduler.engine_connect(self.handle, table.ctypes.data, len(table))

    @cached_property
    def verilated_context(self) -> VerilatedContext:
        """The context that this engine's Verilated models share, created on first use."""
        from godsont.sim.engine.verilated import VerilatedContext

        return VerilatedContext()

    def _list_outputs(self, block: str) -> Collection[str]:
        """Return the names of the outputs of ``block`` that can be read."""
        return self.instances[block].group.output_names

    def _read_outputs(self, block: str, ports: list[str]) -> list[int]:
        """Return the current values of the output ``ports`` of ``block``."""
        group, lane, _ = self.instances[block]
        return group.read_outputs(lane, ports, self.now)

    def _create_groups(self, models: Mapping[str, Model]) -> list[Group]:
        """Groups of one model are adjacent, so they run while its code is in the host's cache."""
        names_by_model: dict[Model, list[str]] = defaultdict(list)
        for name in self.netlist.blocks:
            names_by_model[models[name]].append(name)
        groups: list[Group] = []
        for model, names in names_by_model.items():
            if isinstance(model, GeneratedModel):
                chunks = batched(names, model.layout.lane_count, strict=False)
                groups += [GeneratedGroup(chunk, model, self.arena) for chunk in chunks]
            else:
                from godsont.sim.engine.verilated import VerilatedGroup

                context = self.verilated_context
                groups += [VerilatedGroup(name, model, context, self.arena) for name in names]
        return groups

    def _register_group(self, group: Group, worker: int, is_audited: bool) -> None:
        """Add ``group`` to the scheduler's thread ``worker``, and record its instances."""
        if len(group.layout.outputs) > native.MAX_OUTPUT_STROBES:
            limit = native.MAX_OUTPUT_STROBES
            raise UsageError(f"{group.names[0]} drives more than {limit} valid and credit outputs")
        addresses = (
            group.library.model_step,
            group.address,
            group.address + group.layout.alarm_offset,
        )
        counts = len(group.names), len(group.layout.outputs)
        first = self.scheduler.engine_add_group(
            self.handle, worker, *addresses, *counts, is_audited
        )
        for lane, name in enumerate(group.names):
            self.instances[name] = Instance(group, lane, first + lane)

    def _list_link_ends(self, output: Port, input: Port) -> list[tuple[Sender, Receiver]]:
        """Return the forward path of a ``Pulse`` or ``Link``, and the path of any credits."""
        sender, receiver = self.instances[output.block], self.instances[input.block]
        ends = [
            (
                sender.get_sender(f"{output.member}_valid"),
                receiver.get_receiver(f"{input.member}_valid"),
            )
        ]
        if f"{input.member}_credit" in receiver.group.layout.outputs:
            credit = receiver.get_sender(f"{input.member}_credit")
            ends.append((credit, sender.get_receiver(f"{output.member}_credit")))
        return ends

    def _describe_idle_violation(self, number: int) -> ChipFaultError:
        """Return the error for a violation of the idle protocol by instance ``number``."""
        name = next(name for name, instance in self.instances.items() if instance.number == number)
        classes = "".join(f" ({each})" for each in self.instances[name].group.user_classes)
        return ChipFaultError(
            f"cycle {self.now}: {name}{classes} violated the idle protocol: its `idle` output was "
            "high although it asserted valid or credit, or had work left"
        )


def _select_backend(backend: str | None) -> str:
    """Return ``backend``, else ``GODSONT_ENGINE``, else the default; reject an unknown name."""
    name = "backend" if backend else "GODSONT_ENGINE"
    backend = backend or os.environ.get("GODSONT_ENGINE") or BACKENDS[0]
    if backend not in BACKENDS:
        raise UsageError(f"{name} is {backend!r}; it must be {' or '.join(BACKENDS)}")
    return backend


def _build_block_models(
    netlist: Netlist, backend: str, traced: Collection[str], target: Target
) -> dict[str, Model]:
    """Build and return the model of each block of ``netlist``, by block name."""
    instance_counts = Counter(block.kind for block in netlist.blocks.values())

    def create_request(block: Block) -> ModelRequest:
        """Return the model request for ``block``: Verilated if selected or traced."""
        if backend == "verilator" or block.name in traced:
            return ModelRequest(block.kind, 0, block.name in traced)
        return ModelRequest(block.kind, target.lane_count if instance_counts[block.kind] > 1 else 1)

    requests = {name: create_request(block) for name, block in netlist.blocks.items()}
    built = build_models(requests.values(), netlist.config, target)
    return {name: built[request] for name, request in requests.items()}
