"""RTTM, the usual file of who spoke when."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from kowairo.corpus.decoding import first_chunk
from kowairo.corpus.labels import check_numbered, is_numbered, stated_channels
from kowairo.corpus.text import at_line, read_text
from kowairo.corpus.utterance import Recording, Utterance
from kowairo.errors import SourceError, UsageError
from kowairo.runtime.outputs import Kind, holds_data
from kowairo.runtime.text import printable

_LEAST_SECONDS = 0.5  # of a stretch to learn from
_BARE = re.compile(r"S\d{1,2}|\d|[A-Z]")  # in RTTM, these too are labels of one recording
_OTHER_TYPES = (
    *("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH"),
    *("FILLER", "EDIT", "IP", "SU", "CB", "A/P"),
)
RTTM = Kind.beginning(
    "an RTTM file",
    rb"(?i)(\xef\xbb\xbf)?(\s|[;#][^\n]*\n)*+(%s)([ \t]+\S+){2}[ \t]+(<NA>|[\d.,]+)[ \t]"
    % "|".join(["SPEAKER", *_OTHER_TYPES]).encode(),
)


class Label(NamedTuple):
    start: float
    end: float
    speaker: str
    channel: int | None = None  # from 1; None is the mix


def rttm_line(file: str, label: Label) -> str:
    times = f"{label.start:.3f} {label.end - label.start:.3f}"
    return (
        f"SPEAKER {file} {label.channel or 1} {times} <NA> <NA> {_field(label.speaker)} <NA> <NA>\n"
    )


def read_rttm(path: Path) -> dict[str, list[Label]]:
    """The labels of each file id. Lines of other types, and comments, are passed over."""
    lines = defaultdict[str, list[tuple[Label, str]]](list)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.split()
        with at_line(path, number):
            if fields and fields[0].upper() == "SPEAKER":
                label = _label(fields)
                lines[_composed(fields[1])].append((label, fields[2]))
            elif fields and not (fields[0][0] in ";#" or fields[0].upper() in _OTHER_TYPES):
                raise ValueError("an RTTM line starts with SPEAKER and a space")
    if not lines:
        raise SourceError(f"{path}: there is no SPEAKER line in it")
    labels = {}
    for file, own in lines.items():
        channels = stated_channels({name for _, name in own})
        labels[file] = [label._replace(channel=channels[name]) for label, name in own]
    return labels


def file_ids(utterances: Sequence[Utterance]) -> list[str]:
    """For each: its recording's id in a list, or else its file's name without the extension."""
    files, owners = [_ids(u)[0] for u in utterances], dict[tuple[str, int | None], Recording]()
    for file, u in zip(files, utterances, strict=True):
        other = owners.setdefault((file, u.channel if u.is_side else None), u.recording)
        if other != u.recording:
            raise SourceError(
                f"{other} and {u.recording} would have one id in RTTM. Rename one of them."
            )
    return files


def labels_for(utterances: Sequence[Utterance], path: Path) -> list[list[Label]]:
    """The labels of each one's recording, or of its channel where the file names channels."""
    files = matched_ids(utterances, labels := read_rttm(path), path)
    return [
        [
            label
            for label in labels[file]
            if None in (label.channel, u.channel) or label.channel == u.channel
        ]
        for file, u in zip(files, utterances, strict=True)
    ]


def with_rttm(
    utterances: Sequence[Utterance], path: Path, known: Iterable[str] = ()
) -> list[Utterance]:
    """The stretches of the recordings in which just one person speaks, with their speakers.

    A name that is how RTTM would write one of the `known` is taken for that one.
    """
    files = matched_ids(utterances, labels := read_rttm(path), path)
    parts = defaultdict[tuple[str, Recording, int | None, int | None], list[Utterance]](list)
    channels = defaultdict[str, set[int | None]](set)
    for file, u in zip(files, utterances, strict=True):
        parts[file, u.recording, u.track, u.channel].append(u)
        channels[file].add(u.channel)

    names, found = {_field(name): name for name in sorted(known)}, list[Utterance]()
    for (file, recording, *_), own in parts.items():
        stretches = _stretches(labels[file], own[0], one_of_several=len(channels[file]) > 1)
        for utterance in own:
            for start, end, speaker, channel in stretches:
                start, end = max(start, utterance.start), min(end, utterance.end or math.inf)
                if end - start >= _LEAST_SECONDS:
                    found.append(
                        replace(
                            utterance,
                            id=str(recording),
                            speaker=names.get(speaker, speaker),
                            start=start,
                            end=end,
                            channel=channel,
                            is_numbered=is_numbered(speaker) or bool(_BARE.fullmatch(speaker)),
                        )
                    )
    if not found:
        raise SourceError(f"{path}: nobody in it speaks alone for {_LEAST_SECONDS} s")
    try:
        check_numbered(found)
    except SourceError as error:
        raise SourceError(f"{path}: {error}") from None
    return found


