"""The state of eight clusters, for the kernel language's interpreter."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from godsont.errors import KernelError
from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.stream.config import CLUSTERS, SCRATCHPAD_WORDS
from godsont.sw.lang.operations import Words

_CLUSTER_INDICES = np.arange(CLUSTERS)


class Lanes:
    """The streams by index, as rows of one word per cluster, and scratchpads that start as 0."""

    def __init__(self, kernel_name: str) -> None:
        self._kernel_name = kernel_name
        self._scratchpads = np.zeros((SCRATCHPAD_WORDS, CLUSTERS), np.uint32)
        self.inputs: dict[int, Iterator[Words]] = {}
        self.outputs: dict[int, list[Words]] = defaultdict(list)

    def read_word(self, stream: int) -> Words:
        """Return each cluster's next word of the input with index ``stream``."""
        row = next(self.inputs[stream], None)
        if row is None:
            raise KernelError(f"kernel {self._kernel_name} reads past the end of a stream")
        return row.copy()

    def load(self, address: Words, count: int) -> Words:
        """Return the word at each cluster's ``address`` in its scratchpad."""
        return np.asarray(self._scratchpads[self._get_rows(address), _CLUSTER_INDICES])

    def store(self, address: Words, values: Sequence[Words]) -> None:
        """Write ``values[0]`` at each cluster's ``address`` in its scratchpad."""
        self._scratchpads[self._get_rows(address), _CLUSTER_INDICES] = values[0]

    def _get_rows(self, address: Words) -> Words:
        """Return the word index of each ``address``, or raise an error if one is out of range."""
        rows = address // WORD_BYTES
        if rows.max() >= SCRATCHPAD_WORDS:
            raise KernelError(
                f"kernel {self._kernel_name} indexes past the {SCRATCHPAD_WORDS}-word scratchpad"
            )
        return rows
