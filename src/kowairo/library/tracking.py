"""`track`: the turns of every recording of a source."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.mapping import map_recordings, reported
from kowairo.corpus.phrases import arriving
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count, Diarization
from kowairo.diarization.recordings import diarize_all
from kowairo.diarization.sampling import sampled
from kowairo.diarization.turns import Span, Turn, bridged
from kowairo.errors import UsageError
from kowairo.features.vad import RATE
from kowairo.library.identifier import Identifier
from kowairo.library.live import LiveTracker
from kowairo.library.naming import AMPLE_SECONDS, Namer, fresh_labels
from kowairo.library.speaker_library import SpeakerLibrary, identifier_of
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.threads import serial_blas
from kowairo.voices.gmm.map_recipe import MapRecipe
from kowairo.voices.linking import Linker
from kowairo.voices.scoring.decision import STRANGERS


def track(
    source: Source,
    library: SpeakerLibrary | None = None,
    *,
    speakers: int | None = None,
    min_speakers: int | None = None,
    max_speakers: int | None = None,
    segmenter: Segmenter | str | PathLike[str] | None = None,
    encoder: Encoder | str | PathLike[str] | None = None,
    strangers: float = STRANGERS,
    sample_rate: int | None = None,
    progress: Progress = silent,
) -> Iterator[Turn]:
    """Who spoke when, in each recording. One that fails ends with a turn that has an `error`.

    Turns come by their starts, and may overlap. A recording with no speech has none. The source
    "-" is standard input, whose turns come as they end.

    Parameters
    ----------
    library
        Gives enrolled voices their names. Others are "speaker-1" and so on, in each recording.
    speakers, min_speakers, max_speakers
        How many there are in each recording, or limits on that. By default it is found.
    segmenter, encoder
        The pretrained networks: a file, "hf://…" or "none". By default they are those of
        `KOWAIRO_SEGMENTER` and `KOWAIRO_ENCODER`, or else are fetched. A library's encoder wins.
    strangers
        The share of strangers that may be given a name.
    """
    utterances = read_source(source, sample_rate=sample_rate)
    count = Count.of(speakers, min_speakers, max_speakers)
    if (live := bool(utterances) and utterances[0].is_live) and count != Count():
        raise UsageError("A live stream's speakers are found as they come. Give no number.")
    identifier = identifier_of(library, strangers) if library else None
    models = models_for(library, segmenter, encoder)
    if live:
        return _followed(utterances[0], LiveTracker(identifier, models))
    labels = defaultdict[object, Iterator[str]](lambda: fresh_labels(identifier))
    found = tracks(utterances, identifier, models, count, lambda u: labels[u.recording], progress)
    return (turn for _, turns in found for turn in turns)


def models_for(
    library: SpeakerLibrary | None,
    segmenter: Segmenter | str | PathLike[str] | None,
    encoder: Encoder | str | PathLike[str] | None,
) -> Models:
    """With the library's own encoder and background, where it has them."""
    models = Models.find(segmenter, (library and library.encoder) or encoder)
    recipe = library and library.recipe
    return replace(models, background=recipe) if isinstance(recipe, MapRecipe) else models


def tracks(
    utterances: Sequence[Utterance],
    identifier: Identifier | None,
    models: Models,
    count: Count,
    labels: Callable[[Utterance], Iterator[str]],
    progress: Progress,
) -> Iterator[tuple[int, list[Turn]]]:
    """Each utterance's index with its turns. Voices with no name draw on its `labels`."""
    kept = AMPLE_SECONDS if identifier else 0
    for piece, found in diarize_all(utterances, models, count, kept, progress):
        utterance = utterances[piece.index]
        with serial_blas():
            spans, names = _named(found, Namer(identifier, labels(utterance)), count.least)
        turns = [
            Turn(utterance.id, start, end, *names[voice], channel=utterance.channel)
            for start, end, voice in bridged(spans, models.pause)
        ]
        yield piece.index, turns + [Turn(utterance.id, error=piece.error)] * bool(piece.error)


def linked_tracks(
    utterances: Sequence[Utterance], models: Models, progress: Progress
) -> dict[int, list[Turn]]:
    """With labels that hold across the utterances, as those of an index do."""
    turns, linker, unused = dict[int, list[Turn]](), Linker({}), itertools.count(1)
    pieces = map_recordings(utterances, partial(sampled, models, None))
    for piece, heard in reported(pieces, len(utterances), progress, "Tracking"):
        if heard:
            prints = [speaker.voiceprint for speaker in heard.speakers]
            voices = [voice or next(unused) for voice in linker.link(prints)]
            for voice, own in zip(voices, prints, strict=True):
                if own:
                    linker.add(voice, own)
            turns[piece.index] = [Turn("", a, b, f"speaker-{voices[n]}") for a, b, n in heard.turns]
    return turns


def _followed(utterance: Utterance, tracker: LiveTracker) -> Iterator[Turn]:
    for piece in arriving(utterance, RATE):
        with serial_blas():
            ended = tracker.finish() if piece.last else tracker.feed(piece.samples, piece.channels)
        for turn in ended:
            yield Turn(utterance.id, turn.start, turn.end, turn.speaker, turn.score)
        if piece.error:
            yield Turn(utterance.id, error=piece.error)


def _named(
    found: Diarization, namer: Namer, least: int
) -> tuple[list[Span], dict[int, tuple[str, float | None]]]:
    """The turns, and each speaker's name or label and score.

    Voices of one name are one speaker. Where that would leave too few, only the surest has it.
    """
    for number, clips in enumerate(found.clips):
        namer.listen(number, clips)
    verdicts = [namer.name(number) for number in range(len(found.clips))]
    surest, owners = dict[str, int](), list(range(len(verdicts)))
    for number in sorted(owners, key=lambda number: -(verdicts[number][1] or 0)):
        if (name := verdicts[number][0]) and surest.setdefault(name, number) != number:
            verdicts[number] = None, None
            owners[number] = surest[name] if len(set(owners)) > least else number
    names = {k: (verdicts[k][0] or namer.label(k), verdicts[k][1]) for k in dict.fromkeys(owners)}
    return [turn._replace(speaker=owners[turn.speaker]) for turn in found.turns], names
