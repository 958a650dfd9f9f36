"""The first half of enrolling: hear each clip, and stage its features in the library."""

import hashlib
import json
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kowairo.corpus import Piece, Utterance, map_audio
from kowairo.library.results import Enrolment
from kowairo.library.runs import Run, Staged
from kowairo.library.store import Clip
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.voices.embeddings import embed, windows_of
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.speech import NO_SPEECH, Features

_SECONDS_BETWEEN_WRITES = 1.0
_CLIPPED_SHARE = 0.005


class Examined(NamedTuple):
    """A piece of audio."""

    features: Features | None
    embeddings: Array | None
    digest: bytes  # of the samples. A clip's hash is that of its pieces' digests.
    clipped: float  # the share of the samples


class Staging(NamedTuple):
    """For each name."""

    new: dict[str, dict[Clip, Utterance]]
    repeats: dict[str, list[Clip]]  # the known clips that were given again


@dataclass
class _Draft:
    """A clip whose pieces are still coming."""

    clip: Clip
    digest: Any = field(default_factory=hashlib.sha256)
    pieces: int = 0
    clipped: float = 0.0


def stage_clips(
    run: Run,
    recipe: Recipe,
    encoder: Encoder | None,
    utterances: Sequence[Utterance],
    report: Enrolment,
    progress: Progress,
) -> Staging:
    """Clips that an interrupted run has staged are not heard again."""
    clips: dict[int, Clip] = {}
    unheard: dict[int, Clip] = {}
    with run.store.reading():
        for i, utterance in enumerate(utterances):
            name, origin = str(utterance.speaker), origin_of(utterance)
            if known := run.known(origin, name):
                clips[i] = known
            else:
                unheard[i] = Clip(
                    next(run.clip_ids),
                    name,
                    run.id,
                    utterance.label,
                    _place(utterance),
                    origin,
                    None,
                )

    indices = list(unheard)
    drafts = {n: _Draft(clip) for n, clip in enumerate(unheard.values())}
    examine, fresh = partial(examined, recipe, encoder), [utterances[i] for i in indices]
    for n, clip in _hear(run, map_audio(fresh, recipe.rate, examine, progress), drafts, report):
        clips[indices[n]] = clip

    names = dict.fromkeys(str(utterance.speaker) for utterance in utterances)
    staging = Staging({name: {} for name in names}, {name: [] for name in names})
    first, again = dict[bytes, Clip](), Counter[str]()
    with run.store.reading():
        for i, clip in sorted(clips.items()):
            assert clip.hash is not None
            if twin := first.get(clip.hash) or run.store.clip_with(clip.hash):
                staging.repeats[str(utterances[i].speaker)].append(twin)
                if (twin.label, twin.name) == (utterances[i].label, utterances[i].speaker):
                    again[twin.name] += 1
                else:
                    report.notes.append(_duplicate(utterances[i], twin))
            else:
                first[clip.hash] = clip
                staging.new[clip.name][clip] = utterances[i]
    if again:
        listed = ", ".join(list(again)[:5]) + ", ..." * (len(again) > 5)
        report.notes.append(
            f"Clips that were enrolled already count once: {again.total()}, of {listed}."
        )
    return staging


def _hear(
    run: Run,
    pieces: Iterable[tuple[Piece, Examined | None]],
    drafts: dict[int, _Draft],
    report: Enrolment,
) -> list[tuple[int, Clip]]:
    heard, waiting, written = [], list[Staged](), time.monotonic()
    for piece, result in pieces:
        features, embeddings, digest, clipped = result or (None, None, b"", 0.0)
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
            waiting.append(Staged(draft.clip, draft.pieces, features, embeddings))
            draft.pieces += 1
        if time.monotonic() - written > _SECONDS_BETWEEN_WRITES:
            run.stage(waiting)
            waiting, written = [], time.monotonic()
    run.stage(waiting)
    return heard


def origin_of(utterance: Utterance) -> bytes | None:
    """What stays the same for as long as the utterance's audio does, if it comes from a file."""
    if not isinstance(utterance.recording, Path):
        return None
    try:
        file = utterance.recording.stat()
    except OSError, ValueError:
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


def examined(recipe: Recipe, encoder: Encoder | None, samples: Array) -> Examined:
    digest, features = hashlib.sha256(samples.data).digest(), recipe.analyse(samples)
    if features is None:
        return Examined(None, None, digest, 0)
    sizes = np.abs(samples)
    clipped = np.count_nonzero(sizes > 0.98 * min(sizes.max(), 1)) / len(sizes)
    embeddings = embed(encoder, [windows_of(samples, features)])[0] if encoder else None
    return Examined(features, embeddings, digest, clipped)


def _duplicate(utterance: Utterance, twin: Clip) -> str:
    same = f"the same audio as {twin.label}, of {twin.name}. It counts once"
    if twin.name == utterance.speaker:
        return f"{utterance.label} is {same}."
    command = f"kowairo speakers move LIBRARY {twin.key} {shlex.quote(str(utterance.speaker))}"
    given = f"{utterance.label}, given for {utterance.speaker}"
    return f"{given}, is {same}, for {twin.name}. To move it: {command}"