def check_unedited(path: Path, speakers: Iterable[str]) -> None:
    """Refuse to replace an RTTM that holds more than turns of `speakers` and of numbered voices."""
    known = set(map(_field, speakers))
    for line in path.read_text("utf-8-sig", "replace").splitlines() if holds_data(path) else ():
        match line.split():
            case []:
                continue
            case ["SPEAKER", _, _, _, _, "<NA>", "<NA>", name, "<NA>", "<NA>"]:
                if name in known or re.fullmatch(r"speaker-\d+", name):
                    continue
                found = f"the name {name}"
            case _:
                found = f'the line "{line[:80]}"'
        raise UsageError(f"{path}: it has {found}, which would be lost. Replace it with --force.")


def _ids(utterance: Utterance) -> list[str]:
    """What RTTM may call its recording, with the best first."""
    listed = utterance.is_whole and utterance.id != str(utterance.recording)
    own = utterance.recording_ids or [utterance.id] * listed
    return [_field(name) for name in (*own, Path(str(utterance.recording)).stem)]


def matched_ids(utterances: Sequence[Utterance], labels: Collection[str], path: Path) -> list[str]:
    """The id under which each has its lines. A file's name serves only if it is no other's."""
    if {*file_ids(utterances)} == {_field(path.stem)} and len(labels) == 1:  # it is named for one
        return [*labels] * len(utterances)
    owners = defaultdict[str, set[Recording]](set)
    for utterance in utterances:
        for name in _ids(utterance):
            owners[name].add(utterance.recording)
    files = []
    for utterance in utterances:
        *names, stem = _ids(utterance)
        names += [stem] * (len(owners[stem]) == 1 or not names)
        if (file := next((n for n in map(_composed, names) if n in labels), None)) is None:
            others = ", ".join([*labels][:5])
            raise SourceError(f"{path}: it has no lines for {names[0]}, but for {others}")
        files.append(file)
    return files


def _stretches(labels: list[Label], utterance: Utterance, *, one_of_several: bool) -> list[Label]:
    """Where one person speaks alone on a channel that the utterance has."""
    stated, own = {label.channel for label in labels}, utterance.channel
    groups: dict[int | None, list[Label]]
    if own and (one_of_several or stated != {None}):
        groups = {own: [label for label in labels if (label.channel or 1) == own]}
    elif stated == {None} or _is_mono(utterance):
        groups = {own: labels}
    else:
        groups = defaultdict(list)
        for label in labels:
            groups[label.channel or 1].append(label)
    return [
        label._replace(channel=channel)
        for channel, group in groups.items()
        for label in alone_in(group)
    ]


def _is_mono(utterance: Utterance) -> bool:
    """As a call is whose channels were mixed after it was labelled."""
    chunk = first_chunk(utterance.recording, utterance.track)
    return chunk is not None and len(chunk.samples) == 1


def _label(fields: list[str]) -> Label:
    if not 8 <= len(fields) <= 10 or (fields[8:] and not _is_confidence(fields[8])):
        raise ValueError("a SPEAKER line has ten fields, and no name may hold a space")
    try:
        start, duration = (float(time.replace(",", ".")) for time in fields[3:5])
    except ValueError:
        start = duration = math.nan
    if not (0 <= start < 1e9 and 0 <= duration < 1e9):
        raise ValueError(f"{fields[3]} and {fields[4]} are no onset and duration in seconds")
    if fields[7] == "<NA>":
        raise ValueError("it names no speaker")
    return Label(start, round(start + duration, 6), fields[7])


def _is_confidence(field: str) -> bool:
    return field.upper() in ("<NA>", "NA") or not field.strip("0123456789.,")


def alone_in(labels: Sequence[Label]) -> list[Label]:
    """The stretches in which just one person speaks."""
    changes: dict[float, Counter[str]] = defaultdict(Counter)
    for start, end, speaker, _ in labels:
        changes[start][speaker] += 1
        changes[end][speaker] -= 1
    speaking, alone = Counter[str](), list[Label]()
    for start, end in pairwise(sorted(changes)):
        speaking.update(changes[start])
        if len(speaking := +speaking) == 1:
            goes_on = alone and alone[-1].end == start and alone[-1].speaker in speaking
            alone.append(Label(alone.pop().start if goes_on else start, end, next(iter(speaking))))
    return alone


def _field(text: str) -> str:
    return printable("_".join(text.split())) or "_"


def _composed(name: str) -> str:
    """A Mac keeps the accents of a file's name apart from their letters."""
    return unicodedata.normalize("NFC", name)
