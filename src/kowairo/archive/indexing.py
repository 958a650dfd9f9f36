"""Indexing: tell which files are new, hear those, and file each as it is done."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from kowairo.corpus import Piece, Source, Utterance, read_source
from kowairo.corpus.mapping import map_recordings, reported
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count
from kowairo.diarization.sampling import Heard, sampled
from kowairo.diarization.turns import Span
from kowairo.errors import AudioError, UsageError
from kowairo.library.identifier import Identifier
from kowairo.library.index import catalogue, files
from kowairo.library.index.files import File
from kowairo.library.index.filing import Filer, Wording, put_words, verdicts_on
from kowairo.library.index.matching import Verdict
from kowairo.library.index.samples import check_recipe
from kowairo.library.results import Recording
from kowairo.library.speaker_library import (
    SpeakerLibrary,
    identifier_of,
    index_of,
    prepare,
    store_of,
)
from kowairo.library.tracking import models_for
from kowairo.pretrained.segmenter import Segmenter
from kowairo.recognisers.protocol import Recogniser
from kowairo.runtime.progress import Progress
from kowairo.runtime.workers import ahead, cluster
from kowairo.voices.scoring.decision import check_share

_TRACKING_SHARE = 0.3  # of the work, beside transcribing

type Turns = Mapping[int, Span]  # by their places, or by their ids once they are filed


class _Done(NamedTuple):
    heard: Heard | None  # unless it was tracked before
    verdicts: list[Verdict | None] | None  # unless that is left to the caller
    wording: Wording | None


def indexed(
    library: SpeakerLibrary,
    source: Source,
    transcribe: bool,
    model: str | os.PathLike[str] | None,
    language: str | None,
    count: Count,
    segmenter: Segmenter | str | os.PathLike[str] | None,
    strangers: float,
    progress: Progress,
) -> Iterator[Recording]:
    """`Archive.index`, with each result as it comes."""

    @cache
    def recogniser() -> Recogniser:
        from kowairo.recognisers.choice import choose

        return choose(model, language)

    if (model or language) and not transcribe:
        raise UsageError("A model and a language go with --transcribe.")
    given = dict[File, None]()
    for utterance in read_source(source):
        if not isinstance(path := utterance.recording, Path):
            raise UsageError(f"{utterance.label}: only files can be indexed, to be played later.")
        given[File(Path(os.path.abspath(path)), utterance.channel, utterance.track)] = None  # noqa: PTH100
    check_share(strangers)
    models = cache(lambda: models_for(library, segmenter, "none"))
    check_recipe(library.recipe)
    prepare(library)
    asked = json.dumps([model and os.fspath(model), language]) if model or language else None
    indexer = _Indexer(library, models, recogniser, transcribe, asked, count, strangers, progress)
    return indexer.index(list(given))


@dataclass(frozen=True)
class _Indexer:
    """The networks and the recogniser are loaded only if some recording needs them."""

    library: SpeakerLibrary
    models: Callable[[], Models]
    recogniser: Callable[[], Recogniser]
    transcribe: bool
    asked: str | None
    count: Count
    strangers: float
    progress: Progress

    def index(self, given: Sequence[File]) -> Iterator[Recording]:
        """Those that need no work come first."""
        store, new, twins = store_of(self.library), dict[bytes, File](), list[File]()
        wordless = dict[int, File]()
        for file, number, status in self._sorted(given):
            if number is None and status:
                yield Recording(str(file.path), error=status)
            elif number is None:
                twins += [file] * (new.setdefault(file.hash, file) != file)
            elif self.transcribe and not self._is_transcribed(number, self.asked):
                wordless.setdefault(number, file)
            else:
                yield self._outcome(file, number, status)

        # A changed recording that had its words gets them again.
        asked = {file: self.transcribe or self._had_words(file) for file in new.values()}
        for worded in False, True:
            own = [file for file, wanted in asked.items() if wanted == worded]
            yield from self._heard(own, wordless if worded else {}, worded)
        for file in twins:
            if number := files.holding(store, file):
                yield self._outcome(file, number, files.note(store, file, number))
            else:
                yield Recording(str(file.path), error=f"it is the same as {new[file.hash].path}")

    def _sorted(self, given: Sequence[File]) -> Iterator[tuple[File, int | None, str]]:
        """Each with its recording and status, or else any error. Only a new stamp is hashed."""
        store, unsure = store_of(self.library), list[File]()
        for file in given:
            try:
                number, stamp = files.last_seen(store, file := file.stamped()) or (None, "")
            except AudioError as error:
                yield file, None, str(error)
                continue
            if number and stamp == file.stamp:
                yield file, number, files.note(store, file, number)
            else:
                unsure.append(file)
        for done, (file, cause) in enumerate(ahead(_hashed, unsure)):
            self.progress("Comparing", done, len(unsure))
            number = None if cause else files.holding(store, file)
            yield file, number, cause if number is None else files.note(store, file, number)

    def _heard(
        self, new: Sequence[File], known: Mapping[int, File], worded: bool
    ) -> Iterator[Recording]:
        if not (both := [*new, *known.values()]):
            return
        store, numbers = store_of(self.library), {file: number for number, file in known.items()}
        # Erased turns are heard too, as nobody's, or their words would go to the next speaker.
        query = """SELECT id, start, end, voice FROM turns WHERE recording = ?1
            UNION ALL SELECT -rowid, start, end, 0 FROM erased WHERE recording = ?1"""
        tracked = {
            file.utterance: {key: Span(*span) for key, *span in store.select(query, number)}
            for number, file in known.items()
        }
        recogniser = self.recogniser() if worded else None
        models = self.models() if new else Models()
        # This machine's other processes would each need a copy of the enrolled models.
        sent = self._identifier() if cluster.get() else None
        work = partial(_done, models, self.count, recogniser, sent, tracked)
        filer = Filer(index_of(self.library), self.strangers)
        pieces = map_recordings([file.utterance for file in both], work)
        for piece, done in reported(pieces, len(both), self.progress, "Indexing"):
            file = both[piece.index]
            wording = done.wording._replace(asked=self.asked) if done and done.wording else None
            if piece.error:
                yield Recording(str(file.path), error=piece.error)
            elif done and done.heard:
                verdicts = done.verdicts or verdicts_on(self._identifier(), done.heard.speakers)
                filed = filer.put(file, done.heard, verdicts, wording)
                yield self._outcome(file, *filed)
            elif wording:
                put_words(store, numbers[file], wording)
                yield self._outcome(file, numbers[file], "transcribed")

    def _identifier(self) -> Identifier | None:
        anybody = store_of(self.library).has_speakers()
        return identifier_of(self.library, self.strangers) if anybody else None

    def _outcome(self, file: File, number: int, status: str) -> Recording:
        found = catalogue.numbered(store_of(self.library), [number])
        if not found:
            return Recording(str(file.path), error="it was forgotten meanwhile")
        return replace(found[0], id=str(file.path), status=status)

    def _had_words(self, file: File) -> bool:
        before = files.last_seen(store_of(self.library), file)
        return bool(before and self._is_transcribed(before[0]))

    def _is_transcribed(self, number: int, asked: str | None = None) -> bool:
        """In any way, or as it is `asked` for."""
        query = (
            "SELECT 1 FROM recordings WHERE id = ? AND transcribed AND (?2 IS NULL OR asked = ?2)"
        )
        return bool(store_of(self.library).select(query, number, asked))


def _hashed(file: File) -> tuple[File, str]:
    try:
        return file.hashed(), ""
    except AudioError as error:
        return file, str(error)


def _done(
    models: Models,
    count: Count,
    recogniser: Recogniser | None,
    identifier: Identifier | None,
    tracked: Mapping[Utterance, Turns],
    utterances: Sequence[Utterance],
) -> Iterator[tuple[Piece, _Done | None]]:
    """All the work on some recordings. Each one's last piece has its result, or an error."""
    turns = {n: tracked[u] for n, u in enumerate(utterances) if u in tracked}
    results = dict.fromkeys(turns, _Done(None, None, None))
    new, share = (
        [n for n in range(len(utterances)) if n not in turns],
        _TRACKING_SHARE if recogniser else 1,
    )
    for piece, heard in sampled(models, count, [utterances[n] for n in new]):
        piece = replace(piece, index=new[piece.index], share=share * piece.share)
        if heard and not piece.error:
            verdicts = verdicts_on(identifier, heard.speakers) if identifier else None
            results[piece.index] = _Done(heard, verdicts, None)
            turns[piece.index] = dict(enumerate(heard.turns))
        if recogniser and not piece.error:
            yield replace(piece, last=False), None
        else:
            yield piece, results.get(piece.index)
    if recogniser:
        from kowairo.archive.wording import wordings

        for piece, wording in wordings(utterances, turns, recogniser):
            done = wording and results[piece.index]._replace(wording=wording)
            yield replace(piece, share=(1 - share) * piece.share), done
