"""What the studies share: a grid of cells that resumes, and a page with its numbers beside it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kowairo.errors import UsageError
from kowairo.evaluation.page import PAGE, Section, write_page
from kowairo.records.formats import csv_writer
from kowairo.runtime.outputs import Kind, check_output, replacing
from kowairo.runtime.progress import Progress
from kowairo.runtime.workers import spread

type Row = dict[str, Any]

_JOURNAL = Kind.beginning("a study's progress", rb'\s+\["[0-9a-f]{16} ')


@dataclass(frozen=True)
class StudyResult:
    rows: list[Row]  # as in the CSV file
    failures: list[tuple[str, str]]  # what was left out, and why


@dataclass(frozen=True)
class Study:
    """Beside the `report` go its numbers as .csv and, until it is done, its .progress."""

    report: Path
    columns: Sequence[str]

    def __post_init__(self) -> None:
        if self.report.suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"{self.report}: the report's name must end in .html")
        check_output(self.report, PAGE)
        check_output(self._csv, self._table)
        check_output(self._journal, _JOURNAL)

    @property
    def _table(self) -> Kind:
        header = ",".join(self.columns).encode() + rb"\r?\n"
        return Kind.beginning("this study's table, which goes beside the report", header)

    @property
    def _csv(self) -> Path:
        return self.report.with_suffix(".csv")

    @property
    def _journal(self) -> Path:
        return self.report.with_suffix(".progress")

    def run[Cell](
        self,
        work: Callable[[Cell], list[Row]],
        cells: Sequence[Cell],
        data: Iterable[Any],
        progress: Progress,
    ) -> list[Row]:
        """The rows of every cell. An interrupted run's are kept if the `data` is the same."""
        digest = hashlib.sha256()
        for part in data:
            digest.update(part)
        keys = {cell: f"{digest.hexdigest()[:16]} {cell}" for cell in cells}
        lines = self._journal.read_bytes().split(b"\n") if self._journal.exists() else []
        done = dict(
            json.loads(line) for line in lines if line.endswith(b"]]")
        )  # one may be cut off
        left = [cell for cell in cells if keys[cell] not in done]
        progress("Studying", len(cells) - len(left), len(cells))
        with self._journal.open("a", encoding="ascii") as journal:
            for count, (cell, rows) in enumerate(spread(partial(_worked, work), left), 1):
                done[keys[cell]] = rows
                print("\n" + json.dumps([keys[cell], rows]), end="", file=journal, flush=True)
                progress("Studying", len(cells) - len(left) + count, len(cells))
        return [row for cell in cells for row in done[keys[cell]]]

    def finish(self, title: str, sections: Sequence[Section], rows: Sequence[Row]) -> None:
        with (
            replacing(self._csv, self._table) as draft,
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            add = csv_writer(file, self.columns)
            for row in rows:
                add(
                    round(v, 6) if isinstance(v := row.get(name), float) else v
                    for name in self.columns
                )
        write_page(self.report, title, sections)
        self._journal.unlink()


def _worked[Cell](
    work: Callable[[Cell], list[Row]], cell: Cell
) -> Iterator[tuple[Cell, list[Row]]]:
    yield cell, work(cell)


def select(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row[name] == value for name, value in wanted.items())]


def values(rows: Iterable[Row], name: str) -> list[Any]:
    """The different values of a column, in the order that they come."""
    return list(dict.fromkeys(row[name] for row in rows))


def draw(axes: Any, rows: Sequence[Row], x: str, **style: Any) -> None:
    """The rows' errors against a column, with their intervals."""
    places, errors = [row[x] for row in rows], [row["error"] for row in rows]
    (line,) = axes.plot(places, errors, **{"marker": "o", "markersize": 4} | style)
    lows, highs = ([row[end] for row in rows] for end in ("low", "high"))
    axes.vlines(places, lows, highs, color=line.get_color(), alpha=0.2, linewidth=1.5)
