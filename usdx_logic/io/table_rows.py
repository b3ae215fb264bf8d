"""Adding a row to a CSV table that belongs to the user, and keeping the way in which they saved it."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from usdx_logic.errors import UsdxError
from usdx_logic.io.tables import _escaped, _splits, column_key, write_csv
from usdx_logic.whole_file import whole_file


def append_row(path: Path, cells: Mapping[str, object]) -> None:
    """cells are by column_key; one that is None needs no column. A table that does not exist is started."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        raise UsdxError(f"Rows are added only to CSV tables, since saving {path.name} could lose its formulas.")
    with whole_file(path) as draft:
        if not path.exists():
            write_csv(draft, [cells, cells.values()])
            return
        headers = [([*map(column_key, line)], delimiter) for lines, delimiter in _splits(path) for line in lines]
        keys, delimiter = max(headers, key=lambda header: len(cells.keys() & set(header[0])))
        if missing := [key for key, cell in cells.items() if cell is not None and key not in keys]:
            raise UsdxError(f"{path.name} has no column {', '.join(missing)}. Add it, and try again.")
        saved, row = path.read_bytes(), io.StringIO()
        newline = "\r\n" if b"\r\n" in saved else "\n"
        values = (cells.get(key) for key in keys)
        values = (
            str(cell).replace(".", ",") if delimiter == ";" and isinstance(cell, float) else cell for cell in values
        )
        csv.writer(row, delimiter=delimiter, lineterminator=newline, quoting=csv.QUOTE_ALL).writerow(
            map(_escaped, values)
        )
        draft.write_bytes(saved + (b"" if saved.endswith(b"\n") else newline.encode()) + row.getvalue().encode())
