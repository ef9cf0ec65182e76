"""Signals in CSV and plain text files."""

from functools import partial
from pathlib import Path

from godsont.sim.signals.options import Columns
from godsont.sim.signals.sample_rate import (
    estimate_rate,
    estimate_timestamp_rate,
    find_header_rate,
)
from godsont.sim.signals.source import Source
from godsont.sim.signals.text import names
from godsont.sim.signals.text.columns import assign_column_roles
from godsont.sim.util.input_errors import FileFormatError
from godsont.sim.util.numerals import DecimalMark
from godsont.sim.util.numeric_tables import read_numeric_table
from godsont.sim.util.table_layout import LayoutHints

MAX_FILE_BYTES = 1 << 30  # Text has no index, so all of it is parsed.


def open_text(
    path: Path, rate: float | None, columns: Columns | None, decimal: DecimalMark | None
) -> Source:
    """Parse a text file. Its times must be evenly spaced unless the rate is given."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise FileFormatError("is over 1 GiB, the limit for text: save it as .npy or WAV")
    hints = LayoutHints(
        decimal_mark=decimal,
        min_column_count={None: None, "channels": 1}.get(columns, 2),
        is_setting=lambda line: find_header_rate([line]) is not None,
        is_axis_name=partial(names.matches_name, f"{names.TIME}|{names.INDEX}"),
        is_single_column_name=partial(names.matches_name, names.VALUE),
        is_numeric_name=names.is_signal_name,
    )
    table = read_numeric_table(
        path,
        hints,
        allow_vector=columns in (None, "iq"),
        parse_timestamps=rate is None and columns not in ("index", "index,iq"),
    )
    rate = rate or find_header_rate(table.preamble)
    if table.layout is None:
        is_paired = columns == "iq" and len(table.values) % 2 == 0
        source = Source.from_array(table.values.reshape(-1, 2 if is_paired else 1), rate)
        return source.combine_iq() if columns == "iq" else source

    roles = assign_column_roles(table.layout, table.values, columns)
    if rate is None and roles.time is not None:
        rate = estimate_rate(table.values[:, roles.time].real, roles.seconds_per_unit)
    if rate is None and table.timestamps:
        rate = estimate_timestamp_rate(table.timestamps)
    source = Source.from_array(table.values[:, roles.signal], rate)
    return source.combine_iq() if roles.is_iq else source
