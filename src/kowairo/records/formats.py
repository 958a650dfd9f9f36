"""CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable
from typing import TextIO


def csv_writer(file: TextIO, header: Iterable[str]) -> Callable[[Iterable[object]], None]:
    """Write the header, and return what writes a row. Text that looks like a formula gets a '."""
    writer = csv.writer(file, lineterminator="\n")

    def write(row: Iterable[object]) -> None:
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell
            for cell in row
        )

    write(header)
    return write
