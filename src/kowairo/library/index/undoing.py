"""Undoing a change, from the rows as they were before it and after.

They are held in memory alone, so the file keeps nothing that its commands do not show.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from kowairo.library.database import ConflictError
from kowairo.library.store import Store

_TABLES = "settings speakers clips pieces embeddings models adaptations voices apart turns"
_EVENTS = {"INSERT": ["new"], "UPDATE": ["old", "new"], "DELETE": ["old"]}


class _Step(NamedTuple):
    event: str
    table: str
    values: tuple[object, ...]  # of the row before, and then after


@dataclass
class Change:
    store: Store
    _steps: list[_Step] = field(default_factory=list)

    def undo(self) -> None:
        """All of it or nothing. It is refused if the same rows have been changed again."""
        columns = {table: _columns(self.store, table) for table in _TABLES.split()}
        try:
            with self.store.writing() as sql:
                sql.execute("PRAGMA defer_foreign_keys = ON")
                for event, table, values in reversed(self._steps):
                    row, marks = ", ".join(columns[table]), ", ".join("?" * len(columns[table]))
                    same = f"WHERE ({row}) IS ({marks})"
                    inverse = {
                        "INSERT": f"DELETE FROM {table} {same}",
                        "UPDATE": f"UPDATE {table} SET ({row}) = ({marks}) {same}",
                        "DELETE": f"INSERT INTO {table} ({row}) VALUES ({marks})",
                    }
                    if sql.execute(inverse[event], values).rowcount != 1:
                        raise ConflictError
        except ConflictError:
            raise ConflictError(
                f"{self.store}: that cannot be undone, since its speakers have changed again"
            ) from None


@contextmanager
def recorded(store: Store) -> Iterator[Change]:
    """The block's renaming, merging and giving are one transaction, which can be undone."""
    change = Change(store)
    with store.writing() as sql:
        sql.create_function("noted", -1, lambda e, t, *row: change._steps.append(_Step(e, t, row)))
        triggers = [(table, event) for table in _TABLES.split() for event in _EVENTS]
        for table, event in triggers:
            row = ", ".join(
                f"{s}.{name}" for s in _EVENTS[event] for name in _columns(store, table)
            )
            sql.execute(
                f"""CREATE TEMP TRIGGER noting_{table}_{event} AFTER {event} ON {table}
                BEGIN SELECT noted('{event}', '{table}', {row}); END"""
            )
        yield change
        for table, event in triggers:
            sql.execute(f"DROP TRIGGER noting_{table}_{event}")
        sql.create_function("noted", -1, lambda *_: None)


def _columns(store: Store, table: str) -> list[str]:
    return [f'"{name}"' for (name,) in store.select("SELECT name FROM pragma_table_info(?)", table)]
