"""The address decoder for the bus commands that reach the core."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.config import ChipConfig
from godsont.hdl.core.isa import BUNDLE_WORDS
from godsont.hdl.core.register_file import REGISTER_BITS
from godsont.hdl.lib.register import add_register
from godsont.hdl.links import BusRequest, Pulse, PulseInterface
from godsont.hdl.registers import FP_REGISTERS, IMEM, INT_REGISTERS, KERNEL_RUN, PAGE_SHIFT


class CommandDecoder(wiring.Component):
    """Register a bus command and decode its address into a one-hot target.

    Ports:
        command: The bus request.
        valid: A command arrived in the previous cycle. Exactly one ``to_*`` output is then high.
        address: The command's address, held until the next command.
        data: Its write data, held likewise.
        write: Whether it is a write, held likewise.
        register: The register that ``address`` names in a register window.
        to_register: The target is an FP or integer register.
        to_imem: The command writes instruction memory.
        to_kernel: The command writes ``KERNEL_RUN``.
        to_memory: Any other address.

    Latency: one cycle.
    Combinational paths: none.
    Errors: none; an undecoded address goes ``to_memory``, where it faults.
    """

    command: PulseInterface
    valid: Signal
    address: Signal
    data: Signal
    write: Signal
    register: Signal
    to_register: Signal
    to_imem: Signal
    to_kernel: Signal
    to_memory: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._fp_registers, self._int_registers = config.fp_registers, config.int_registers
        self._imem_words = config.imem_bundles * BUNDLE_WORDS
        flags = ("valid", "write", "to_register", "to_imem", "to_kernel", "to_memory")
        super().__init__(
            {
                "command": In(Pulse(BusRequest)),
                "address": Out(32),
                "data": Out(32),
                "register": Out(REGISTER_BITS),
                **{flag: Out(1) for flag in flags},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid, request = self.command.valid, self.command.payload

        def is_in_window(base: int, word_count: int) -> Value:
            """Return whether the address is aligned and within ``word_count`` words of ``base``."""
            address: Value = request.address
            return (
                (address[:2] == 0) & (address >= base) & (address < base + word_count * WORD_BYTES)
            )

        # One-hot. A chain of Mux, so that a compiled model skips it while there is no command.
        outputs = Cat(self.to_register, self.to_imem, self.to_kernel, self.to_memory)
        no_target = 1 << len(outputs)
        matches = (
            is_in_window(FP_REGISTERS, self._fp_registers)
            | is_in_window(INT_REGISTERS, self._int_registers),
            is_in_window(IMEM, self._imem_words) & request.write,
            is_in_window(KERNEL_RUN, 1) & request.write,
        )
        target: Value = Const(1 << len(matches))
        for bit, match in enumerate(matches):
            target = Mux(match, 1 << bit, target)
        route = Signal(len(outputs) + 1, init=no_target)
        m.d.sync += route.eq(Mux(valid, target, no_target))

        is_int = request.address[PAGE_SHIFT:] == INT_REGISTERS >> PAGE_SHIFT
        register = Cat(request.address[2:PAGE_SHIFT], is_int)
        m.d.comb += [
            outputs.eq(route),
            self.valid.eq(~route[-1]),
            self.address.eq(add_register(m, "command_address", request.address, enable=valid)),
            self.data.eq(add_register(m, "command_data", request.data, enable=valid)),
            self.write.eq(add_register(m, "command_write", request.write, enable=valid)),
            self.register.eq(add_register(m, "command_register", register, enable=valid)),
        ]
        return m
