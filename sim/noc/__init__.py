"""Simulation of one network under synthetic or recorded traffic; see ``docs/network.md``."""

from godsont.sim.noc.load import LoadCurve, LoadPoint, measure_load, sweep_load
from godsont.sim.noc.replay import Replay, replay_trace

__all__ = ["LoadCurve", "LoadPoint", "Replay", "measure_load", "replay_trace", "sweep_load"]
