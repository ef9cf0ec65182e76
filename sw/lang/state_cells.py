"""Mutable Python objects as cells whose shallow contents can be saved, compared and restored."""

import pickle
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import repeat
from operator import is_
from types import CellType
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

MISSING: Any = Ellipsis, "missing"
"""The contents of a name that is not bound."""
ATOM_TYPES = frozenset({type(None), bool, int, float, complex, str, bytes})
"""The immutable types that refer to no other object."""
_LARGE_GROWTH = 100_003
"""The items added to a growing collection, to expose code that tests its length."""


class Cell:
    """The contents of one mutable object when the cell was created.

    Attributes:
        path: A Python expression for the object, for error messages.
        saved: The objects that it referred to.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.saved = self.read()

    def read(self) -> list[Any]:
        """Return the objects that the object refers to now."""
        raise NotImplementedError

    def write(self, contents: list[Any]) -> None:
        """Make the object refer to ``contents``, which has the form that :meth:`read` returns."""
        raise NotImplementedError

    def get_path(self, index: int) -> str:
        """Return a Python expression for ``saved[index]``."""
        return f"{self.path}[{index}]"

    def is_current(self) -> bool:
        """Return whether the object still refers to the very same objects."""
        contents = self.read()
        return len(contents) == len(self.saved) and all(map(is_, contents, self.saved, strict=True))

    def list_changes(self) -> list[tuple[str, Any]]:
        """Return the path and the saved value of each entry that has changed."""
        contents = self.read()
        if len(contents) != len(self.saved):
            return [(self.path, MISSING)]
        pairs = enumerate(zip(self.saved, contents, strict=True))
        return [(self.get_path(index), old) for index, (old, new) in pairs if old is not new]

    def replace_changes(self, replacement: Any) -> bool:
        """Replace each entry that has changed with ``replacement``; return False if impossible."""
        pairs = zip(self.saved, self.read(), strict=True)
        self.write([new if old is new else replacement for old, new in pairs])
        return True


class NamespaceCell(Cell):
    """The given ``names`` of a frame's locals, a module's globals or an object's attributes."""

    def __init__(
        self, prefix: str, namespace: Any, names: Sequence[str], owner: Any = None
    ) -> None:
        self._namespace, self.names, self._owner = namespace, names, owner
        super().__init__(prefix)

    def read(self) -> list[Any]:
        """Return the value of each name, or ``MISSING``."""
        return list(map(self._namespace.get, self.names, repeat(MISSING)))

    def write(self, contents: list[Any]) -> None:
        """Bind each name to its item of ``contents``, or unbind it for ``MISSING``."""
        for name, old, new in zip(self.names, self.read(), contents, strict=True):
            if old is new:
                continue
            if self._owner is None and new is MISSING:
                with suppress(ValueError):  # A frame's local cannot be unbound from outside.
                    del self._namespace[name]
            elif self._owner is None:
                self._namespace[name] = new
            elif new is MISSING:  # The namespace of a class is read-only.
                delattr(self._owner, name)
            else:
                setattr(self._owner, name, new)

    def get_path(self, index: int) -> str:
        """Return a Python expression for ``saved[index]``."""
        return self.path + self.names[index]


class DescriptorCell(Cell):
    """An attribute outside ``__dict__``: a slot, a function's defaults, or a closure's variable."""

    def __init__(self, path: str, owner: Any, descriptor: Any = CellType.cell_contents) -> None:
        self._owner, self._descriptor = owner, descriptor
        super().__init__(path)

    def read(self) -> list[Any]:
        """Return a list of the attribute's value, or of ``MISSING``."""
        try:
            return [self._descriptor.__get__(self._owner)]
        except AttributeError, ValueError:
            return [MISSING]

    def write(self, contents: list[Any]) -> None:
        """Set the attribute to ``contents[0]``, or delete it for ``MISSING``."""
        if contents[0] is MISSING:
            self._descriptor.__delete__(self._owner)
        else:
            self._descriptor.__set__(self._owner, contents[0])

    def get_path(self, index: int) -> str:
        """Return a Python expression for ``saved[index]``."""
        return self.path


class ContextVariableCell(Cell):
    """The value of a ``ContextVar``."""

    def __init__(self, path: str, variable: ContextVar[Any]) -> None:
        self._variable = variable
        super().__init__(path)

    def read(self) -> list[Any]:
        """Return a list of the variable's value or default, or of ``MISSING``."""
        try:
            return [self._variable.get()]
        except LookupError:
            return [MISSING]

    def write(self, contents: list[Any]) -> None:
        """Set the variable to ``contents[0]``. It cannot be unset without its token."""
        if contents[0] is not MISSING:
            self._variable.set(contents[0])

    def get_path(self, index: int) -> str:
        """Return a Python expression for ``saved[index]``."""
        return self.path


class CollectionCell(Cell):
    """The items of a list, deque, set, ``bytearray`` or ``array.array``."""

    def __init__(self, path: str, collection: Any) -> None:
        self._collection = collection
        super().__init__(path)

    def read(self) -> list[Any]:
        """Return the collection's items."""
        return list(self._collection)

    def write(self, contents: list[Any]) -> None:
        """Replace the collection's items with ``contents``."""
        self._collection.clear()
        if isinstance(self._collection, set):
            self._collection.update(contents)
        else:
            self._collection.extend(contents)

    def replace_changes(self, replacement: Any) -> bool:
        """Replace every item, because items that move can look unchanged, as in a delay line."""
        length = len(self._collection)
        if length > len(self.saved):
            length += _LARGE_GROWTH
        try:
            self.write([replacement] * length)
        except Exception:  # A set or a typed array cannot hold it.
            return False
        return True


