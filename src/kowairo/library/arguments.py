"""The library's methods take one clip or several, and answer in kind."""

from collections.abc import Iterable, Iterator
from os import PathLike

from kowairo.corpus import Source, Utterance, read_source
from kowairo.errors import AudioError, UsageError
from kowairo.library.results import EnrolledClip, Identification, Verification

type Clips = str | PathLike[str] | EnrolledClip | Iterable[str | PathLike[str] | EnrolledClip]


def keys_of(clips: Clips) -> list[str]:
    several = [clips] if isinstance(clips, str | PathLike | EnrolledClip) else clips
    return [clip.id if isinstance(clip, EnrolledClip) else str(clip) for clip in several]


def one_clip(clip: Source, sample_rate: int | None) -> list[Utterance]:
    utterances = read_source(clip, sample_rate=sample_rate)
    if len(utterances) != 1:
        raise UsageError(
            f"Expected one clip, and found {len(utterances)}. "
            "The methods that end in _all take any number."
        )
    return utterances


def only_answer[Answer: (Identification, Verification)](results: Iterator[Answer]) -> Answer:
    (result,) = results
    if result.error:
        raise AudioError(f"{result.id}: {result.error}")
    return result
