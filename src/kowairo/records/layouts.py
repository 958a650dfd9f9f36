"""The fields of each kind of result, for every interface that prints one."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from kowairo.records.formats import Record, write


@dataclass(frozen=True)
class Layout:
    """A field is a result's attribute. One that is None is left out, but for the speaker."""

    fields: str  # of a JSON line. "key=attribute" renames one.
    columns: str  # of a table, and of CSV

    def record(self, result: Any) -> Record:
        if getattr(result, "error", None):
            return {"id": result.id, "error": result.error}
        pairs = (field.partition("=")[::2] for field in self.fields.split())
        values = ((key, _plain(getattr(result, name or key))) for key, name in pairs)
        return {key: value for key, value in values if value is not None or key == "speaker"}

    def without(self, column: str) -> "Layout":
        return replace(self, columns=self.columns.replace(f" {column}", ""))

    def write(self, results: Iterable[Any], form: str, *, live: bool = False) -> bool:
        """Print them, and return whether none had an error."""
        return write(map(self.record, results), form, self.columns.split(), live=live)


IDENTIFICATION = Layout(
    "id speaker score candidates seconds start end", "id start end speaker score candidates error"
)
VERIFICATION = Layout(
    "id speaker accepted score seconds start end", "id start end accepted score error"
)
SPEAKER = Layout("speaker=name clips seconds band", "speaker clips seconds band")
CLIP = Layout("id speaker seconds source path", "id speaker seconds source")
SEGMENT = Layout(
    "id start end speaker text language words=word_records", "id start end speaker text error"
)
TURN = Layout("id start end speaker score channel", "id start end speaker score error channel")


def failures(causes: Iterable[tuple[str, str]], form: str) -> list[Record]:
    """What a command that prints a summary left out. Only JSON lines have room for it."""
    return [{"id": what, "error": cause} for what, cause in causes if form == "jsonl"]


def _fields(item: Any) -> Record:
    return item if isinstance(item, dict) else asdict(item)


def _plain(value: Any) -> Any:
    return [_fields(item) for item in value] if isinstance(value, list) else value