class DictCell(Cell):
    """The values of a dictionary, followed by its keys."""

    def __init__(self, path: str, dictionary: dict[Any, Any]) -> None:
        self._dictionary = dictionary
        super().__init__(path)

    def read(self) -> list[Any]:
        """Return the dictionary's values, followed by its keys."""
        return [*self._dictionary.values(), *self._dictionary]

    def write(self, contents: list[Any]) -> None:
        """Replace the dictionary's items with those in ``contents``."""
        self._dictionary.clear()
        for key, value in _list_items(contents):
            self._dictionary[key] = value

    def get_path(self, index: int) -> str:
        """Return a Python expression for ``saved[index]``."""
        size = len(self.saved) // 2
        return f"{self.path}[{self.saved[size + index % size]!r}]"

    def replace_changes(self, replacement: Any) -> bool:
        """Replace each new or changed value with ``replacement``, and return True."""
        saved = dict(_list_items(self.saved))
        for key, value in list(self._dictionary.items()):
            if saved.get(key, MISSING) is not value:
                self._dictionary[key] = replacement
        return True


class AttributesCell(DictCell):
    """All the attributes in an object's ``__dict__``."""

    def get_path(self, index: int) -> str:
        """Return a Python expression for ``saved[index]``."""
        size = len(self.saved) // 2
        return f"{self.path}.{self.saved[size + index % size]}"


def _list_items(contents: list[Any]) -> Collection[tuple[Any, Any]]:
    """Return the keys and values of a :class:`DictCell`'s contents as pairs."""
    size = len(contents) // 2
    return list(zip(contents[size:], contents[:size], strict=True))


class ObjectArrayCell(Cell):
    """The elements of a NumPy array of Python objects."""

    def __init__(self, path: str, array: NDArray[Any]) -> None:
        self._array = array
        super().__init__(path)

    def read(self) -> list[Any]:
        """Return the array's elements in row-major order."""
        return list(self._array.flat)

    def write(self, contents: list[Any]) -> None:
        """Replace the array's elements with ``contents``."""
        for index, element in zip(np.ndindex(self._array.shape), contents, strict=True):
            self._array[index] = element

    def replace_changes(self, replacement: Any) -> bool:
        """Replace every element with ``replacement``, and return True."""
        self.write([replacement] * self._array.size)
        return True


class ValueCell(Cell):
    """State that holds no Python objects, and so is compared by value."""

    def is_current(self) -> bool:
        """Return whether the state equals the saved state."""
        return self.read() == self.saved

    def list_changes(self) -> list[tuple[str, Any]]:
        """Return one entry for the whole object if its state has changed."""
        return [] if self.is_current() else [(self.path, MISSING)]

    def replace_changes(self, replacement: Any) -> bool:
        """Return False, because this state cannot hold a Python object."""
        return False


class BufferCell(ValueCell):
    """The bytes of a numeric NumPy array. Cells of an unchanged array share one copy of them."""

    _live_cells: ClassVar[WeakValueDictionary[int, BufferCell]] = WeakValueDictionary()
    """By the ``id`` of an array, the oldest cell that has its most recently saved contents."""

    def __init__(self, path: str, array: NDArray[Any]) -> None:
        self._array = array
        super().__init__(path)
        earlier = self._live_cells.get(id(array))
        if earlier is None or earlier.saved is not self.saved:
            self._live_cells[id(array)] = self

    def read(self) -> list[Any]:
        """Return a list of the array's bytes."""
        earlier = self._live_cells.get(id(self._array))
        if earlier and earlier.is_current():
            return earlier.saved
        return [self._array.tobytes()]

    def is_current(self) -> bool:
        """Return whether the array's bytes equal the saved ones."""
        array, saved = self._array, self.saved[0]
        if array.flags.c_contiguous and array.dtype.kind in "biufc":
            return array.nbytes == len(saved) and saved.startswith(array)  # This makes no copy.
        return bool(array.tobytes() == saved)

    def write(self, contents: list[Any]) -> None:
        """Copy the bytes ``contents[0]`` into the array, unless it is read-only."""
        if self._array.flags.writeable:
            array = self._array
            array[...] = np.frombuffer(contents[0], array.dtype).reshape(array.shape)


class PositionCell(ValueCell):
    """The position of a random number generator or an iterator.

    Args:
        path: A Python expression for the object.
        get_state: Returns the position as a picklable object.
        set_state: Restores it; None for an iterator, which cannot be rewound.
    """

    def __init__(
        self, path: str, get_state: Callable[[], Any], set_state: Callable[[Any], None] | None
    ) -> None:
        self._get_state, self.set_state = get_state, set_state
        super().__init__(path)

    def read(self) -> list[Any]:
        """Return a list of the pickled position."""
        return [pickle.dumps(self._get_state())]

    def write(self, contents: list[Any]) -> None:
        """Move to the pickled position ``contents[0]``, if the object allows it."""
        if self.set_state:
            self.set_state(pickle.loads(contents[0]))
