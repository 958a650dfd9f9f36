"""A library's recordings, as Python programs use them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kowairo.archive.indexing import indexed
from kowairo.archive.sound import save_turns
from kowairo.corpus import Source, Utterance, map_audio, read_source
from kowairo.diarization.offline import Count
from kowairo.errors import AudioError, LibraryError, UsageError
from kowairo.library.index import assigning, catalogue, files, matching, undoing
from kowairo.library.names import clean_name
from kowairo.library.results import IndexedTurn, Recording, Suggestion
from kowairo.library.speaker_library import SpeakerLibrary, index_of, store_of
from kowairo.library.staging import examined
from kowairo.pretrained.segmenter import Segmenter
from kowairo.runtime.progress import Progress, silent
from kowairo.voices.scoring.decision import STRANGERS, check_share
from kowairo.voices.speech import NO_SPEECH, EnrolmentData

if TYPE_CHECKING:
    from kowairo.transcription.segments import Segment

type Which = str | os.PathLike[str] | int | Recording

_LIKE_PIECES = 3  # of half a minute: more of a sample does not change whose it is


class Archive:
    """The recordings that a library has indexed. Its `rename`, `merge` and `remove` reach them too.

    Wherever a method takes a `recording`, that is its path, the end of its path, its number or a
    `Recording`. Finding and forgetting also take a folder.
    """

    def __init__(self, library: SpeakerLibrary) -> None:
        self.library = library

    def index(
        self,
        source: Source,
        *,
        transcribe: bool = False,
        model: str | os.PathLike[str] | None = None,
        language: str | None = None,
        speakers: int | None = None,
        min_speakers: int | None = None,
        max_speakers: int | None = None,
        segmenter: Segmenter | str | os.PathLike[str] | None = None,
        strangers: float = STRANGERS,
        progress: Progress = silent,
    ) -> list[Recording]:
        """Keep the turns of each recording, under names and under labels that hold across them.

        Each is filed as it is done, so an interrupted run loses none of those. One that fails has
        an `error`. The options are those of `track` and `transcribe`.
        """
        count = Count.of(speakers, min_speakers, max_speakers)
        return list(
            indexed(
                self.library,
                source,
                transcribe,
                model,
                language,
                count,
                segmenter,
                strangers,
                progress,
            )
        )

    def find(
        self,
        speaker: str | None = None,
        *,
        like: Source | None = None,
        text: str | None = None,
        recording: Which | None = None,
        audio: str | os.PathLike[str] | None = None,
        after: int = 0,
        strangers: float = STRANGERS,
        sample_rate: int | None = None,
    ) -> Iterator[IndexedTurn]:
        """The turns that fit all that is given, recording by recording.

        Parameters
        ----------
        speaker
            A name or a label.
        like, strangers
            A clip of one person, and the share of strangers whose clips may find somebody.
        text
            Words that must all be in the turn. Case, accents and punctuation do not matter.
        audio
            A folder to write each turn's sound to, as it is drawn from the result.
        after
            The number of a turn, to go on from.
        """
        store, voices = store_of(self.library), None
        if not store.has_index():
            raise LibraryError(f"{store}: nothing is indexed in it. Run `kowairo index` first.")
        if text is not None and not store.select(
            "SELECT 1 FROM recordings WHERE transcribed LIMIT 1"
        ):
            raise LibraryError(f"{store}: it has no words. Run `kowairo index --transcribe` first.")
        if speaker is not None:
            own = catalogue.voice_named(store, name := clean_name(speaker))
            voices = {own.id} if own else set()
            if not own:
                store.voice(name)
        if like is not None:
            data, share = self._sample(like, sample_rate), check_share(strangers)
            alike = set(matching.voices_like(index_of(self.library), data, share))
            voices = alike if voices is None else voices & alike
        numbers = None if recording is None else catalogue.recording_numbers(store, recording)
        turns = catalogue.turns(store, voices, numbers, text, after)
        return turns if audio is None else save_turns(store, turns, Path(audio))

    def recordings(self, recording: Which | None = None) -> list[Recording]:
        """By their paths."""
        store = store_of(self.library)
        if recording is None:
            return catalogue.recordings(store)
        return catalogue.numbered(store, catalogue.recording_numbers(store, recording))

    def recording(self, recording: Which) -> Recording:
        if len(found := self.recordings(recording)) > 1:
            raise UsageError(f"{recording} has {len(found)} recordings. Give one of them.")
        return found[0]

    def source(self, recording: Which, *, checked: bool = False) -> Utterance:
        """Its sound, for `render`. If `checked`, a file that has gone or changed is an error."""
        store, own = store_of(self.library), self.recording(recording)
        file = (files.needed if checked else files.usual)(store, own.number)
        return replace(file.utterance, id=own.id)

    def transcript(self, recording: Which) -> "list[Segment]":  # noqa: UP037  (for `inspect`)
        """With today's names, as `transcribe` gives it, and so for `render`."""
        from kowairo.archive.wording import lines_of

        if not (own := self.recording(recording)).transcribed:
            raise LibraryError(
                f"{own.id}: it has no words. Run `kowairo index --transcribe` on it."
            )
        turns = lines_of(store_of(self.library), own).values()
        return sorted((line for lines in turns for line in lines), key=lambda line: line.start)

    def give(self, turns: IndexedTurn | int | Iterable[IndexedTurn | int], name: str) -> None:
        """These turns, from `find` or by their numbers, are somebody else's, who may be new."""
        several = [turns] if isinstance(turns, IndexedTurn | int) else turns
        if not (numbers := {t.turn if isinstance(t, IndexedTurn) else t for t in several}):
            raise UsageError("There are no turns to give.")
        assigning.give(index_of(self.library), numbers, clean_name(name))

    def forget(self, *recordings: Which) -> list[Recording]:
        """Erase all that the library has of them. Their files stay as they are."""
        store = store_of(self.library)
        numbers = {
            n for r in recordings for n in catalogue.recording_numbers(store, r, copies=False)
        }
        found = catalogue.numbered(store, numbers)
        assigning.forget(index_of(self.library), numbers)
        return found

    def suggestions(self, count: int = 20) -> list[Suggestion]:
        """Labels that may be the same person as another voice, the likeliest first."""
        has_any = store_of(self.library).has_index()
        return matching.suggestions(index_of(self.library), count) if has_any else []

    def keep_apart(self, first: str, second: str) -> None:
        """These are two people, so no suggestion and no enrolment joins them."""
        assigning.keep_apart(store_of(self.library), clean_name(first), clean_name(second))

    def undoable(self) -> AbstractContextManager[undoing.Change]:
        """The block's renaming, merging and giving are one change, which has an `undo`."""
        return undoing.recorded(store_of(self.library))

    def _sample(self, clip: Source, sample_rate: int | None) -> EnrolmentData:
        utterances, recipe = read_source(clip, sample_rate=sample_rate), self.library.recipe
        heard = []
        examine = partial(examined, recipe, self.library.encoder)
        for piece, own in map_audio(utterances, recipe.rate, examine, silent):
            if piece.error:
                raise AudioError(f"{utterances[piece.index].label}: {piece.error}")
            heard += [own] if own and own.features else []
            if len(heard) >= _LIKE_PIECES:
                break
        if not heard:
            raise AudioError(f"{utterances[0].label}: {NO_SPEECH}")
        windows = [own.embeddings for own in heard if own.embeddings is not None]
        embedding = np.vstack(windows).sum(axis=0) if windows else None
        return EnrolmentData.of([own.features for own in heard if own.features], embedding)
