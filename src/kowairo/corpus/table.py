"""CSV and TSV tables of recordings."""

import csv
import io
import re
from pathlib import Path

from kowairo.corpus.labels import channel_number, is_numbered
from kowairo.corpus.text import at_line, locate, read_text
from kowairo.corpus.utterance import Utterance
from kowairo.errors import SourceError

_COLUMNS = ("path", "speaker", "text", "start", "end", "duration", "channel", "track")
_TURNS = {"id", "start", "end", "speaker"}  # as `track` and `transcribe` write them
_GUARD = re.compile(r"\A'(?=\s*[=+\-@])")  # which keeps a spreadsheet from running a cell
_MAX_TITLE_LINES = 20
_ROUNDING_SECONDS = 1
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def read_table(path: Path) -> list[Utterance]:
    """One utterance a row. Paths are from the table's folder, or else the working directory."""
    lines = io.StringIO(read_text(path)).readlines()
    skipped, delimiter, header = _find_header(path, lines)
    rows = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True)
    utterances = []
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells) and _names(cells) != header:
                with at_line(path, skipped + rows.line_num):
                    named = _row(header, cells, delimiter)
                    if "error" not in named or not _TURNS.issubset(header):  # a failure is no turn
                        utterances.append(
                            _utterance(named, "path" in header, path.parent, delimiter)
                        )
    except csv.Error as error:
        line = skipped + rows.line_num
        raise SourceError(f"{path}, line {line}: a quotation mark is amiss ({error})") from None
    return utterances


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header is the first line with a cell named "path", or those of turns.

    It shows the delimiter.
    """
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for delimiter in "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|":
            cells = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            header = _names(next(cells))
            if "path" in header or _TURNS.issubset(header):
                if twice := [name for name in _COLUMNS if header.count(name) > 1]:
                    raise SourceError(f"{path}, line {number}: two columns are named {twice[0]}")
                return number, delimiter, header
    raise SourceError(
        f"{path}: no header with a column named path. "
        "The columns are path and, if you have them, speaker, text, start, end or duration, "
        "channel and track."
    )


def _row(header: list[str], cells: list[str], delimiter: str) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise ValueError(f"more cells than the header has. Quote any that holds {delimiter!r}.")
    return {name: _GUARD.sub("", cell) for name, cell in zip(header, cells, strict=False) if cell}


def _utterance(row: dict[str, str], has_path: bool, folder: Path, delimiter: str) -> Utterance:
    if not (name := row.get("path" if has_path else "id")):
        raise ValueError("the path is empty")
    # An id is a path as it was given to the command that wrote the table.
    recording = locate(name, [folder, Path()] if has_path else [Path(), folder])
    start, end = _span(row, delimiter)
    return Utterance(
        str(recording),
        recording,
        row.get("speaker"),
        row.get("text"),
        start,
        end,
        _number(row, "channel"),
        _number(row, "track"),
        is_numbered="start" in row and is_numbered(row.get("speaker", "")),
    )


def _span(row: dict[str, str], delimiter: str) -> tuple[float, float | None]:
    start = seconds_of(row.get("start", "0"), delimiter)
    end = seconds_of(row["end"], delimiter) if "end" in row else None
    if "duration" not in row:
        return start, end
    if "start" not in row and row.keys() & {"offset", "onset", "begin"}:
        raise ValueError("a duration counts from the column named start. Rename that column.")
    later = round(start + seconds_of(row["duration"], delimiter), 6)
    if end is not None and abs(end - later) > _ROUNDING_SECONDS:
        raise ValueError(f"the end is {end:g} s, but the start and duration make {later:g} s")
    return start, later if end is None else end


def _number(row: dict[str, str], column: str) -> int | None:
    if column not in row:
        return None
    # pandas writes whole numbers as 2.0 in a column that has empty cells.
    if (number := channel_number(re.sub(r"[.,]0+$", "", row[column]))) is None:
        raise ValueError(
            f"{row[column]!r} is no {column} of a recording. Count from 1, or rename the column."
        )
    return number


def seconds_of(cell: str, delimiter: str = ",") -> float:
    """12.5, 12,5 or 0:00:12.5."""
    match = _TIME.fullmatch(cell)
    if match is None:
        raise ValueError(f"{cell!r} is not a time. Write seconds, as in 12.5, or 0:00:12.5.")
    if delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(f"the comma in {cell!r} may mark decimals or thousands. Write 12.5.")
    hours, minutes, seconds, exponent = match.groups(default="")
    whole_minutes = 60 * int(hours or 0) + int(minutes or 0)
    return 60 * whole_minutes + float(seconds.replace(",", ".") + exponent)
