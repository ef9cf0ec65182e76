"""Register pressure tracking, which limits how far the scheduler departs from program order."""

from collections.abc import Collection, Sequence

from godsont.sw.lang.machine import Instruction, Register, RegisterFile


class RegisterPressure:
    """The live registers at each instruction, if the unscheduled ones issue in program order.

    An instruction may issue early only if that leaves enough registers for those that it overtakes.
    So the oldest unscheduled instruction can always issue, and scheduling cannot deadlock.
    """

    def __init__(
        self, instructions: Sequence[Instruction], live_out: Collection[Register], margin: int
    ) -> None:
        size = len(instructions)
        self._margin = margin
        self._operands = [set(instruction.operands) for instruction in instructions]
        self._readers: dict[Register, list[int]] = {register: [size] for register in live_out}
        """The unscheduled readers of each register, last first."""
        def_indices: dict[Register, int] = {}
        for index in reversed(range(size)):
            for register in self._operands[index]:
                self._readers.setdefault(register, []).append(index)
                def_indices.pop(register, None)
            for register in instructions[index].results:
                self._readers.setdefault(register, [])
                if register not in self._operands[index]:
                    def_indices[register] = index
        self._defs: list[list[Register]] = [[] for _ in instructions]
        files = {register.file for register in self._readers}
        self._live_counts = {file: [0] * (size + 1) for file in files}
        for register, readers in self._readers.items():
            def_index = def_indices.get(register, 0)
            if register in def_indices:
                self._defs[def_index].append(register)
            last_use = max(readers[0], def_index) if readers else def_index
            self._live_counts[register.file][def_index] += 1
            self._live_counts[register.file][last_use] -= 1
        for counts in self._live_counts.values():
            for index in range(size):
                counts[index + 1] += counts[index]

    def can_issue(self, index: int, oldest: int) -> bool:
        """Return whether instruction ``index`` may issue while ``oldest`` is still unscheduled."""
        defs = self._defs[index]
        if index == oldest or not defs:
            return True
        growth: dict[RegisterFile, int] = {}
        for register in defs:
            growth[register.file] = growth.get(register.file, 0) + 1
        for register in self._operands[index]:
            if len(self._readers[register]) == 1 and register.file in growth:
                growth[register.file] -= 1
        for file, increase in growth.items():
            counts, capacity = self._live_counts[file], file.size - self._margin - increase
            if increase > 0 and (counts[oldest] > capacity or max(counts[oldest:index]) > capacity):
                return False
        return True

    def record_issue(self, index: int, oldest: int) -> None:
        """Update the live counts for instruction ``index`` issuing ahead of ``oldest``."""
        for register in self._defs[index]:
            self._adjust_counts(register.file, oldest, index, 1)
        for register in self._operands[index]:
            readers = self._readers[register]
            was_last_use = readers[0] == index
            readers.remove(index)
            if was_last_use:
                self._adjust_counts(register.file, readers[0] if readers else oldest, index, -1)

    def _adjust_counts(self, file: RegisterFile, start: int, end: int, change: int) -> None:
        """Add ``change`` to the live counts of ``file`` from ``start`` up to ``end``."""
        if start < end:
            counts = self._live_counts[file]
            counts[start:end] = [count + change for count in counts[start:end]]
