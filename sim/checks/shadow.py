"""Shadow memory: the latest accesses to each word."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from godsont.sim.checks.access import Access
from godsont.sim.checks.address_space import Words, allocate_zeros, list_words


@dataclass(slots=True, eq=False)
class WordState:
    """The access history that a set of words share. Only ``word_count`` is ever changed."""

    writes: tuple[Access, ...]
    """The latest write last. A flag also keeps a few before it, which a slow read may return."""
    reads: dict[int, Access]
    """The latest read of each reader since the latest write."""
    word_count: int = 0


EMPTY_STATE = WordState((), {})


class ShadowMemory:
    """Maps each word to a state, so that an access costs one check per distinct state.

    A state is freed with its last word, so memory is bounded by the words that a run touches.
    """

    def __init__(self, word_count: int) -> None:
        self._state_ids = allocate_zeros(word_count, np.int64)
        self._states: dict[int, WordState] = {}
        self._last_retired_id = 0
        self.next_state_id = 1

    def get_state(self, word: int) -> WordState:
        """Return the state of ``word``."""
        return self._states.get(self._state_ids.item(word), EMPTY_STATE)

    def get_state_id(self, word: int) -> int:
        """Return a number that changes with each update of ``word``, but not when it retires."""
        return int(self._state_ids.item(word))

    def list_states(self, words: Words) -> list[WordState]:
        """Return the state of each of ``words``."""
        return [self._states.get(id, EMPTY_STATE) for id in self._state_ids[words].tolist()]

    def find_word(self, words: Words, state: WordState) -> int:
        """Return the first of ``words`` that has ``state``."""
        return int(list_words(words)[self.list_states(words).index(state)])

    def update(self, words: Words, transition: Callable[[WordState], WordState]) -> None:
        """Give the distinct ``words`` the states that ``transition`` makes from their old ones.

        It is called once per old state. It returns a new state each time, or the same new state
        every time. If it raises an exception, nothing changes.
        """
        ids = self._state_ids[words]
        id_bytes = ids.tobytes()
        if id_bytes == id_bytes[: ids.itemsize] * len(ids):
            old_id = ids.item(0)
            state = transition(self._states.get(old_id, EMPTY_STATE))
            self._state_ids[words] = self._move_words(old_id, state, len(ids))
            return

        # Neighbouring words mostly share a state, so the Python loops take whole runs of them.
        last_indices = (ids[1:] != ids[:-1]).nonzero()[0].tolist()
        last_indices.append(len(ids) - 1)
        counts: dict[int, int] = {}
        runs, previous_last = [], -1
        for last in last_indices:
            old_id, length = ids.item(last), last - previous_last
            if old_id <= self._last_retired_id:
                old_id = 0
            counts[old_id] = counts.get(old_id, 0) + length
            runs.append((old_id, length))
            previous_last = last
        states = [transition(self._states.get(old_id, EMPTY_STATE)) for old_id in counts]
        new_ids = {
            old_id: self._move_words(old_id, state, count)
            for (old_id, count), state in zip(counts.items(), states, strict=True)
        }
        if states[0] is states[-1]:
            self._state_ids[words] = self.next_state_id - 1
        else:
            run_ids = np.array([new_ids[old_id] for old_id, _ in runs])
            self._state_ids[words] = run_ids.repeat([length for _, length in runs])

    def retire_states(self, stop_id: int) -> None:
        """Make every word whose state is older than ``stop_id`` empty."""
        self._states = {id: state for id, state in self._states.items() if id >= stop_id}
        self._last_retired_id = max(self._last_retired_id, stop_id - 1)

    def _move_words(self, old_id: int, state: WordState, count: int) -> int:
        """Account for ``count`` words that change from ``old_id`` to ``state``; return its id."""
        if old_state := self._states.get(old_id):
            old_state.word_count -= count
            if not old_state.word_count:
                del self._states[old_id]
        if not state.word_count:
            self._states[self.next_state_id] = state
            self.next_state_id += 1
        state.word_count += count
        return self.next_state_id - 1
