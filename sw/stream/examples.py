"""Per-record kernels: the paper's example 1, and a particle update."""

from typing import Annotated

import numpy as np

from godsont.sw.lang import loop, sqrt
from godsont.sw.stream.kernel import Input, Output, stream_kernel

SUMS = ("a1", "a2", "a3", "a4", "a5", "a6", "d2")
PRODUCTS = ("m1", "m2", "m3", "m4", "m5")
COM = np.dtype(
    [
        (name, np.float32 if name in PRODUCTS else np.int32)
        for name in (*SUMS[:6], *PRODUCTS, "d1", "d2")
    ]
)
PARTICLE = np.dtype([(name, np.float32, 3) for name in ("position", "velocity")])
PROBE = np.dtype([("distance", np.float32), ("approach", np.float32)])


@stream_kernel
def combine(
    first: Annotated[Input, COM], second: Annotated[Input, COM], out: Annotated[Output, COM]
) -> None:
    """Write the sum, product or difference of each field of two records: the paper's example 1."""
    for _ in loop(first.groups):
        x, y = vars(first.read()), vars(second.read())
        out.write(
            **{name: x[name] + y[name] for name in SUMS},
            **{name: x[name] * y[name] for name in PRODUCTS},
            d1=x["d1"] - y["d1"],
        )


@stream_kernel
def drift(
    before: Annotated[Input, PARTICLE],
    step: float,
    after: Annotated[Output, PARTICLE],
    probes: Annotated[Output, PROBE],
) -> None:
    """Advance each particle by ``step``, and write its distance and radial speed to ``probes``."""
    for _ in loop(before.groups):
        particle = before.read()
        u, v, w = particle.velocity
        x, y, z = (p + step * s for p, s in zip(particle.position, (u, v, w), strict=True))
        after.write(particle, position=[x, y, z])
        distance = sqrt(x * x + y * y + z * z)
        probes.write(distance=distance, approach=(x * u + y * v + z * w) / distance)
