"""Compare what a block does with what a model expects."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable

from godsont.tb.kit.bench import Agent, Bench
from godsont.tb.kit.fields import Fields, format_fields


def check_equal(description: str, actual: Fields, expected: Fields) -> None:
    """Assert that ``actual`` matches each field of ``expected``; ``description`` names it."""
    mismatches = [
        f"{name} is {actual[name]:#x}, not {value:#x}"
        for name, value in expected.items()
        if actual[name] != value
    ]
    assert not mismatches, f"{description}: {'; '.join(mismatches)} (got {format_fields(actual)})"


class Scoreboard(Agent):
    """Checks that each expected item arrives exactly once.

    Args:
        bench: The bench, whose ``drain`` waits for all expected items.
        name: The prefix of failure messages.
        key: Maps an item to its ordering class. Items with equal keys must arrive in order.
    """

    def __init__(
        self, bench: Bench, name: str, key: Callable[[Fields], Hashable] = lambda item: None
    ) -> None:
        super().__init__(bench, name)
        self._key = key
        self._expected: defaultdict[Hashable, deque[Fields]] = defaultdict(deque)
        self.pending_count = 0

    def expect(self, item: Fields) -> None:
        """Append ``item`` to the expected items. Fields that it lacks are not compared."""
        self._expected[self._key(item)].append(item)
        self.pending_count += 1

    def check(self, item: Fields) -> None:
        """Assert that ``item`` matches the oldest expected item with its key, and remove that."""
        queue = self._expected[self._key(item)]
        assert queue, f"{self.name}: unexpected item: {format_fields(item)}"
        check_equal(self.name, item, queue.popleft())
        self.pending_count -= 1

    @property
    def busy(self) -> bool:
        """Whether any expected item has not arrived."""
        return self.pending_count > 0
