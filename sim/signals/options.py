"""The command-line options that choose an input signal. Imports nothing heavy."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Literal, get_args

from godsont.errors import UsageError
from godsont.sim.util.numerals import DecimalMark

if TYPE_CHECKING:
    from godsont.sim.signals.file import SignalFile

Columns = Literal["channels", "iq", "time", "time,iq", "index", "index,iq"]


def add_signal_options(parser: ArgumentParser, *, channel: bool = True) -> None:
    """Add INPUT and its options. A command that reads every channel passes ``channel=False``."""
    parser.add_argument(
        "input",
        nargs="?",
        metavar="INPUT",
        help="a WAV, FLAC, .npy, .npz, SigMF, raw I/Q (.cf32, .cs16, .cs8, .cu8, gqrx .raw), CSV "
        "or text file",
    )
    group = parser.add_argument_group("input signal")
    if channel:
        group.add_argument(
            "--channel", type=int, default=0, metavar="C", help="the channel to read (default: 0)"
        )
    group.add_argument(
        "--start", type=int, default=0, metavar="N", help="the first sample to read (default: 0)"
    )
    group.add_argument(
        "--rate", type=float, metavar="HZ", help="samples per second (default: what the file says)"
    )
    group.add_argument(
        "--columns",
        choices=get_args(Columns),
        metavar="KIND",
        help="what the columns hold: 'channels'; 'iq' for pairs of I and Q, in a stereo WAV too; "
        "'time' (seconds) or 'index' and then channels; 'time,iq' or 'index,iq' "
        "(default: what the header says)",
    )
    group.add_argument(
        "--decimal",
        choices=get_args(DecimalMark),
        help="the decimal mark of a text file (default: what its numbers show)",
    )


def open_from_arguments(args: Namespace) -> SignalFile | None:
    """Open INPUT with the options in ``args``, or return None if there is no INPUT.

    The caller then picks a count and calls ``read(args.start, count, args.channel)``.
    """
    from godsont.sim.signals.formats import open_signal
    from godsont.sim.signals.sample_rate import validate_rate

    if args.input is not None:
        return open_signal(args.input, rate=args.rate, columns=args.columns, decimal=args.decimal)
    validate_rate(args.rate)
    for option in ("channel", "start", "columns", "decimal"):
        if getattr(args, option, None):
            raise UsageError(f"--{option} applies to a file: name an INPUT, or leave it out")
    return None
