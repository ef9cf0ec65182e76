"""The integer and branch unit."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from godsont.hdl.core.decoder import ISSUE, IssueInterface, get_register_field
from godsont.hdl.core.isa import Op
from godsont.hdl.core.register_file import NULL_REGISTER, RESULT, ResultInterface
from godsont.hdl.lib.datapath import add_wire, blend, choose

_IMMEDIATE_FLAG = Op.ADDI.function ^ Op.ADD.function
_IMMEDIATE_BIT = exact_log2(_IMMEDIATE_FLAG)


class IntegerUnit(wiring.Component):
    """Compute an integer result, or resolve a branch.

    Ports:
        issue: The instruction and its operands.
        result: The destination register and its value.
        pc_offset: The signed distance to the next bundle: 1, or a taken branch's immediate.
        branch_taken: The instruction is a branch or jump whose condition holds.
        halt: The instruction is ``halt``.

    Latency: none; every path is combinational.
    Errors: none; results wrap modulo 2**32.
    """

    issue: IssueInterface
    result: ResultInterface
    pc_offset: Signal
    branch_taken: Signal
    halt: Signal

    def __init__(self) -> None:
        super().__init__(
            {
                "issue": In(ISSUE),
                "result": Out(RESULT),
                "pc_offset": Out(32),
                "branch_taken": Out(1),
                "halt": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        control, a, b = self.issue.control, self.issue.a, self.issue.b
        immediate = self.issue.immediate
        operand_b = add_wire(m, "operand_b", blend(control[_IMMEDIATE_BIT], immediate, b))
        values = build_alu_results(a, operand_b) | {
            Op.LI: immediate,
            Op.MOVE_TO_FP: a,
            Op.SELECT: Mux(a, b, self.issue.c),
        }
        conditions = {
            Op.BEQ: a == b,
            Op.BNE: a != b,
            Op.BLT: a.as_signed() < b.as_signed(),
            Op.BGE: a.as_signed() >= b.as_signed(),
            Op.JUMP: Const(1),
        }

        # All the outputs are one value, so that a compiled model makes each decision once.
        no_result = Const(NULL_REGISTER << 32)
        cases = {
            op.function & ~_IMMEDIATE_FLAG: Cat(
                (value | Const(0, 32))[:32], get_register_field(self.issue, op.fields[0])
            )
            for op, value in values.items()
        }
        cases |= {op.function: Cat(no_result, taken) for op, taken in conditions.items()}
        cases[Op.HALT.function] = Cat(no_result, Const(0b10))
        function = Cat(control[:_IMMEDIATE_BIT], Const(0), control[_IMMEDIATE_BIT + 1])
        outcome = add_wire(
            m, "outcome", Mux(self.issue.valid, choose(function, cases, no_result), no_result)
        )
        m.d.comb += [
            Cat(self.result.value, self.result.register, self.branch_taken, self.halt).eq(outcome),
            self.pc_offset.eq(Mux(self.branch_taken, immediate, 1)),
        ]
        return m


def build_alu_results(a: Value, b: Value) -> dict[Op, Value]:
    """Return the result of each two-operand integer operation on ``a`` and ``b``."""

    def is_less() -> Value:
        """Return the signed comparison ``a < b``."""
        return a.as_signed() < b.as_signed()

    return {
        Op.ADD: a + b,
        Op.SUB: a - b,
        Op.MUL: a * b,
        Op.AND: a & b,
        Op.OR: a | b,
        Op.XOR: a ^ b,
        Op.SHL: a << b[:5],
        Op.SHR: a >> b[:5],
        Op.SAR: a.as_signed() >> b[:5],
        Op.SLT: is_less(),
        Op.SLTU: a < b,
        Op.SEQ: a == b,
        Op.SNE: a != b,
        Op.MIN: Mux(is_less(), a, b),
        Op.MAX: Mux(is_less(), b, a),
    }
