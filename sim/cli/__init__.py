"""The ``godsont`` command."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from godsont.errors import GodsontError, ProgramError, UsageError
from godsont.sim.cli.engine_option import SIMULATING_COMMANDS, add_engine_option, select_engine
from godsont.sim.cli.flags import translate_parameters
from godsont.sim.util.modules import import_public_modules

_INTERRUPTED_STATUS = 130
_GC_THRESHOLD = 200_000
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Parser(argparse.ArgumentParser):
    """An argument parser that raises ``UsageError`` for invalid arguments."""

    def error(self, message: str) -> NoReturn:
        """Raise a ``UsageError`` instead of printing the usage and exiting."""
        raise UsageError(f"{message} (see `{self.prog} --help`)")


class _VersionAction(argparse.Action):
    """Prints the version. Unlike argparse's action, it looks the version up only when used."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"godsont {version('godsont')}")
        parser.exit()


def add_subcommands(parser: argparse.ArgumentParser, package: str, title: str) -> None:
    """Add a subcommand for each public module in ``package``; ``args.<title>`` is its ``run``."""
    choices = parser.add_subparsers(title=f"{title}s", metavar=title.upper(), required=True)
    for name, module in import_public_modules(package).items():
        text = module.__doc__ or ""
        summary = text.partition("\n")[0]
        command = choices.add_parser(name.replace("_", "-"), help=summary, description=text)
        module.add_arguments(command)
        if name in SIMULATING_COMMANDS:
            add_engine_option(command)
        command.set_defaults(**{title: module.run}, command_parser=command)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = _Parser(prog="godsont", description="A many-core RTL workbench.")
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, help="show the version and exit"
    )
    add_subcommands(parser, f"{__name__}.commands", "command")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return 0 (success), 1 (wrong result or chip fault) or 2 (bad usage)."""
    _configure_process()
    args = None
    with _handle_stop_signals():
        try:
            args = build_parser().parse_args(argv)
            with select_engine(args):
                args.command(args)
            sys.stdout.flush()
        except ProgramError as error:
            if error.__cause__:
                traceback.print_exception(error.__cause__)
            _print_error(str(error))
            return error.exit_status
        except GodsontError as error:
            message = str(error)
            if args:
                message = translate_parameters(message, args.command_parser)
            _print_error(message)
            return error.exit_status
        except KeyboardInterrupt:
            _print_error("interrupted")
            return _INTERRUPTED_STATUS
        except BrokenPipeError:  # The reader has exited, as after `| head`.
            _flush_or_discard_stdout()
            return 1
        except OSError as error:  # Such as a full disk under redirected standard output.
            _flush_or_discard_stdout()
            _print_error(str(error))
            return UsageError.exit_status
    return 0


def _configure_process() -> None:
    """Set the environment, collector, warning filters and output encoding of every command."""
    # NumPy's idle worker threads would spin on the cores that the engine needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and elaboration allocate much and free little, and exit frees everything.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    # An error in the middle of elaboration would be followed by one of these for every component.
    warnings.filterwarnings("ignore", message=".* created but never used")
    # Ctrl-C can come between a driver's call and its `await`; a forgotten one is an error anyway.
    warnings.filterwarnings("ignore", message=r"coroutine '(Core|_QueuedBus)\.")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file name need not be valid in any encoding.
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def _handle_stop_signals() -> Iterator[None]:
    """Raise ``KeyboardInterrupt`` on SIGINT, SIGTERM and SIGHUP, unless ``nohup`` ignores one."""

    def raise_interrupt(*_: object) -> NoReturn:
        """Raise ``KeyboardInterrupt``, and ignore any later SIGHUP."""
        # A closing terminal sends SIGHUP twice, and the second must not abort the cleanup.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        raise KeyboardInterrupt

    previous_handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    for number, handler in previous_handlers.items():
        if handler != signal.SIG_IGN:
            signal.signal(number, raise_interrupt)
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _print_error(message: str) -> None:
    """Print ``message`` to standard error, which after SIGHUP may no longer accept writes."""
    with suppress(OSError):
        print(f"godsont: {message}", file=sys.stderr)


def _flush_or_discard_stdout() -> None:
    """Empty the buffer of standard output, so that Python does not fail on it again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
