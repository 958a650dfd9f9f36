"""Corrections. Each leaves the library as if it had been enrolled rightly from the start."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence

from kowairo.errors import LibraryError
from kowairo.features.vad import FRAME_RATE
from kowairo.library.enrolment import in_order, outdated
from kowairo.library.results import EnrolledClip
from kowairo.library.store import Clip, Store
from kowairo.runtime.threads import serial_blas
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.training import LEAST_SECONDS, train


def listed(store: Store, name: str | None) -> list[EnrolledClip]:
    with store.reading():
        clips = store.clips() if name is None else store.clips_of(store.voice(name).name)
        frames = dict(store.select("SELECT clip, sum(frames) FROM pieces GROUP BY clip"))
    return [
        EnrolledClip(c.key, c.name, frames.get(c.id, 0) / FRAME_RATE, c.label, _path(c))
        for c in sorted(clips, key=lambda clip: (clip.name, clip.label))
    ]


def move(store: Store, recipe: Recipe, keys: Sequence[str], name: str) -> None:
    with store.writing():
        if store.select("SELECT 1 FROM voices WHERE name = ? AND NOT named", name):
            raise LibraryError(f"{store}: {name} is only a label. Give it a name first.")
        moved = [clip for clip in _found(store, keys) if clip.name != name]
        retrain(
            store,
            recipe,
            {name: store.clips_of(name) + moved} | _without(store, moved) if moved else {},
        )


def drop(store: Store, recipe: Recipe, keys: Sequence[str]) -> None:
    with store.erasing() as sql:
        left = _without(store, dropped := _found(store, keys))
        sql.executemany("DELETE FROM clips WHERE id = ?", [(clip.id,) for clip in dropped])
        retrain(store, recipe, left)


def merge(store: Store, recipe: Recipe, source: str, target: str) -> None:
    """Of two who are enrolled."""
    with store.writing():
        gone = store.voice(source)
        for model, phrases in store.select(
            "SELECT model, phrases FROM adaptations WHERE speaker = ?", gone.id
        ):
            if (statistics := store.adaptation(source, model)) is not None:
                store.add_adaptation(target, model, statistics, [phrases])
        retrain(
            store, recipe, {target: store.clips_of(target) + store.clips_of(source), source: []}
        )


def _found(store: Store, keys: Sequence[str]) -> list[Clip]:
    """By a clip's id, the path of its file, or else its source as listed.

    That comes last, since it may be a path from another folder.
    """
    known, found = defaultdict[tuple[str, str | None], list[Clip]](list), []
    for clip in store.clips():
        for way in ("id", clip.key), ("path", _path(clip)), ("source", clip.label):
            known[way].append(clip)
    for key in keys:
        path = os.path.abspath(key)  # noqa: PTH100  (which also removes any "..")
        fitting = known["id", key] or known["path", path] or known["source", key]
        if len(fitting) != 1:
            cause = f"{len(fitting)} clips are from {key}" if fitting else f"it has no clip {key}"
            raise LibraryError(f"{store}: {cause}. Give an id that `kowairo speakers clips` lists.")
        found += fitting
    return list(dict.fromkeys(found))


def _path(clip: Clip) -> str | None:
    return clip.place and os.path.normpath(json.loads(clip.place)["recording"])


def _without(store: Store, clips: Sequence[Clip]) -> dict[str, list[Clip]]:
    names, gone = dict.fromkeys(clip.name for clip in clips), set(clips)
    return {name: [clip for clip in store.clips_of(name) if clip not in gone] for name in names}


def retrain(store: Store, recipe: Recipe, clips: Mapping[str, list[Clip]]) -> None:
    """A speaker with no clips left goes. One with too few is refused, since they would be lost."""
    others = {name: store.clips_of(name) for name in outdated(store) if name not in clips}
    with store.writing() as sql, serial_blas():
        for name, own in {**clips, **others}.items():
            data = store.enrolment_data(own := in_order(own))
            if not own:
                sql.execute("DELETE FROM speakers WHERE name = ?", (name,))
                store.drop_refinement()
            elif voice := train(recipe, data):
                store.put_voice(name, own, voice)
            else:
                raise LibraryError(
                    f"{store}: {name} would have {data.frames // 10 / 10} s of speech, and "
                    f"{LEAST_SECONDS:g} s are needed. Give more of the clips at once."
                )
