"""Seeded random Amaranth components, with every operator and kind of storage."""

import operator
import random

from amaranth import Array, Cat, Const, Module, Mux, ResetSignal, Shape, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.lib.ram import Ram
from godsont.hdl.links import Pulse
from godsont.integers import ceil_div, is_power_of_two

WIDTHS = (1, 1, 2, 3, 5, 8, 13, 24, 31, 32, 33, 48, 63, 64, 65, 97, 128, 160)
ROW_WIDTHS = (96, 128, 130, 256, 300)
INPUT_COUNT, OUTPUT_COUNT = 6, 50
BINARY_OPERATORS = (
    *(operator.add, operator.sub, operator.mul, operator.and_, operator.or_, operator.xor),
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
)
UNARY_OPERATORS = (
    *(operator.neg, operator.invert, abs),
    *map(operator.methodcaller, ("any", "all", "xor", "bool", "as_signed", "as_unsigned")),
)


def draw_value(rng, width):
    """Return ``width`` random bits, often a corner case."""
    corners = (0, 1, -1, 1 << width - 1, (1 << width - 1) - 1, 1 << rng.randrange(width))
    value = rng.choice(corners) if rng.random() < 0.3 else rng.getrandbits(width)
    return value % (1 << width)


class RandomBlock(wiring.Component):
    """A random circuit. Its outputs are registers, so that the vector code computes them."""

    def __init__(self, config, seed):
        self._rng = rng = random.Random(seed)
        self._row_width = rng.choice(ROW_WIDTHS)
        members = {f"in{n}": In(rng.choice(WIDTHS)) for n in range(INPUT_COUNT)}
        members |= {f"out{n}": Out(rng.choice(WIDTHS)) for n in range(OUTPUT_COUNT)}
        members |= {"i": In(Pulse(self._row_width)), "o": Out(Pulse(self._row_width))}
        super().__init__(members)

    def elaborate(self, platform):
        m, rng = Module(), self._rng
        self._values = [getattr(self, f"in{n}") for n in range(INPUT_COUNT)]
        self._values.append(Cat(ResetSignal(), self.i.valid))
        registers = [self._create_register(rng.choice(WIDTHS)) for _ in range(8)]
        self._values += registers
        self._add_rows(m)
        self._add_shared_enable(m, registers[:3])
        builders = [self._build_expression] * 12
        builders += [self._build_branches, self._build_table, self._build_chain, self._build_memory]
        for index in range(OUTPUT_COUNT):
            value = rng.choice(builders)(m)
            signal = Signal(Shape(max(min(len(value), 200), 1), value.shape().signed))
            output = getattr(self, f"out{index}")
            m.d.comb += signal.eq(value)
            is_folded = rng.random() < 0.7  # Otherwise the output truncates or extends it.
            m.d.sync += output.eq(fold_bits(signal, len(output)) if is_folded else signal)
            self._values.append(signal)
        for register in registers[3:]:
            self._assign_conditionally(m, "sync", register)
        return m

    def _create_register(self, width):
        """Return a signal of ``width`` bits with a random initial value and reset style."""
        rng = self._rng
        return Signal(width, init=draw_value(rng, width), reset_less=rng.random() < 0.3)

    def _choose_value(self, max_width=200):
        """Return a constant, an earlier value or a slice of one, of at most ``max_width`` bits."""
        rng = self._rng
        if rng.random() < 0.12:
            width = min(rng.choice(WIDTHS), max_width)
            value = Const(draw_value(rng, width), width)
        else:
            value = rng.choice(self._values)
        if len(value) > max_width or rng.random() < 0.3:
            width = rng.randint(1, min(len(value), max_width))
            start = rng.randint(0, len(value) - width)
            value = value[start : start + width]
        return value.as_signed() if rng.random() < 0.25 else value

    def _choose_bits(self, width):
        """Return bits that vary from cycle to cycle, as a condition or an address must."""
        return fold_bits(
            Cat(self._choose_value(), self._rng.choice(self._values[:INPUT_COUNT])), width
        )

    def _choose_read_enable(self):
        """Return a random read enable that is also high during reset.

        Amaranth's simulator, unlike its Verilog, clears the read data in reset.
        """
        return self._choose_bits(1) | ResetSignal()

    def _build_expression(self, m):
        """Return a random operator applied to random operands."""
        rng, operand = self._rng, self._choose_value()
        a = Signal(operand.shape())  # Amaranth's simulator sign-extends a Part of a signal only.
        m.d.comb += a.eq(operand)
        divide = rng.choice((operator.floordiv, operator.mod))
        divisor_width = rng.choice((8, 32, 32, 40))
        distance = self._choose_bits(rng.randint(1, 7))
        binary = [lambda: rng.choice(BINARY_OPERATORS)(a, self._choose_value())] * 8
        return rng.choice(
            (
                *binary,
                lambda: rng.choice(UNARY_OPERATORS)(a),
                lambda: rng.choice(UNARY_OPERATORS)(a),
                lambda: divide(
                    self._choose_value(divisor_width), self._choose_value(divisor_width)
                ),
                lambda: a << distance,
                lambda: a >> distance,
                lambda: a >> self._choose_value(40).as_unsigned(),
                lambda: a.bit_select(distance, rng.choice(WIDTHS)),
                lambda: a.word_select(distance[:3], rng.choice(WIDTHS)),
                lambda: Mux(self._choose_bits(1), a, self._choose_value()),
                lambda: Cat(
                    a, self._choose_value(), self._choose_value(1).replicate(rng.randint(1, 40))
                ),
                lambda: Array([self._choose_value() for _ in range(4)])[
                    self._choose_bits(2)
                ].as_value(),
                lambda: self._choose_bits(5).matches("1-0-1", "--110", 3),
            )
        )()

    def _assign_conditionally(self, m, domain, signal):
        """Assign ``signal``, or parts of it, in ``domain`` under a random If and Switch."""
        rng = self._rng

        def assign():
            start = rng.randrange(len(signal))
            targets = signal, signal, signal[start:], signal.bit_select(self._choose_bits(3), 2)
            m.d[domain] += rng.choice(targets).eq(self._choose_value())

        with m.If(self._choose_bits(1)):
            assign()
        if rng.random() < 0.3:
            return
        with m.Elif(self._choose_bits(2)):
            with m.Switch(self._choose_bits(3)):
                for patterns in (("1-0", 1), ("-10",), (7,)):
                    with m.Case(*patterns):
                        assign()
                with m.Default():
                    assign()

    def _build_branches(self, m):
        """Return a combinational signal with conditional assignments."""
        signal = self._create_register(self._rng.choice(WIDTHS))
        self._assign_conditionally(m, "comb", signal)
        return signal

    def _build_table(self, m):
        """Return a signal that a Switch selects from a table of constants."""
        signal = self._create_register(self._rng.choice(WIDTHS))
        with m.If(self._choose_bits(2)), m.Switch(self._choose_bits(4)):
            for pattern in (*self._rng.sample(range(16), 9), "1--0"):
                with m.Case(pattern):
                    m.d.comb += signal.eq(draw_value(self._rng, len(signal)))
        return signal

    def _build_chain(self, m):
        """Return a signal whose upper bits are computed from its lower ones."""
        signal = Signal(24)
        m.d.comb += [
            signal[:8].eq(self._choose_value()),
            signal[8:16].eq(signal[:8] + self._choose_value(8)),
        ]
        with m.If(self._choose_bits(1)):
            m.d.comb += signal[16:].eq(signal[8:16] ^ signal[:8])
        return signal

    def _build_memory(self, m):
        """Add a memory with random ports, and return the XOR of its two read ports."""
        rng = self._rng
        width, granularity = rng.choice(((7, 7), (32, 8), (40, 20), (96, 32), (130, 130), (72, 9)))
        depth = rng.choice((1, 2, 3, 5, 8))
        init = [draw_value(rng, width) for _ in range(rng.randint(0, depth))]
        m.submodules += (cells := memory.Memory(shape=width, depth=depth, init=init))
        writers = [cells.write_port(granularity=granularity) for _ in range(rng.randint(0, 2))]
        transparent_for = [
            port for port in writers if is_power_of_two(depth) and rng.random() < 0.7
        ]
        readers = cells.read_port(domain="comb"), cells.read_port(transparent_for=transparent_for)
        for port in writers:
            m.d.comb += port.en.eq(self._choose_bits(len(port.en)))
        m.d.comb += readers[1].en.eq(self._choose_read_enable())
        for port in (*writers, *readers):
            m.d.comb += port.addr.eq(self._choose_bits(3))
        for writer in writers:
            m.d.comb += writer.data.eq(
                rng.choice((self._choose_value(), readers[0].data, readers[1].data))
            )
        return readers[0].data ^ readers[1].data

    def _add_shared_enable(self, m, registers):
        """Load ``registers`` under a rare condition, which also guards costly logic elsewhere."""
        for register in registers:
            enable, late = Signal(), Signal(8, init=self._rng.randrange(1, 256))
            m.d.comb += enable.eq(self._choose_bits(3) == 0)
            self._values += [Mux(enable, self._choose_value(64) * self._choose_value(64), 1), late]
            with m.If(enable):
                m.d.sync += late.eq(self._choose_value(8))
            m.d.sync += register.eq(self._values[-2] ^ late)

    def _add_rows(self, m):
        """Add wide registers and a RAM that load from each other, and from and to the links."""
        rng, width = self._rng, self._row_width
        rows = [self._create_register(width) for _ in range(4)]
        m.submodules.ram = ram = Ram("rows", rows=6, words=4)
        (port,) = ram.ports

        def choose_row():
            first, second = rng.sample([*rows, port.read_data], 2)
            mixed = Cat(first[:64], self._choose_bits(20), second[84:])
            return rng.choice((first, Mux(self._choose_bits(1), first, second), mixed))

        with m.If(self.i.valid):
            m.d.sync += rows[0].eq(self.i.payload)
        for row in rows:
            with m.If(self._choose_bits(2) == 0):
                m.d.sync += row.eq(choose_row())
        m.d.comb += [
            port.row.eq(self._choose_bits(3)),
            port.read.eq(self._choose_read_enable()),
            port.write_mask.eq(self._choose_bits(4)),
            port.write_data.eq(choose_row()),
        ]
        sent = Signal(20)
        m.d.sync += sent.eq(self._choose_bits(20))
        is_valid = (sent * sent + rows[1][:9])[7]  # Logic that the next update uses too.
        payloads = rows[0], Mux(sent[0], rows[1], rows[2]), Cat(sent, rows[3])
        m.d.comb += [self.o.valid.eq(is_valid), self.o.payload.eq(rng.choice(payloads))]
        self._values += [*rows, port.read_data, is_valid]


def fold_bits(value, width):
    """Return a hash of ``value`` in ``width`` bits, to which every bit of it matters."""
    if len(value) <= width:
        return Cat(value, Const(0, width - len(value)))
    if width <= 3:
        return Cat(value[bit * len(value) // width :].xor() for bit in range(width))
    split = width * ceil_div(len(value), 2 * width)
    return fold_bits(value[:split], width) ^ fold_bits(value[split:], width)
