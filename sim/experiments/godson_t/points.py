"""The study's setups and measurement points, and queries on the resulting rows."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from godsont.hdl.config import KIB, ChipConfig
from godsont.sim.experiments.godson_t.measure import measure
from godsont.sim.sweep import Point, Row, only, select

SIZES = (4096, 16384, 65536)
MAX_SIZE = SIZES[-1]
ALL_CORES = 64
CORES = (1, 2, 4, 8, 16, 32, ALL_CORES)
QUICK_CORES = (1, 8, ALL_CORES)


class Setup(NamedTuple):
    """A chip config and FFT options. ``name`` is the value of its rows' ``setup`` column."""

    name: str
    preset: str
    options: Mapping[str, Any]
    settings: Mapping[str, Any] = {}

    def create_point(self, size: int, cores: int) -> Point:
        """Return the measurement of a ``size``-point FFT on ``cores`` cores in this setup."""
        config = ChipConfig.preset(self.preset).changed(self.settings)
        options = {"size": size, "cores": cores, "kernel": "radix2", **self.options}
        return Point(measure, config, options, {"setup": self.name})

    def derive_with_settings(self, **settings: Any) -> Setup:
        """Return a copy with the config fields ``settings``, which are appended to its name."""
        suffix = ", ".join(f"{name}={value}" for name, value in settings.items())
        return self._replace(name=f"{self.name}, {suffix}", settings=settings)

    def derive_with_options(self, suffix: str, **options: Any) -> Setup:
        """Return a copy with additional FFT ``options``, and ``suffix`` appended to its name."""
        return self._replace(name=f"{self.name}, {suffix}", options={**self.options, **options})


BASELINE = Setup("D-cache alone", "paper-cache", {"scheme": "traditional"})
SERIAL = Setup("DTA, serial", "paper-16", {"scheme": "serial"})
OVERLAP = Setup("DTA, overlap", "paper-16", {"scheme": "overlap"})
BANKS_64 = Setup("DTA, overlap, 64 banks", "paper-64", {"scheme": "overlap"})
MAIN_SETUPS = (BASELINE, SERIAL, OVERLAP, BANKS_64)
OVERLAP_INPLACE = OVERLAP.derive_with_options("in place", in_place=True)

# Sensitivity analysis: each variation changes one assumption that the paper leaves open.
SHORTER_LINES = BASELINE.derive_with_settings(dcache_line_bytes=16)
LONGER_LINES = BASELINE.derive_with_settings(dcache_line_bytes=64)
SMALL_CACHE = BASELINE.derive_with_settings(dcache_bytes=KIB)
DIRECT_MAPPED = BASELINE.derive_with_settings(dcache_bytes=KIB, dcache_ways=1)
SHALLOW_BUFFERS = OVERLAP.derive_with_settings(buffer_depth=1)
ONE_REQUEST = OVERLAP.derive_with_settings(dta_outstanding=1)
ONE_BANK, FOUR_BANKS = (OVERLAP.derive_with_settings(l2_banks=banks) for banks in (1, 4))
HASHED = OVERLAP.derive_with_settings(bank_hash=True)
LOW_LATENCY_FPU = BANKS_64.derive_with_settings(fp_latency=1)
TUNED_16, TUNED_64 = (
    setup.derive_with_options("tuned kernel", kernel="tuned") for setup in (OVERLAP, BANKS_64)
)
VARIATIONS = (
    *(SHORTER_LINES, LONGER_LINES, SMALL_CACHE, DIRECT_MAPPED, SHALLOW_BUFFERS, ONE_REQUEST),
    *(ONE_BANK, FOUR_BANKS, HASHED, LOW_LATENCY_FPU, TUNED_16, TUNED_64),
)


def list_points(*, quick: bool) -> list[Point]:
    """Return all points of the study.

    ``quick`` selects fewer core counts and omits the variations, each of which needs a build.
    """
    main = product(SIZES, QUICK_CORES if quick else CORES, MAIN_SETUPS)
    others = product(
        SIZES, [ALL_CORES], [OVERLAP_INPLACE] if quick else [OVERLAP_INPLACE, *VARIATIONS]
    )
    return [setup.create_point(size, cores) for size, cores, setup in (*main, *others)]


def format_size(size: int) -> str:
    """Return ``size`` in units of 1,024, such as ``64K``."""
    return f"{size // KIB}K"


class Results:
    """The rows of the study. ``size`` and ``cores`` default to the paper's headline case."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.cores = sorted({row["cores"] for row in rows})

    def has_setup(self, setup: Setup) -> bool:
        """Return whether any row was measured in ``setup``."""
        return bool(select(self.rows, setup=setup.name))

    def get(self, column: str, setup: Setup, size: int = MAX_SIZE, cores: int = ALL_CORES) -> Any:
        """Return ``column`` of the row for ``setup``, ``size`` and ``cores``."""
        return only(self.rows, setup=setup.name, size=size, cores=cores)[column]

    def compute_gain(
        self, setup: Setup, reference: Setup, size: int = MAX_SIZE, cores: int = ALL_CORES
    ) -> float:
        """Return the cycles of ``reference`` divided by those of ``setup``."""
        return float(
            self.get("cycles", reference, size, cores) / self.get("cycles", setup, size, cores)
        )

    def compute_speedup(self, setup: Setup, size: int = MAX_SIZE, cores: int = ALL_CORES) -> float:
        """Return the cycles of ``setup`` on one core divided by those on ``cores`` cores."""
        return float(self.get("cycles", setup, size, 1) / self.get("cycles", setup, size, cores))

    def get_latency(
        self, message: str, setup: Setup, size: int = MAX_SIZE, cores: int = ALL_CORES
    ) -> float:
        """Return the mean network latency of the message type ``message``, in cycles."""
        return float(self.get(f"latency.{message}.mean", setup, size, cores))
