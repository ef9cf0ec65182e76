"""The chip's parameters, their limits and the presets."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from godsont.errors import UsageError
from godsont.hdl.config.memory import L2_BLOCK_BYTES, MemoryOptions
from godsont.hdl.config.options import KIB, MIB, is_user_class, open_toml
from godsont.hdl.config.tile import TileOptions
from godsont.hdl.config.toml import format_value

__all__ = ["DEFAULT_PRESET", "KIB", "L2_BLOCK_BYTES", "MIB", "PRESETS", "ChipConfig"]

PEAK_FLOPS_PER_CORE = 3  # One add and one fused multiply-add per cycle.
DEFAULT_PRESET = "paper-64"


@dataclass(frozen=True, kw_only=True)
class ChipConfig(TileOptions, MemoryOptions):
    """One chip. The defaults are the ``paper-64`` preset."""

    @property
    def peak_gflops(self) -> float:
        """The peak FP32 rate of all cores at 1 GHz."""
        return float(PEAK_FLOPS_PER_CORE * self.cores)

    @classmethod
    def preset(cls, name: str) -> ChipConfig:
        """Return the config of a preset.

        Args:
            name: A key of ``PRESETS``, such as ``paper-64`` or ``tiny``.

        Raises:
            UsageError: There is no preset ``name``.
        """
        if name not in PRESETS:
            raise UsageError(
                f"unknown preset {format_value(name)}; choose from {', '.join(PRESETS)}"
            )
        return cls(**PRESETS[name])

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> ChipConfig:
        """Return the config that a TOML file describes.

        Args:
            path: The file. Its optional ``preset`` key names the preset that the other keys
                override.

        Raises:
            UsageError: The file cannot be read, is empty, or has an invalid key or value.
        """
        with open_toml(path) as values:
            if not values:
                raise UsageError('it sets nothing; name a chip, as in preset = "paper-64"')
            for key, value in values.items():
                if is_user_class(value):  # Its path is relative to the TOML file.
                    values[key] = str(Path(path).parent / value)
            return cls.preset(str(values.pop("preset", DEFAULT_PRESET))).changed(values)


PRESETS: dict[str, dict[str, Any]] = {
    "paper-64": {},
    "paper-16": {"l2_banks": 16, "bank_placement": "rim"},
    "paper-cache": {
        "l2_banks": 16,
        "bank_placement": "rim",
        "spm_bytes": 0,
        "dcache_bytes": 32 * KIB,
    },
    "tiny": {"mesh_width": 2, "mesh_height": 2, "l2_banks": 4, "dram_bytes": 8 * MIB},
}
