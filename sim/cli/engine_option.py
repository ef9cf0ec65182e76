"""``--engine``, which sets ``GODSONT_ENGINE`` for a command and the processes that it starts."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

SIMULATING_COMMANDS = ("fft", "correlate", "run", "noc", "stream", "sweep")
_VARIABLE = "GODSONT_ENGINE"


def add_engine_option(parser: ArgumentParser) -> None:
    """Add ``--engine`` to ``parser``, stored as ``engine_backend``."""
    parser.add_argument(
        "--engine",
        choices=("generated", "verilator"),
        dest="engine_backend",
        help="simulate generated vector C++ (default), or the emitted Verilog, which is slower",
    )


@contextmanager
def select_engine(args: Namespace) -> Iterator[None]:
    """Apply ``--engine``, if ``args`` has it, within the block."""
    previous, backend = os.environ.get(_VARIABLE), getattr(args, "engine_backend", None)
    if backend:
        os.environ[_VARIABLE] = backend
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)
        if previous is not None:
            os.environ[_VARIABLE] = previous
