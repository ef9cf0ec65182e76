"""The papers' own algorithms, which stay outside the planner's search."""

from godsont.integers import validate_power_of_two

_MIN_SIZE, _MAX_SIZE = 16, 65_536


def validate_paper_size(size: int, scheme: str) -> int:
    """Return ``size``, or raise ``UsageError`` unless it is a size that ``scheme`` supports."""
    return validate_power_of_two(f"with the {scheme} scheme, the size", size, _MIN_SIZE, _MAX_SIZE)
