"""Pipeline registers for a datapath whose latency is a parameter."""

from amaranth import Module, Value

from godsont.hdl.lib.datapath import add_wire
from godsont.hdl.lib.register import add_register
from godsont.integers import validate_int_range

MAX_LATENCY = 12


def validate_latency(latency: int) -> int:
    """Return ``latency``, or raise UsageError if it is not from 0 to ``MAX_LATENCY``."""
    return validate_int_range("latency", latency, 0, MAX_LATENCY)


class Pipeline:
    """Distribute ``latency`` ranks of registers, gated by ``enable``, over a datapath's cuts."""

    def __init__(self, m: Module, enable: Value, latency: int) -> None:
        self._m, self._enable, self._latency = m, enable, latency

    def add_cut(self, rank: int, **values: Value) -> list[Value]:
        """Return ``values``, registered if the latency is at least ``rank``."""
        if rank > self._latency:
            return [add_wire(self._m, f"{name}_{rank}", value) for name, value in values.items()]
        return [
            add_register(self._m, f"{name}_{rank}", value, enable=self._enable)
            for name, value in values.items()
        ]

    def add_output_registers(self, cut_count: int, result: Value) -> Value:
        """Return ``result`` behind the ranks after ``cut_count``, for synthesis to retime."""
        for rank in range(cut_count + 1, self._latency + 1):
            (result,) = self.add_cut(rank, result=result)
        return result
