"""A chip against which to check what a plan says about its memory."""

from godsont import Chip, RaceMonitor


class CountingChip(Chip):
    """Sums the allocated bytes, and raises on a race."""

    allocated = 0

    def __init__(self, config):
        super().__init__(config, monitors=[RaceMonitor()])

    def alloc(self, nbytes, *args, **options):
        """Allocate ``nbytes``, add them to ``allocated``, and return the address."""
        self.allocated += nbytes
        return super().alloc(nbytes, *args, **options)
