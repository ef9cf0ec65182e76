"""The errors that the checks raise."""

from godsont.errors import ChipFaultError


class RaceError(ChipFaultError):
    """No synchronization orders two conflicting operations, or a read precedes every write."""


class BufferMisuseError(ChipFaultError):
    """An access leaves its buffer, breaks a kernel's promise, or loads data of the wrong type."""
