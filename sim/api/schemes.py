"""Selects the planner of one complex FFT by its scheme."""

from typing import Any

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.sw.fft import plan_fft
from godsont.sw.fft.papers.binary_exchange import plan_binary_exchange
from godsont.sw.fft.papers.cache_only import plan_traditional

PLANNERS: dict[str, Any] = {
    "traditional": plan_traditional,
    "serial": plan_fft,
    "overlap": plan_fft,
    "binary-exchange": plan_binary_exchange,
}


def plan_transform(
    config: ChipConfig, size: int, *, scheme: str | None = None, **options: Any
) -> Any:
    """Return the plan of ``scheme``, by default the fastest; see ``plan_fft``."""
    if scheme is None:
        scheme = "overlap" if config.spm_bytes else "traditional"
    if not (isinstance(scheme, str) and scheme in PLANNERS):
        raise UsageError(f"`scheme` is {scheme!r}; choose from {', '.join(PLANNERS)}")
    return PLANNERS[scheme](config, size, scheme=scheme, **options)
