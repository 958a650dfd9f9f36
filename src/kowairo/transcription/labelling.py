"""Speakers on other tools' transcripts."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path

from kowairo.corpus import Utterance
from kowairo.corpus.subtitles import SubtitleFile, says_more
from kowairo.corpus.text import read_text
from kowairo.corpus.whisper_json import Entry, WhisperFile, span_of, words_of
from kowairo.diarization.turns import Turn
from kowairo.errors import SourceError
from kowairo.recognisers.protocol import Word
from kowairo.transcription.attribution import Timeline

type Foreign = SubtitleFile | WhisperFile

SUFFIXES = ".srt", ".vtt", ".json"
_REACH_SECONDS = 2  # what is further than this from all speech gets no speaker
_LANGUAGE = re.compile(r"\.[a-z]{2,3}(?:[-_]\w+)?$")


def read_foreign(path: Path) -> Foreign:
    text = read_text(path)
    is_json = text.lstrip().startswith("{") or path.suffix.lower() == ".json"
    return WhisperFile.parse(text, path) if is_json else SubtitleFile.parse(text, path)


def add_speakers(transcript: str | PathLike[str] | Foreign, turns: Iterable[Turn]) -> str:
    """The text of an SRT, WebVTT or Whisper's JSON file, with the speakers of `track`'s turns.

    In JSON, each word and segment gets its "speaker", and a segment of several all its "speakers".
    """
    if not isinstance(file := transcript, SubtitleFile | WhisperFile):
        file = read_foreign(Path(file))
    timeline = Timeline(turns)
    if isinstance(file, SubtitleFile):
        return file.with_speakers(
            lambda start, end: timeline.in_order(
                timeline.of_span(start, end, _REACH_SECONDS), start
            )
        )
    file = deepcopy(file)
    for run in file.runs():
        _name_words([word for word in run if span_of(word)], timeline)
        _name_untimed(run, None)
    for segment in file.segments:
        _name_segment(segment, timeline)
    words, copies, _ = file.runs()
    if len(words) == len(copies):  # as WhisperX writes them
        for word, copy in zip(words, copies, strict=True):
            _name(copy, word.get("speaker"))
    return str(file)


def _name_words(entries: list[Entry], timeline: Timeline) -> None:
    spans = filter(None, map(span_of, entries))
    texts = (str(entry.get("word", entry.get("text"))).strip() for entry in entries)
    words = [Word(text, *span) for text, span in zip(texts, spans, strict=True)]
    for entry, speaker in zip(entries, timeline.of_words(words, _REACH_SECONDS), strict=True):
        _name(entry, speaker)


def _name_segment(segment: Entry, timeline: Timeline) -> None:
    timed = (word for word in words_of(segment) if span_of(word))
    counts = Counter[str](word["speaker"] for word in timed if "speaker" in word)
    main: str | None
    if counts:
        main, speakers = counts.most_common(1)[0][0], list(counts)
    else:
        span = span_of(segment)
        found = timeline.of_span(*span, _REACH_SECONDS) if span else []
        main, speakers = next(iter(found), None), timeline.in_order(found, span[0] if span else 0)
    _name(segment, main, speakers)
    _name_untimed(words_of(segment), next(iter(speakers), None))


def _name_untimed(words: list[Entry], speaker: str | None) -> None:
    """A word with no times goes with the one before it."""
    for word in words:
        if span_of(word):
            speaker = word.get("speaker")
        else:
            _name(word, speaker)


def _name(entry: Entry, speaker: str | None, speakers: Sequence[str] = ()) -> None:
    """What an earlier run or tool put there stays only if it says more."""
    given = entry.get("speaker")
    if given and isinstance(given, str) and says_more([given], [speaker] if speaker else []):
        return
    for key, value in ("speaker", speaker), ("speakers", speakers[1:] and speakers):
        entry[key] = value
        if not value:
            del entry[key]


def paired(utterances: Sequence[Utterance], folder: Path) -> list[list[Path]]:
    """Each one's transcripts under a folder: talk.srt, talk.en.vtt or talk.mp3.json for talk.mp3.

    Where several subfolders have the name, the one that is most like the recording's own counts.
    """
    files, owners, found = defaultdict[str, list[Path]](list), dict[Path, Utterance](), []
    for file in sorted(folder.rglob("[!.]*")):
        if file.suffix.lower() in SUFFIXES and file.is_file():
            for name in {file.stem, _LANGUAGE.sub("", file.stem)}:
                files[_key(name)].append(file)
    for utterance in utterances:
        path = Path(str(utterance.recording)).absolute()
        names = dict.fromkeys(map(_key, (path.stem, path.name, *utterance.recording_ids[:1])))
        own = list(dict.fromkeys(file for name in names for file in files[name]))
        likeness = [_likeness(file.relative_to(folder), path) for file in own]
        found.append([file for file, n in zip(own, likeness, strict=True) if n == max(likeness)])
        for file in found[-1]:
            if (other := owners.setdefault(file, utterance)) is not utterance:
                raise SourceError(f"{file}: it could be of {other.label} or of {utterance.label}")
    return found


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _likeness(file: Path, recording: Path) -> tuple[bool, int]:
    """Whether the recording's folders end with the file's, and how many those are."""
    own = file.parent.parts
    return recording.parent.parts[len(recording.parent.parts) - len(own) :] == own, len(own)
