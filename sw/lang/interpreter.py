"""Executes IR one operation at a time: the reference for what any machine must compute."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from godsont.errors import ChipFaultError
from godsont.sw.lang.debug_info import ProbeDecoder
from godsont.sw.lang.ir import WORD_MASK, Loop, Node, Program, Scope, Value, to_signed
from godsont.sw.lang.operations import ProbeOperation, Words


def interpret(program: Program, arguments: Sequence[ArrayLike], state: object) -> list[Words]:
    """Run ``program``. A ``kernel_print`` writes the first lane's values to standard output.

    Args:
        program: The IR to run.
        arguments: The bits of each parameter, as one word or one per SIMD lane.
        state: What stateful operations receive: a ``Memory``, or a target's own object.

    Returns:
        The bits of each result.

    Raises:
        ChipFaultError: A load or store faults, or a ``kernel_assert`` fails.
    """
    values: dict[Value, Words] = {
        parameter: np.array(argument, np.uint32, ndmin=1)
        for parameter, argument in zip(program.parameters, arguments, strict=True)
    }
    decoder = ProbeDecoder()

    def read_value(value: Value) -> Words:
        """Return the current bits of ``value``."""
        if value.constant is not None and value not in values:
            values[value] = np.array([value.constant], np.uint32)
        return values[value]

    def execute_node(node: Node) -> None:
        """Evaluate ``node``, and record its results."""
        operation, operands = node.operation, [read_value(value) for value in node.operands]
        if node.location and node.location.offset:
            operands[0] = operands[0] + np.uint32(node.location.offset & WORD_MASK)
        context = () if operation.space is None else (state,)
        try:
            results = operation.evaluate(*context, *operands)
        except ChipFaultError as error:
            array = f", array {node.location.array}" if node.location else ""
            raise ChipFaultError(f"kernel {program.name} ({node.source}{array}): {error}") from None
        if isinstance(operation, ProbeOperation) and operation.probe:
            message = decoder.decode(operation.probe, int(results[0]))
            if message is not None:
                print(message)
        if node.results:
            unpacked = (results,) if len(node.results) == 1 else results
            values.update(zip(node.results, unpacked, strict=True))

    def execute_loop(loop: Loop) -> None:
        """Run every iteration of ``loop``, and record the final values of its phis."""
        carried = [read_value(phi.initial) for phi in loop.phis]
        for index in range(to_signed(int(read_value(loop.trip_count)[0]))):
            values[loop.index] = np.array([index], np.uint32)
            values.update(zip((phi.current for phi in loop.phis), carried, strict=True))
            execute_scope(loop.scope)
            carried = [read_value(phi.next) for phi in loop.phis]
        values.update(zip((phi.final for phi in loop.phis), carried, strict=True))

    def execute_scope(scope: Scope) -> None:
        """Run the nodes and loops of ``scope`` in order."""
        for item in scope.body:
            if isinstance(item, Node):
                execute_node(item)
            else:
                execute_loop(item)

    execute_scope(program.scope)
    return [read_value(result) for result in program.results]
