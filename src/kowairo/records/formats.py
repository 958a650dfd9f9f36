"""Records as a table, JSON lines or CSV. Text stays text, to a terminal and to a spreadsheet."""

import csv
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, TextIO

from kowairo.runtime.text import printable

type Record = Mapping[str, Any]


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"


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


def write(
    records: Iterable[Record], form: str, columns: Sequence[str], *, live: bool = False
) -> bool:
    """Print the records, and return whether none had an `error`.

    JSON lines have every field, and appear one by one, as CSV's rows do. A table and CSV have
    the `columns`. A `live` table has each row as it comes, so only its times are aligned.
    """
    clean, rows = True, []
    add_row = csv_writer(sys.stdout, columns) if form == Format.csv else None
    try:
        for record in records:
            clean &= not isinstance(record.get("error"), str)
            if add_row:
                add_row([_plain(record.get(column)) for column in columns])
            elif form == Format.jsonl:
                print(json.dumps(rounded(record), ensure_ascii=False))
            elif live:
                cells = (_cell(record, column) for column in columns[1:])
                texts = [f"{c:9.3f}" if isinstance(c, float) else printable(str(c)) for c in cells]
                print(*filter(None, texts), sep="  ")
            else:
                rows.append([_cell(record, column) for column in columns])
            sys.stdout.flush()
    finally:  # what was done before an interruption is still shown
        if rows:
            print_table(columns, rows)
    return clean


def write_text(blocks: Iterable[str]) -> None:
    for block in blocks:
        print(block, end="", flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str | float]]) -> None:
    """Aligned columns that are never cut short. One that is empty throughout is left out."""
    from rich.cells import cell_len

    columns = []
    for name, *values in zip(header, *rows, strict=True):
        if any(value != "" for value in values):
            cells = [
                printable(f"{v:.3f}" if isinstance(v, float) else str(v)) for v in (name, *values)
            ]
            width = max(map(cell_len, cells))
            pads = [" " * (width - cell_len(cell)) for cell in cells]
            numeric = all(value == "" or not isinstance(value, str) for value in values)
            columns.append([p + c if numeric else c + p for c, p in zip(cells, pads, strict=True)])
    first, *lines = ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))
    print(f"\x1b[1m{first}\x1b[0m" if sys.stdout.isatty() else first, *lines, sep="\n", flush=True)


def _cell(record: Record, column: str) -> str | float:
    if column == "speaker" and "score" in record and record[column] is None:
        return "(unknown)"
    return _plain(record.get(column))


def _plain(value: Any) -> str | float:
    if isinstance(value, list):
        return ", ".join(
            e if isinstance(e, str) else f"{e['speaker']} {e['score']:.3f}" for e in value
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else rounded(value)


def rounded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return round(value, 6) if isinstance(value, float) else value
