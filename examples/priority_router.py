"""A router with another arbiter: flits already in the network go before new ones.

godsont fft --size 4096 --set router=examples/priority_router.py:ThroughTrafficFirst
"""

from amaranth import Module, Mux, Signal, Value

from godsont.hdl.flow import round_robin
from godsont.hdl.noc.router import Router

STARVATION_LIMIT = 3


class ThroughTrafficFirst(Router):
    """Round robin among the neighbors; a local input wins after ``STARVATION_LIMIT`` losses."""

    def arbitrate(self, m: Module, requests: Value) -> Value:
        """Return the one-hot grant for the input ports in ``requests``."""
        neighbor_count = len(self.topology.directions)
        through = requests & (1 << neighbor_count) - 1
        local = requests ^ through
        loss_count = Signal(range(STARVATION_LIMIT + 1))
        local_wins = local.any() & (~through.any() | (loss_count == STARVATION_LIMIT))
        with m.If(local.any()):
            m.d.sync += loss_count.eq(Mux(local_wins, 0, loss_count + 1))
        # An arbiter for each class, so that a grant in one does not move the other's pointer.
        return round_robin(m, Mux(local_wins, local, 0)) | round_robin(
            m, Mux(local_wins, 0, through)
        )
