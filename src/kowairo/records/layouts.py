"""The fields of each kind of result, for every interface that prints one."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kowairo.records.formats import Record, write

if TYPE_CHECKING:
    from kowairo.corpus import Utterance


@dataclass(frozen=True)
class Layout:
    """A field is a result's attribute. One that is None is left out, but for the speaker."""

    fields: str  # of a JSON line. "key=attribute" renames one.
    columns: str  # of a table, and of CSV

    @cached_property
    def attributes(self) -> dict[str, str]:
        pairs = (field.partition("=")[::2] for field in self.fields.split())
        return {key: name or key for key, name in pairs}

    def record(self, result: Any) -> Record:
        if getattr(result, "error", None):
            return {"id": result.id, "error": result.error}
        values = ((key, _plain(getattr(result, name))) for key, name in self.attributes.items())
        return {key: value for key, value in values if value is not None or key == "speaker"}

    def without(self, column: str) -> Layout:
        return replace(self, columns=self.columns.replace(f" {column}", ""))

    def write(self, results: Iterable[Any], form: str, sources: Sequence[Utterance] = ()) -> bool:
        """Print them, and return whether none had an error.

        CSV also says where the `sources` are, if their ids do not, so that it serves as a list.
        """
        places = {source.id: _place(source) for source in sources} if form == "csv" else {}
        columns = dict.fromkeys(
            [*self.columns.split(), *(key for place in places.values() for key in place)]
        )
        records = (
            {**places.get(record.get("id", ""), {}), **record}
            for record in map(self.record, results)
        )
        return write(records, form, [*columns], live=any(source.is_live for source in sources))


IDENTIFICATION = Layout(
    "id speaker score candidates seconds start end", "id start end speaker score candidates error"
)
VERIFICATION = Layout(
    "id speaker accepted score seconds start end", "id start end accepted score error"
)
SPEAKER = Layout("speaker=name clips seconds band", "speaker clips seconds band")
VOICE = Layout(
    f"{SPEAKER.fields} recordings talk named", "speaker recordings talk clips seconds band"
)
CLIP = Layout("id speaker seconds source path", "id speaker seconds source")
SEGMENT = Layout(
    "id start end speaker text language words=word_records", "id start end speaker text error"
)
TURN = Layout("id start end speaker score channel", "id start end speaker score error channel")
FOUND = Layout(
    f"{TURN.fields} text turn recording confirmed audio",
    "id start end speaker text audio error channel",
)
RECORDING = Layout(
    "id recording=number seconds speakers transcribed", "id seconds transcribed speakers"
)
INDEXED = Layout(f"{RECORDING.fields} status", "id status seconds speakers error")
SUGGESTION = Layout("speaker like probability", "speaker like probability")


def failures(causes: Iterable[tuple[str, str]], form: str) -> list[Record]:
    """What a command that prints a summary left out. Only JSON lines have room for it."""
    return [{"id": what, "error": cause} for what, cause in causes if form == "jsonl"]


def _fields(item: Any) -> Record | str:
    return item if isinstance(item, dict | str) else asdict(item)


def _place(source: Utterance) -> Record:
    file = source.recording
    path = str(file.absolute()) if isinstance(file, Path) and source.id != str(file) else None
    place = {"channel": source.channel, "track": source.track, "path": path}
    return {key: value for key, value in place.items() if value}


def _plain(value: Any) -> Any:
    return [_fields(item) for item in value] if isinstance(value, list) else value
