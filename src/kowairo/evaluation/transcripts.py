"""`evaluate_transcription`: word error and cpWER on recordings whose words are known."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.rttm import matched_ids
from kowairo.corpus.selection import of_speaker
from kowairo.corpus.stm import Stretch, read_stm
from kowairo.corpus.transcripts import beside, with_transcripts
from kowairo.errors import SourceError, UsageError
from kowairo.evaluation.transcript_error import WordErrors, transcript_errors
from kowairo.recognisers.protocol import text_of
from kowairo.records.formats import Record
from kowairo.records.rates import Rate
from kowairo.transcription import Segment, transcribe

COLUMNS = ["id", "wer", "cpwer", "words", "substituted", "deleted", "inserted"]
_SLACK_SECONDS = 0.5  # a longer gap between a list's segments may hold words that it leaves out


@dataclass(frozen=True)
class TranscriptionEvaluation:
    recordings: dict[str, WordErrors]
    failures: list[tuple[str, str]]  # what could not be heard, and why. Its words are deleted.

    @property
    def total(self) -> WordErrors:
        return sum(self.recordings.values(), WordErrors())

    @property
    def word_error(self) -> Rate:
        """With a 95% interval, which takes the recordings for independent."""
        own = self.recordings.values()
        errors = [each.substituted + each.deleted + each.inserted for each in own]
        return Rate.of(errors, np.arange(len(own)), np.array([each.words for each in own]))

    def records(self) -> list[Record]:
        """One for each recording, and the total."""
        return [
            {"id": name} | {column: getattr(errors, column) for column in COLUMNS[1:]}
            for name, errors in (*self.recordings.items(), ("total", self.total))
        ]


def evaluate_transcription(
    source: Source,
    transcripts: str | PathLike[str] | None = None,
    *,
    speaker: str | None = None,
    **options: Any,
) -> TranscriptionEvaluation:
    """Transcribe each recording, with the `options` of `transcribe`, and score its words.

    `transcripts` is an STM file, a file of ids and texts as for `adapt`, or a folder with an STM
    or text file named for each recording. By default they are the source's, or lie beside it.
    With a `speaker`, only those utterances of the source are scored.
    """
    utterances = read_source(source)
    if speaker is not None:
        utterances = of_speaker(utterances, speaker)
    if any(utterance.is_live for utterance in utterances):
        raise UsageError("Words are scored on recordings in files, not on a stream.")
    cases = _cases(utterances, None if transcripts is None else Path(transcripts))
    heard, failures = defaultdict[str, list[Segment]](list), []
    unnamed = [replace(u, id=str(n), speaker=None) for n, (u, _) in enumerate(cases)]
    for segment in transcribe(unnamed, **options):
        if segment.error:
            failures.append((cases[int(segment.id)][0].label, segment.error))
        else:
            heard[segment.id].append(segment)
    errors = defaultdict[str, WordErrors](WordErrors)
    for n, (utterance, stretches) in enumerate(cases):
        errors[utterance.id] += _scored(stretches, heard[str(n)])
    return TranscriptionEvaluation(dict(errors), failures)


def _scored(stretches: list[Stretch], segments: list[Segment]) -> WordErrors:
    starts, ends = np.reshape([s[:2] for s in stretches if s.text is None], (-1, 2)).T

    def counted(segment: Segment) -> str:
        middles = ((word, (word.start + word.end) / 2) for word in segment.words)
        return text_of(word for word, t in middles if not ((starts <= t) & (t < ends)).any())

    in_order = sorted(stretches, key=lambda stretch: stretch.start)
    return transcript_errors(
        [(stretch.speaker, stretch.text) for stretch in in_order if stretch.text is not None],
        [(segment.speaker, counted(segment)) for segment in segments],
        next((segment.language for segment in segments), None),
    )


def _cases(utterances: list[Utterance], path: Path | None) -> list[tuple[Utterance, list[Stretch]]]:
    """What is to be transcribed, each with its right words."""
    if path and not path.is_dir():
        if path.suffix.lower() == ".stm":
            return _of_stm(utterances, path)
        utterances = with_transcripts(utterances, path)
    cases, listed = [], defaultdict[object, list[Utterance]](list)
    for utterance in utterances:
        own = Path(str(utterance.recording))
        if path.is_dir() if path else utterance.text is None:
            place = path / own.name if path else own
            if (stm := place.with_suffix(".stm")).is_file():
                cases += _of_stm([utterance], stm)
                continue
            text = beside(replace(utterance, recording=place, text=None)).text
            utterance = replace(utterance, text=text)
        if utterance.text is None:
            raise SourceError(
                f"{utterance.label}: it has no transcript. Put a .txt or .stm file beside it, or "
                "name one that has it in --transcripts."
            )
        listed[utterance.recording, utterance.track, utterance.channel].append(utterance)
    return cases + [case for parts in listed.values() for case in _of_list(parts)]


def _of_stm(utterances: list[Utterance], path: Path) -> list[tuple[Utterance, list[Stretch]]]:
    files = read_stm(path)
    return [
        (u, [stretch for stretch in files[file] if _holds(u, stretch)])
        for u, file in zip(utterances, matched_ids(utterances, files, path), strict=True)
    ]


def _holds(utterance: Utterance, stretch: Stretch) -> bool:
    channels = {utterance.channel, stretch.channel} - {None}
    middle = (stretch.start + stretch.end) / 2
    return len(channels) < 2 and utterance.start <= middle < (utterance.end or np.inf)


def _of_list(parts: Sequence[Utterance]) -> list[tuple[Utterance, list[Stretch]]]:
    """One recording's. If they have several speakers, it is heard whole, as a conversation."""
    stretches = [
        Stretch(u.start, u.end or np.inf, None if u.is_filed else u.speaker, u.text) for u in parts
    ]
    if len({stretch.speaker for stretch in stretches}) < 2:
        return [(u, [stretch]) for u, stretch in zip(parts, stretches, strict=True)]
    reached = first = min(u.start for u in parts)
    for start, end, *_ in sorted(stretches, key=lambda stretch: stretch.start):
        if start - reached > _SLACK_SECONDS:
            stretches.append(Stretch(reached + 0.2, start - 0.2, None, None))
        reached = max(reached, end)
    name = next(iter(parts[0].recording_ids), str(parts[0].recording))
    last = reached if reached < np.inf else None
    return [(replace(parts[0], id=name, start=first, end=last), stretches)]
