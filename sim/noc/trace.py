"""The reader of packet logs, as ``--packets`` writes them or a user edits them."""

from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from os import PathLike
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.config import ChipConfig
from godsont.hdl.noc.router import LOCAL_PORTS
from godsont.sim.noc.bench import MAX_CREATION_CYCLE, Packets, get_terminal_index
from godsont.sim.util.input_errors import FileFormatError
from godsont.sim.util.numerals import is_ambiguous_number, normalize_number
from godsont.sim.util.tables import Table, open_table

NETWORKS = ("request", "response")
_REQUIRED_COLUMNS = ("source", "destination", "sent")


@dataclass(frozen=True)
class Trace:
    """The contents of a packet log.

    Attributes:
        packets: The source, destination and injection cycle of each packet.
        network: The index in ``NETWORKS`` of each packet's network.
        arrived: The logged arrival cycle of each packet, or None if the log has no such column.
    """

    packets: Packets
    network: NDArray[np.int64]
    arrived: NDArray[np.int64] | None


class _ColumnType(NamedTuple):
    """A parser of lowercase cells that raises ``ValueError``, and a description of valid cells."""

    parse: Callable[[str], int]
    description: str


def read_trace(path: str | PathLike[str], config: ChipConfig) -> Trace:
    """Read a packet log of the chip ``config``. Ports default to ``core``, types to ``request``.

    Raises:
        UsageError: ``path`` is unreadable, lacks a required column or has an invalid cell.
    """
    tile = _ColumnType(
        partial(_parse_integer, maximum=config.cores - 1),
        f"a tile of this {config.mesh_width}x{config.mesh_height} chip, "
        f"from 0 to {config.cores - 1}; replay the log on the chip that wrote it",
    )
    cycle = _ColumnType(
        partial(_parse_integer, maximum=MAX_CREATION_CYCLE),
        f"an integer from 0 to {MAX_CREATION_CYCLE}, without thousands separators",
    )
    port = _ColumnType(LOCAL_PORTS.index, " or ".join(LOCAL_PORTS))
    network = _ColumnType(_parse_network, "request or response, or end in _request or _response")
    column_types = {
        "source": tile,
        "source_port": port,
        "destination": tile,
        "destination_port": port,
        "type": network,
        "sent": cycle,
        "arrived": cycle,
    }
    with open_table(path, _REQUIRED_COLUMNS, _normalize_name) as table:
        table.validate_unique_names(column_types)
        columns = _read_columns(table, column_types)
        if not len(columns["sent"]):
            raise FileFormatError("holds no packets")
    packets = Packets(
        get_terminal_index(columns["source"], columns.get("source_port", 0)),
        get_terminal_index(columns["destination"], columns.get("destination_port", 0)),
        columns["sent"],
    )
    networks = columns.get("type", np.zeros_like(packets.created))
    return Trace(packets, networks, columns.get("arrived"))


def _read_columns(
    table: Table, column_types: Mapping[str, _ColumnType]
) -> dict[str, NDArray[np.int64]]:
    """Parse those columns of ``table`` that ``column_types`` names, in one pass over its rows."""
    readers = [
        (name, index, lru_cache(maxsize=4096)(column_types[name].parse), array("q"))
        for index, name in enumerate(table.names)
        if name in column_types
    ]
    for row in table.rows:
        for name, index, parse, values in readers:
            try:
                values.append(parse(row.cells[index].strip().lower()))
            except ValueError:
                raise FileFormatError(
                    f"has an invalid value on line {row.line_number}: {name} is "
                    f"{row.cells[index]!r:.80}; it must be {column_types[name].description}"
                ) from None
    return {name: np.frombuffer(values, np.int64) for name, _, _, values in readers}


def _normalize_name(text: str) -> str:
    """Return a header cell as a column name; ``Source Port`` gives ``source_port``."""
    return "_".join(text.lower().replace("-", " ").split())


def _parse_network(text: str) -> int:
    """Return the index in ``NETWORKS`` for a message type, such as ``read_request``."""
    return NETWORKS.index(text.rpartition("_")[2])


def _parse_integer(text: str, maximum: int) -> int:
    """Return the integer from 0 to ``maximum`` that ``text`` spells, or raise ``ValueError``.

    NumPy and pandas write 12 as 1.2e+01 and 12.0. The ambiguous 12.000 is rejected.
    """
    if text.isdecimal():
        number = float(text)
    elif is_ambiguous_number(text):
        raise ValueError(text)
    else:
        number = float(normalize_number(text, "point") or normalize_number(text, "comma") or "nan")
    if not (number.is_integer() and 0 <= number <= maximum):
        raise ValueError(text)
    return int(number)
