"""Putting a recording into the index, whole, in one transaction."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from kowairo.diarization.sampling import Heard, Sampled
from kowairo.library.blobs import to_blob
from kowairo.library.identifier import Identifier
from kowairo.library.index import assigning, files, prints, samples
from kowairo.library.index.catalogue import Voice, searchable, voice_named
from kowairo.library.index.matching import Chooser, Verdict, verdict_on
from kowairo.library.index.revisions import Revision
from kowairo.library.index.samples import Index
from kowairo.library.store import Store
from kowairo.voices.linking import Linker
from kowairo.voices.speech import EnrolmentData


class Wording(NamedTuple):
    """A recording's words: for each turn its text, and the words in any form that JSON holds."""

    language: str | None
    turns: Mapping[int, tuple[str, Sequence[Any]]]
    asked: str | None = None  # the model and the language, if the user chose either


class _Owner(NamedTuple):
    voice: Voice
    confirmed: bool = False
    score: float | None = None


def verdicts_on(identifier: Identifier | None, speakers: Iterable[Sampled]) -> list[Verdict | None]:
    return [
        verdict_on(identifier, _data(speaker)) if identifier and speaker.samples else None
        for speaker in speakers
    ]


def put_words(store: Store, number: int, wording: Wording) -> None:
    """By the turns' ids, in the place of any others. A turn that has been erased gets none."""
    with store.writing() as sql:
        query = "UPDATE recordings SET transcribed = 1, language = ?, asked = ? WHERE id = ?"
        sql.execute(query, (wording.language, wording.asked, number))
        query = "DELETE FROM words WHERE turn IN (SELECT id FROM turns WHERE recording = ?)"
        sql.execute(query, (number,))
        for turn, (text, words) in wording.turns.items():
            row = text, json.dumps(words, ensure_ascii=False, separators=(",", ":")), turn
            if sql.execute(
                "INSERT INTO words SELECT id, ?, ? FROM turns WHERE id = ?", row
            ).rowcount:
                query = "INSERT INTO search (rowid, text) VALUES (?, ?)"
                sql.execute(query, (turn, searchable(text)))


