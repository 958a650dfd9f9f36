"""One person a name. What is somebody else's is left out; if nothing shows whose it is, all is."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path

from kowairo.corpus import Utterance
from kowairo.corpus.rttm import Label, alone_in
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count
from kowairo.diarization.recordings import diarize_all
from kowairo.library.results import Enrolment
from kowairo.library.store import Clip
from kowairo.runtime.progress import Progress

CONVERSATION_SECONDS = 5  # of speech, from which a recording may be of several people
_MOST_OF_A_RECORDING, _MOST_OF_A_NAME = 0.8, 0.7  # of the speech, which must be one person's
_LEAST_SECONDS = 1  # of a turn to learn from
_FORCE = "If it is all one person, give --force."


def conversations(
    utterances: Sequence[Utterance], models: Models, report: Enrolment, progress: Progress
) -> Iterator[tuple[int, list[Utterance]]]:
    """The places of those in which several people speak, with the excerpts that can be used."""
    for piece, found in diarize_all(utterances, models, Count(), 0, progress):
        utterance, seconds = utterances[piece.index], Counter[int]()
        for start, end, speaker in found.turns:
            seconds[speaker] += round(1000 * (end - start))
        if len(seconds) < 2:
            continue
        (main, most), people = seconds.most_common(1)[0], f"{len(seconds)} people speak in it"
        turns = alone_in([Label(start, end, str(speaker)) for start, end, speaker in found.turns])
        own = [t for t in turns if t.speaker == str(main) and t.end - t.start >= _LEAST_SECONDS]
        if own and most > _MOST_OF_A_RECORDING * seconds.total():
            used = sum(turn.end - turn.start for turn in own)
            report.notes.append(
                f"{utterance.label}: {people}. Only {used:.0f} s of the main one are used."
            )
            yield piece.index, [replace(utterance, start=t.start, end=t.end) for t in own]
        else:
            remedy = "Pick one by --channel, or name the turns of `track --rttm` and give --rttm."
            report.failures.append((utterance.label, f"{people}. {remedy} {_FORCE}"))
            yield piece.index, []


def is_one_person(
    name: str, kept: Sequence[Clip], foreign: Sequence[Clip], share: float, report: Enrolment
) -> bool:
    """Whether the `kept` clips are the speaker, by being enrolled or by their `share` of it all."""
    if foreign and share < _MOST_OF_A_NAME and all(clip.run is not None for clip in kept):
        cause = f"{_some(foreign)} and {_some(kept)} sound like different people"
        report.failures.append((name, f"{cause}. Give each person a name. {_FORCE}"))
        return False
    cause = f"it sounds like somebody else than the rest of {name}. {_FORCE}"
    report.failures.extend((clip.label, cause) for clip in foreign)
    return True


def doubt(name: str, clips: Sequence[Clip]) -> str:
    return f"{_some(clips)} does not sound like the rest of {name}. Is it somebody else?"


def crossed(clips: Mapping[str, Sequence[Clip]], doubted: Set[str]) -> Iterator[tuple[str, str]]:
    """The names of subfolders that are days or rooms, in folders that are people, with the cause.

    Such a name sounds like two people, or like another name. One of several may do so by chance.
    """
    if len(doubted) < 2:
        return
    homes = {name: found for name, own in clips.items() if len(found := _homes(name, own)) > 1}
    if len(homes.keys() & doubted) > max(len(homes) / 2, 1):
        for name, (first, second, *_) in homes.items():
            cause = f"its subfolders in {first} and {second} sound like different people"
            yield name, f"{cause}. Enrol the folder above those. {_FORCE}"


def _homes(name: str, clips: Sequence[Clip]) -> list[str]:
    """The folders that have a subfolder of this name with some of the clips."""
    recordings = {json.loads(clip.place)["recording"] for clip in clips if clip.place}
    paths = (Path(recording) for recording in recordings if name in recording)
    return sorted(
        {
            str(folder.parent)
            for path in paths
            for folder in [f for f in path.parents if f.name == name][:1]
        }
    )


def _some(clips: Sequence[Clip]) -> str:
    return clips[0].label + f" (with {len(clips) - 1} more)" * (len(clips) > 1)
