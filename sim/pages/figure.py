"""Matplotlib figures that are drawn without a display."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import matplotlib
from matplotlib.figure import Figure

from godsont.sim.util.files import open_binary_output


@contextmanager
def render_figure(
    file: BinaryIO, image_format: str, width: float, height: float
) -> Iterator[Figure]:
    """Yield a figure of ``width`` by ``height`` inches, and write it to ``file`` afterwards."""
    # A dollar sign in a file name or label is text, not mathematics.
    with matplotlib.rc_context({"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3}):
        figure = Figure(figsize=(width, height), dpi=120, layout="constrained")
        yield figure
        with warnings.catch_warnings():
            # A file name may be in a script that the font lacks; matplotlib then draws a box.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.savefig(file, format=image_format)


@contextmanager
def open_figure(path: Path, width: float = 8, height: float = 4) -> Iterator[Figure]:
    """Yield a figure, and save it afterwards in the format that the suffix of ``path`` names."""
    with (
        open_binary_output(path) as file,
        render_figure(file, path.suffix[1:].lower(), width, height) as figure,
    ):
        yield figure
