"""The first half of enrolling: hear each clip, and stage its features in the library."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kowairo.corpus import Utterance, map_audio
from kowairo.errors import SourceError
from kowairo.library.results import Enrolment
from kowairo.library.runs import Run, Staged
from kowairo.library.store import Clip
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.voices.embeddings import decoys_of, embed, windows_of
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.speech import NO_SPEECH, Embedded, Features

_SECONDS_BETWEEN_WRITES = 1.0
_MOST_WAITING = 32  # pieces to encode
_CLIPPED_SHARE = 0.005


@dataclass
class _Draft:
    """A clip whose pieces are still coming."""

    clip: Clip
    digest: Any = field(default_factory=hashlib.sha256)
    pieces: int = 0
    clipped: float = 0.0


class _Writer:
    """Encodes and writes pieces in batches."""

    def __init__(self, run: Run, encoder: Encoder | None) -> None:
        self._run, self.encoder, self._written = run, encoder, time.monotonic()
        self._waiting, self._decoyed = list[tuple[Staged, list[Array]]](), set[str]()

    def add(self, piece: Staged, windows: list[Array]) -> None:
        self._waiting.append((piece, windows))
        full = self.encoder is not None and len(self._waiting) >= _MOST_WAITING
        if full or time.monotonic() - self._written > _SECONDS_BETWEEN_WRITES:
            self.flush()

    def flush(self) -> None:
        pieces = [piece for piece, _ in self._waiting]
        spoken = {i: windows for i, (_, windows) in enumerate(self._waiting) if windows}
        if self.encoder:
            for i, own in zip(spoken, embed(self.encoder, list(spoken.values())), strict=True):
                first = pieces[i].clip.name not in self._decoyed
                self._decoyed.add(pieces[i].clip.name)
                decoys = decoys_of(self.encoder, spoken[i][0]) if first else own[:0]
                pieces[i] = pieces[i]._replace(embedded=Embedded(own, decoys))
        self._run.stage(pieces)
        self._waiting, self._written = [], time.monotonic()


def stage_clips(
    run: Run,
    recipe: Recipe,
    encoder: Encoder | None,
    utterances: Sequence[Utterance],
    report: Enrolment,
    progress: Progress,
) -> dict[str, list[Clip]]:
    """Each speaker's new clips. Those that an interrupted run has staged are not heard again."""
    clips: dict[int, Clip] = {}
    unheard: dict[int, Clip] = {}
    with run.store.reading():
        for i, utterance in enumerate(utterances):
            name, origin = str(utterance.speaker), _origin(utterance)
            if known := run.known(origin, name):
                clips[i] = known
            else:
                unheard[i] = Clip(
                    run.id + i, name, run.id, utterance.label, _place(utterance), origin, None
                )

    indices = list(unheard)
    drafts = {n: _Draft(clip) for n, clip in enumerate(unheard.values())}
    writer, fresh = _Writer(run, encoder), [utterances[i] for i in indices]
    for n, clip in _hear(writer, recipe, fresh, drafts, report, progress):
        clips[indices[n]] = clip

    new: dict[str, list[Clip]] = {str(utterance.speaker): [] for utterance in utterances}
    first: dict[bytes, Clip] = {}
    again: Counter[str] = Counter()
    repeated = set[str]()
    with run.store.reading():
        for i, clip in sorted(clips.items()):
            assert clip.hash is not None
            if twin := first.get(clip.hash) or run.store.clip_with(clip.hash):
                repeated |= {twin.name} if twin.run is None else set()
                if (twin.label, twin.name) == (utterances[i].label, utterances[i].speaker):
                    again[twin.name] += 1
                else:
                    report.notes.append(_duplicate(utterances[i], twin))
            else:
                first[clip.hash] = clip
                new[clip.name].append(clip)
    for name in {str(u.speaker) for u in utterances if u.is_numbered} - repeated:
        if new[name] and (old := run.store.clips_of(name)):
            with run.finishing():
                pass
            raise SourceError(
                f"{run.store}: its {name}, from {old[0].label}, need not be the {name} of "
                f"{new[name][0].label}. Give the speakers names, or rename the library's."
            )
    if again:
        names = ", ".join(list(again)[:5]) + ", ..." * (len(again) > 5)
        report.notes.append(
            f"Clips that were enrolled already count once: {again.total()}, of {names}."
        )
    return new


def _hear(
    writer: _Writer,
    recipe: Recipe,
    utterances: Sequence[Utterance],
    drafts: dict[int, _Draft],
    report: Enrolment,
    progress: Progress,
) -> list[tuple[int, Clip]]:
    heard, examine = [], partial(_examine, recipe, writer.encoder is not None)
    for piece, result in map_audio(utterances, recipe.rate, examine, progress):
        features, windows, digest, clipped = result or (None, [], b"", 0.0)
        draft = drafts[piece.index]
        draft.digest.update(digest)
        draft.clipped = max(draft.clipped, clipped)
        if piece.error or (piece.last and not features and not draft.pieces):
            report.failures.append((draft.clip.label, piece.error or NO_SPEECH))
            continue
        if piece.last:
            draft.clip = draft.clip._replace(hash=draft.digest.digest())
            heard.append((piece.index, draft.clip))
            if draft.clipped > _CLIPPED_SHARE:
                report.notes.append(
                    f"{draft.clip.label}: {draft.clipped:.1%} of the samples are clipped. "
                    "Record at a lower level if you can."
                )
        if features or piece.last:
            writer.add(Staged(draft.clip, draft.pieces, features), windows)
            draft.pieces += 1
    writer.flush()
    return heard


def _origin(utterance: Utterance) -> bytes | None:
    """What stays the same for as long as the utterance's audio does, if it comes from a file."""
    if not isinstance(utterance.recording, Path):
        return None
    try:
        file = utterance.recording.stat()
    except (OSError, ValueError):
        return None  # decoding will name the cause
    marks = utterance.recording.absolute(), file.st_size, file.st_mtime_ns, file.st_ctime_ns
    span = utterance.start, utterance.end, utterance.channel, *filter(None, [utterance.track])
    return hashlib.sha256(repr((*marks, *span)).encode()).digest()


def _place(utterance: Utterance) -> str | None:
    if not isinstance(utterance.recording, Path):
        return None
    span = {
        name: getattr(utterance, name) for name in ("start", "end", "channel", "track", "is_side")
    }
    return json.dumps({"recording": str(utterance.recording.absolute())} | span)


def _examine(
    recipe: Recipe, encoded: bool, samples: Array
) -> tuple[Features | None, list[Array], bytes, float]:
    """The features, any windows to encode, a digest of the samples, and their clipped share."""
    features, sizes = recipe.analyse(samples), np.abs(samples)
    clipped = np.count_nonzero(sizes > 0.98 * min(sizes.max(), 1)) / len(sizes) if features else 0
    windows = windows_of(samples, features) if features and encoded else []
    return features, windows, hashlib.sha256(samples.data).digest(), clipped


def _duplicate(utterance: Utterance, twin: Clip) -> str:
    if twin.name != utterance.speaker:
        return (
            f"{utterance.label}, given for {utterance.speaker}, is the same audio as {twin.label}, "
            f"of {twin.name}. It counts once, for {twin.name}."
        )
    return f"{utterance.label} is the same audio as {twin.label}, of {twin.name}. It counts once."
