"""The Six-Step FFT on D-caches alone: the baseline that ``docs/godson-t.md`` describes."""

from godsont.sw.fft.papers.cache_only.plan import SCHEME, TraditionalPlan, plan_traditional

__all__ = ["SCHEME", "TraditionalPlan", "plan_traditional"]
