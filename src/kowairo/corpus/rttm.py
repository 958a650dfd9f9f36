"""RTTM, the usual file of who spoke when."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from kowairo.corpus.text import at_line, read_text
from kowairo.corpus.utterance import Recording, Utterance
from kowairo.errors import SourceError, UsageError
from kowairo.runtime.outputs import Kind, holds_data

_LEAST_SECONDS = 0.5  # of a stretch to learn from
_NUMBERED = re.compile(r"(?i)speaker[-_]\d{1,2}")  # as diarization tools label each recording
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


def rttm_line(file: str, label: Label) -> str:
    times = f"{label.start:.3f} {label.end - label.start:.3f}"
    return f"SPEAKER {file} 1 {times} <NA> <NA> {_field(label.speaker)} <NA> <NA>\n"


def read_rttm(path: Path) -> dict[str, list[Label]]:
    """The labels of each file id. Lines of other types, and comments, are passed over."""
    labels = defaultdict(list)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = line.split()
        with at_line(path, number):
            if fields and fields[0].upper() == "SPEAKER":
                labels[fields[1] if fields[1:] else ""].append(_label(fields))
            elif fields and not (fields[0][0] in ";#" or fields[0].upper() in _OTHER_TYPES):
                raise ValueError("an RTTM line starts with SPEAKER and a space")
    if not labels:
        raise SourceError(f"{path}: there is no SPEAKER line in it")
    return labels


def file_ids(utterances: Sequence[Utterance]) -> list[str]:
    """For each: its recording's id in a list, or else its file's name without the extension."""
    files, owners = list(map(_file_id, utterances)), dict[str, Recording]()
    for file, utterance in zip(files, utterances, strict=True):
        if (other := owners.setdefault(file, utterance.recording)) != utterance.recording:
            raise SourceError(
                f"{other} and {utterance.recording} would have one id in RTTM. Rename one of them."
            )
    return files


def with_rttm(
    utterances: Sequence[Utterance], path: Path, known: Iterable[str] = ()
) -> list[Utterance]:
    """The stretches of the recordings in which just one person speaks, with their speakers.

    A name that is how RTTM would write one of the `known` is taken for that one.
    """
    labels, files, found = read_rttm(path), file_ids(utterances), list[Utterance]()
    if len(labels) == 1 and {*files} == {_field(path.stem)}:  # it is named for the recording
        files = [*labels] * len(files)
    names, homes = {_field(name): name for name in sorted(known)}, dict[str, str]()
    for file, utterance in zip(files, utterances, strict=True):
        if file not in labels:
            others = ", ".join([*labels][:5])
            raise SourceError(f"{path}: it has no lines for {file}, but for {others}")
        for start, end, speaker in _alone(labels[file]):
            if _NUMBERED.fullmatch(speaker) and homes.setdefault(speaker, file) != file:
                raise SourceError(
                    f"{path}: {speaker} of {homes[speaker]} need not be {speaker} of {file}. "
                    "Give the speakers names."
                )
            start, end = max(start, utterance.start), min(end, utterance.end or math.inf)
            if end - start >= _LEAST_SECONDS:
                place, name = str(utterance.recording), names.get(speaker, speaker)
                found.append(replace(utterance, id=place, speaker=name, start=start, end=end))
    if not found:
        raise SourceError(f"{path}: nobody in it speaks alone for {_LEAST_SECONDS} s")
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


def _file_id(utterance: Utterance) -> str:
    listed = utterance.is_whole and utterance.id != str(utterance.recording)
    return _field(utterance.id if listed else Path(str(utterance.recording)).stem)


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


def _alone(labels: Sequence[Label]) -> list[Label]:
    changes: dict[float, Counter[str]] = defaultdict(Counter)
    for start, end, speaker in labels:
        changes[start][speaker] += 1
        changes[end][speaker] -= 1
    speaking, alone = Counter[str](), list[Label]()
    for start, end in pairwise(sorted(changes)):
        speaking.update(changes[start])
        if len(speaking := +speaking) == 1:
            goes_on = alone and alone[-1].end == start and alone[-1].speaker in speaking
            alone.append(Label(alone.pop().start if goes_on else start, end, *speaking))
    return alone


def _field(text: str) -> str:
    return "_".join(text.split()) or "_"
