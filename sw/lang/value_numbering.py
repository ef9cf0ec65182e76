"""Value numbering, which decides whether two traces compute the same thing."""

from collections.abc import Hashable

from godsont.sw.lang.ir import Loop, Program, Scope, Value

_ENTRY_STATE = -1


class ValueNumbering:
    """Gives equal numbers to equal computations, whatever the order of their pure operations.

    Memory is a value too: each write and each loop that writes gives a new *state* number.
    """

    def __init__(self) -> None:
        self._interned: dict[Hashable, int] = {}
        self._numbers: dict[Value, int] = {}

    def _intern(self, *key: Hashable) -> int:
        """Return the number of ``key``, assigning a new one on its first use."""
        return self._interned.setdefault(key, len(self._interned))

    def get_number(self, value: Value) -> int:
        """Return the number of ``value``. One outside any numbered loop equals only itself."""
        if value.constant is not None:
            return self._intern(value.type, value.constant)
        if value in self._numbers:
            return self._numbers[value]
        return self._intern(value)

    def compute_program_number(self, program: Program) -> int:
        """Return a number that identifies the writes and the results of ``program``."""
        for index, parameter in enumerate(program.parameters):
            self._numbers[parameter] = self._intern("parameter", index)
        state = self._visit_scope(program.scope, _ENTRY_STATE)
        return self._intern("program", state, *map(self.get_number, program.results))

    def compute_loop_number(self, loop: Loop) -> int:
        """Return a number that identifies the writes and the loop-carried values of ``loop``."""
        return self._visit_loop(loop, _ENTRY_STATE)[0]

    def _visit_scope(self, scope: Scope, state: int) -> int:
        """Number the values of ``scope``, and return the state after it."""
        for item in scope.body:
            if isinstance(item, Loop):
                number, writes = self._visit_loop(item, state)
            else:
                operation = item.operation
                operands = list(map(self.get_number, item.operands))
                if operation.commutative:
                    operands.sort()
                input_state = None if operation.space is None else state
                number, writes = self._intern(operation, input_state, *operands), operation.writes
                for index, result in enumerate(item.results):
                    self._numbers[result] = self._intern("result", number, index)
            if writes:
                state = number
        return state

    def _visit_loop(self, loop: Loop, state: int) -> tuple[int, bool]:
        """Number the values of ``loop``; return the loop's number and whether it writes."""
        depth = loop.scope.depth
        self._numbers[loop.index] = self._intern("index", depth)
        for index, phi in enumerate(loop.phis):
            self._numbers[phi.current] = self._intern("phi", depth, index)
        entry_state = self._intern("entry", state)
        exit_state = self._visit_scope(loop.scope, entry_state)
        phis = [(self.get_number(phi.initial), self.get_number(phi.next)) for phi in loop.phis]
        number = self._intern("loop", self.get_number(loop.trip_count), exit_state, *phis)
        for index, phi in enumerate(loop.phis):
            self._numbers[phi.final] = self._intern("result", number, index)
        return number, exit_state != entry_state
