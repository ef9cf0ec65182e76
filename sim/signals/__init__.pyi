from .file import Signal, SignalFile
from .formats import list_signal_files, open_signal, read_signal
from .options import add_signal_options, open_from_arguments
from .samples import as_samples
from .seeded import seeded_signal

__all__ = [
    "Signal",
    "SignalFile",
    "add_signal_options",
    "as_samples",
    "list_signal_files",
    "open_from_arguments",
    "open_signal",
    "read_signal",
    "seeded_signal",
]
