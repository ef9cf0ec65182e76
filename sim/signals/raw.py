"""Raw I/Q: little-endian pairs with no header, as software radios write them."""

import re
from pathlib import Path

import numpy as np

from godsont.sim.signals.samples import Samples
from godsont.sim.signals.source import Capture, Source
from godsont.sim.util.input_errors import FileFormatError

# The type of I and of Q, by extension.
RAW_DTYPES = {
    ".cf32": "<f4",
    ".cfile": "<f4",
    ".raw": "<f4",
    ".cs16": "<i2",
    ".cs8": "i1",
    ".cu8": "u1",
}
_GQRX_NAME = re.compile(r"\d{8}_\d{6}_(?P<frequency>\d{1,15})_(?P<rate>\d{1,15})_fc(?![a-z])")


def open_raw(path: Path) -> Source:
    """Open a raw recording. Integers are scaled as PCM is, so that WAV and SigMF copies agree."""
    suffix, gqrx_name = path.suffix.lower(), _GQRX_NAME.search(path.stem.lower())
    if suffix == ".raw" and not gqrx_name:
        raise FileFormatError(
            "is not named as gqrx names a recording (gqrx_DATE_TIME_FREQUENCY_RATE_fc.raw), so its "
            "sample type is unknown: rename it to .cf32, .cs16, .cs8 or .cu8"
        )
    dtype = np.dtype(RAW_DTYPES[suffix])
    size, sample_bytes = path.stat().st_size, 2 * dtype.itemsize
    length, remainder = divmod(size, sample_bytes)
    if remainder:
        raise FileFormatError(
            f"has {size:,} bytes, which is not a whole number of {sample_bytes}-byte I/Q samples: "
            f"check its extension or, if it is cut off, trim it to {size - remainder} bytes"
        )

    def fetch(start: int, stop: int) -> Samples:
        """Return samples ``start:stop`` as one complex column, with integers scaled to +-1."""
        parts = np.fromfile(path, dtype, 2 * (stop - start), offset=start * sample_bytes)
        values = parts.astype(np.float32, copy=False)
        if dtype.kind != "f":
            values /= 2 ** (8 * dtype.itemsize - 1)
        if dtype.kind == "u":
            values -= 1
        return values.view(np.complex64).reshape(-1, 1)

    if not gqrx_name:
        return Source(length, 1, None, fetch)
    capture = Capture(center_frequency=float(gqrx_name["frequency"]))
    return Source(length, 1, float(gqrx_name["rate"]) or None, fetch, (capture,))
