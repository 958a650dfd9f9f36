"""CSV and TSV tables of recordings."""

import csv
import io
import re
from pathlib import Path

from kowairo.corpus.text import at_line, locate, read_text
from kowairo.corpus.utterance import Utterance
from kowairo.errors import SourceError

_COLUMNS = ("path", "speaker", "text", "start", "end")
_MAX_TITLE_LINES = 20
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
                    utterances.append(_utterance(header, cells, path.parent, delimiter))
    except csv.Error as error:
        line = skipped + rows.line_num
        raise SourceError(f"{path}, line {line}: a quotation mark is amiss ({error})") from None
    return utterances


def _names(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header is the first line with a cell named "path", and it shows the delimiter."""
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for delimiter in "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|":
            cells = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            header = _names(next(cells))
            if "path" in header:
                if twice := [name for name in _COLUMNS if header.count(name) > 1]:
                    raise SourceError(f"{path}, line {number}: two columns are named {twice[0]}")
                return number, delimiter, header
    raise SourceError(
        f"{path}: no header with a column named path. "
        "The columns are path and, if you have them, speaker, text, start and end."
    )


def _utterance(header: list[str], cells: list[str], folder: Path, delimiter: str) -> Utterance:
    if any(cells[len(header) :]):
        raise ValueError(f"more cells than the header has. Quote any that holds {delimiter!r}.")
    row = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
    if "path" not in row:
        raise ValueError("the path is empty")
    recording = locate(row["path"], [folder, Path()])
    return Utterance(
        str(recording),
        recording,
        row.get("speaker"),
        row.get("text"),
        _seconds(row.get("start", "0"), delimiter),
        _seconds(row["end"], delimiter) if "end" in row else None,
    )


def _seconds(cell: str, delimiter: str) -> float:
    """12.5, 12,5 or 0:00:12.5."""
    match = _TIME.fullmatch(cell)
    if match is None:
        raise ValueError(f"{cell!r} is not a time. Write seconds, as in 12.5, or 0:00:12.5.")
    if delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(f"the comma in {cell!r} may mark decimals or thousands. Write 12.5.")
    hours, minutes, seconds, exponent = match.groups(default="")
    whole_minutes = 60 * int(hours or 0) + int(minutes or 0)
    return 60 * whole_minutes + float(seconds.replace(",", ".") + exponent)
