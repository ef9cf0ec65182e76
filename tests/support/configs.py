"""Seeded random chips. Each one costs a build, so the tests share a few."""

from dataclasses import fields
from random import Random

from godsont import ChipConfig, UsageError


def generate_config(seed, **fixed):
    """Any accepted chip with a small mesh: each field is at its default, a limit or anywhere."""
    rng = Random(seed)
    while True:
        values = {}
        for entry in fields(ChipConfig):
            allowed = entry.metadata["allowed"]
            if not entry.name.endswith("_bytes") or len(allowed) < 16:
                choices = [entry.default, allowed[0], allowed[-1], rng.choice(allowed)]
                values[entry.name] = rng.choice(choices)
        width, height = rng.randint(1, 5), rng.randint(1, 4)
        values |= {"mesh_width": width, "mesh_height": height}
        values |= {"l2_banks": rng.randint(1, width * height)}
        values |= {"spm_bytes": 1024 * rng.randint(4, 40), "l2_bytes": 1024 * rng.randint(64, 400)}
        values |= {"dram_bytes": rng.choice([4, 8]) << 20}
        try:
            return ChipConfig(**values | fixed)
        except UsageError:
            continue