@dataclass
class Filer:
    """It keeps the prints at hand for as long as nothing else changes the library."""

    index: Index
    strangers: float
    _version: object = None
    _linker: Linker = field(default_factory=lambda: Linker({}))
    _voices: dict[int, Voice] = field(default_factory=dict)

    def put(
        self,
        file: files.File,
        heard: Heard,
        verdicts: Sequence[Verdict | None],
        wording: Wording | None,
    ) -> tuple[int, str]:
        """Returns the recording's number and its status. `wording` is by the turns' places."""
        store = self.index.store
        with store.writing():
            if number := files.holding(store, file):  # another process was quicker
                return number, files.note(store, file, number)
            if self._version != store.version():
                self._linker, self._voices = prints.linker_of(self.index)
            old = self._revision(file, heard)
            owners = self._owners(heard, verdicts, old)
            number = self._recording(file, heard, old)
            ids = self._put_turns(number, heard, owners)
            for speaker in heard.speakers:
                self._put_samples(file, speaker, owners, ids)
            if wording:
                own = {ids[place]: words for place, words in wording.turns.items() if place in ids}
                put_words(store, number, wording._replace(turns=own))
            if old:
                samples.follow_turns(store, file, old)
                assigning.tidy(store)
            self._version = None if old else store.version()
        return number, "changed" if old else "new"

    def _revision(self, file: files.File, heard: Heard) -> Revision | None:
        """Of the recording that was at its path, unless that is still at another."""
        store = self.index.store
        if not (before := files.last_seen(store, file)):
            return None
        files.leave(store, file, before[0])
        if elsewhere := files.present(store, before[0]):
            files.move(store, elsewhere, before[0])
        return None if elsewhere else Revision.of(store, before[0], heard)

    def _owners(
        self, heard: Heard, verdicts: Sequence[Verdict | None], old: Revision | None
    ) -> dict[int, _Owner]:
        """Of each turn that is to be kept, by its place."""
        kept = [n for n in range(len(heard.turns)) if not (old and n in old.dropped)]
        carried = {
            place: _Owner(self._voices[turn.voice], turn.confirmed, turn.score)
            for place, turn in (old.carried.items() if old else ())
        }
        votes = defaultdict[int, Counter[_Owner]](Counter)
        for place, owner in carried.items():  # a confirmed turn may be its cluster's odd one
            weight = 1 if owner.confirmed else len(carried)
            votes[heard.turns[place].speaker][owner._replace(confirmed=False)] += weight

        links = self._linker.link(printed := [speaker.voiceprint for speaker in heard.speakers])
        chooser, clusters = Chooser.of(self.index, self._voices, self.strangers), {}
        for n in dict.fromkeys(heard.turns[place].speaker for place in kept):
            if n in votes:
                clusters[n] = votes[n].most_common(1)[0][0]
            else:
                voice, score = chooser.choose(links[n], verdicts[n])
                clusters[n] = _Owner(voice := voice or self._labelled(), False, score)
                if (own := printed[n]) and not voice.named:
                    self._linker.add(voice.id, own)
                    prints.put(self.index.store, voice.id, self._linker[voice.id])
        return {place: carried.get(place, clusters[heard.turns[place].speaker]) for place in kept}

    def _labelled(self) -> Voice:
        """A label is never used again, so one that was written down does not mislead."""
        store = self.index.store
        for last in count(store.last_label() + 1):
            if not voice_named(store, label := f"speaker-{last}"):
                break
        store.put_setting("labels", {"last": last})
        with store.writing() as sql:
            key = sql.execute("INSERT INTO voices VALUES (NULL, ?, 0)", (label,)).lastrowid
        assert key
        return self._voices.setdefault(key, Voice(key, label, False))

    def _recording(self, file: files.File, heard: Heard, old: Revision | None) -> int:
        """A changed one keeps its number, and the samples that somebody is enrolled from."""
        path, number = os.fsencode(file.path), old and old.number
        with self.index.store.writing() as sql:
            sql.execute("DELETE FROM clips WHERE recording = ? AND speaker IS NULL", (number,))
            for table in "turns", "clusters", "files", "envelopes", "erased":
                sql.execute(f"DELETE FROM {table} WHERE recording = ?", (number,))
            added = sql.execute(
                """INSERT INTO recordings (id, hash, path, channel, track, seconds)
                VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id)
                DO UPDATE SET hash = ?2, path = ?3, seconds = ?6, transcribed = 0""",
                (number, file.hash, path, file.channel, file.track, heard.seconds),
            )
            number = number or added.lastrowid or 0
            sql.execute("INSERT INTO files VALUES (?, ?, ?)", (path, number, file.stamp))
            sql.execute("INSERT INTO envelopes VALUES (?, ?)", (number, to_blob(heard.envelope)))
            gaps = [(number, *span) for span in old.erased] if old else []
            sql.executemany("INSERT INTO erased VALUES (?, ?, ?)", gaps)
        return number

    def _put_turns(self, number: int, heard: Heard, owners: Mapping[int, _Owner]) -> dict[int, int]:
        """Returns their ids, by their places."""
        seconds, clusters, ids = defaultdict[int, float](float), {}, {}
        for start, end, cluster in map(heard.turns.__getitem__, owners):
            seconds[cluster] += end - start
        with self.index.store.writing() as sql:
            for cluster, total in seconds.items():
                whole = sum(t.end - t.start for t in heard.turns if t.speaker == cluster)
                own = heard.speakers[cluster].voiceprint if 2 * total > whole else None  # or erased
                row = number, total, own and to_blob(own.packed.astype("f2"))
                clusters[cluster] = sql.execute(
                    "INSERT INTO clusters VALUES (NULL, ?, ?, ?)", row
                ).lastrowid
            for place, (voice, *said) in owners.items():
                start, end, cluster = heard.turns[place]
                turn = number, clusters[cluster], start, end, voice.id, *said
                added = sql.execute("INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", turn)
                ids[place] = added.lastrowid or 0
        return ids

    def _put_samples(
        self,
        file: files.File,
        speaker: Sampled,
        owners: Mapping[int, _Owner],
        ids: Mapping[int, int],
    ) -> None:
        """Only for labels, until they have enough: a guess never changes a named voice."""
        store, voices = (
            self.index.store,
            Counter(owners[s.turn].voice for s in speaker.samples if s.turn in owners),
        )
        for voice, _ in voices.most_common(1):
            if not voice.named and samples.held_seconds(store, voice.id) < samples.ENOUGH_SECONDS:
                embedding = speaker.embedding if store.setting("encoder") else None
                for sample in speaker.samples:
                    if sample.turn in owners and owners[sample.turn].voice == voice:
                        samples.keep(store, file, ids[sample.turn], sample, embedding)


def _data(speaker: Sampled) -> EnrolmentData:
    return EnrolmentData.of([sample.features for sample in speaker.samples], speaker.embedding)
