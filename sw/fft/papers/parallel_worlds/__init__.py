"""Chikada's parallel-world FFTs, on DRAM with no cache. See ``docs/parallel-worlds.md``."""

from godsont.sw.fft.papers.parallel_worlds.plan import METHODS, WorldsPlan, plan_worlds

__all__ = ["METHODS", "WorldsPlan", "plan_worlds"]
