"""Transcripts as the command line prints them, or writes them to files."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kowairo.cli.saving import places, save
from kowairo.cli.terminal import say
from kowairo.errors import UsageError
from kowairo.records.formats import Format, write_text
from kowairo.records.layouts import SEGMENT

if TYPE_CHECKING:
    from kowairo.corpus import Utterance
    from kowairo.transcription import Segment

_OUTPUT = "Output"
_INTERRUPTED = 130
_EXTENSION = re.compile(r"\.[A-Za-z]{2,5}")  # 2020.01 and v1.2 are folders


class TextFormat(StrEnum):
    table = "table"
    txt = "txt"
    lines = "lines"
    jsonl = "jsonl"
    csv = "csv"
    srt = "srt"
    vtt = "vtt"
    json = "json"
    html = "html"


FormatOption = Annotated[
    TextFormat | None,
    Option(
        "--format",
        help="txt is paragraphs to read, and json is Whisper's.",
        show_default="table, or as --out says",
        rich_help_panel=_OUTPUT,
    ),
]
Out = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="Write a file, such as talk.html, or a folder with one for each recording.",
        rich_help_panel=_OUTPUT,
    ),
]
Force = Annotated[
    bool, Option("--force", help="Replace files that exist.", rich_help_panel=_OUTPUT)
]


def write(
    segments: Iterable[Segment],
    form: TextFormat,
    files: dict[str, Path],
    utterances: list[Utterance],
) -> int:
    """To the `files` from `outputs`, or else to the terminal. Returns the exit status."""
    from kowairo.transcription.formats import render

    status = 0

    def heard(segments: Iterable[Segment]) -> Iterator[Segment]:
        """Ctrl-C ends them, so that what was finished makes a whole document."""
        nonlocal status
        try:
            for segment in segments:
                if segment.error:
                    status = 1
                    say(f"{segment.id}: {segment.error}")
                else:
                    yield segment
        except KeyboardInterrupt:
            status = _INTERRUPTED

    if form.name in Format.__members__:
        return not SEGMENT.write(segments, form, utterances)
    if files:
        parts = defaultdict[Path, list["Utterance"]](list)
        for utterance in utterances:
            parts[files[utterance.id]].append(utterance)
        for file, own in groupby(heard(segments), lambda segment: files[segment.id]):
            save(file, render(own, form, parts[file]))
            say(f"Wrote {file}.")
    else:
        blocks = render(heard(segments), form, utterances)
        write_text(_whole_lines(blocks) if sys.stdout.isatty() else blocks)
    return status


def _whole_lines(blocks: Iterable[str]) -> Iterator[str]:
    """Under the progress bar, part of a line would be ended at once, and read as Rich's markup."""
    held = list[str]()
    for block in blocks:
        lines, end, rest = block.rpartition("\n")
        if end:
            yield "".join([*held, lines, end])
            held.clear()
        held.append(rest)
    yield "".join(held)


def outputs(
    utterances: list[Utterance], form: TextFormat | None, out: Path | None
) -> tuple[TextFormat, dict[str, Path]]:
    """The format, and the file of each utterance if they are to be written to files."""
    from kowairo.transcription.formats import SINGLE
    from kowairo.transcription.transcribing import is_heard_once

    out = None if out == Path("-") else out
    named = out and not out.is_dir() and (out.exists() or _EXTENSION.fullmatch(out.suffix))
    if out and named and not (form := form or TextFormat.__members__.get(out.suffix[1:].lower())):
        raise UsageError(f"{out}: its extension is no format's. Add --format, or name a folder.")
    form = form or (TextFormat.txt if out else TextFormat.table)
    recordings = list(dict.fromkeys(str(utterance.recording) for utterance in utterances))
    if form in SINGLE and len(recordings) > 1 and (named or not out):
        raise UsageError(f"A file of {form} is for one recording. Add --out FOLDER for several.")
    if form == TextFormat.html and any(map(is_heard_once, utterances)):
        raise UsageError("A page holds its recording, and a live stream leaves none.")
    if out is None:
        return form, {}
    if form.name in Format.__members__:
        raise UsageError(f"--out is for documents. To keep {form}, end the command with > FILE.")
    suffix = ".txt" if form == TextFormat.lines else f".{form}"
    files = [out] * len(recordings) if named else places(recordings, out, suffix)
    homes = dict(zip(recordings, files, strict=True))
    return form, {utterance.id: homes[str(utterance.recording)] for utterance in utterances}
