"""Giving a library another encoder. It keeps no audio, so the recordings are read again."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from kowairo.corpus import Utterance, map_audio
from kowairo.errors import LibraryError
from kowairo.library.blobs import damaged
from kowairo.library.index import files, prints
from kowairo.library.staging import examined
from kowairo.library.store import Clip, Store
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.runtime.spool import Spool
from kowairo.voices.embeddings import is_calibrated
from kowairo.voices.gmm.protocols import Recipe

_UNHEARD = "NOT (? AND clips.id IN (SELECT clip FROM embeddings))"  # by the same encoder


def reencode(
    store: Store,
    recipe: Recipe,
    encoder: Encoder | None,
    others: Sequence[Utterance],
    progress: Progress,
) -> list[str]:
    """Clips are looked for where they were and among the `others`, and known by their hashes.

    Returns the speakers of whom the encoder has heard nothing.
    """
    same = (
        encoder
        and (store.setting("encoder") or {}) | {"path": str(encoder.path)} == encoder.settings
    )
    with store.reading():
        clips = store.clips(f"speaker NOT NULL AND recording IS NULL AND {_UNHEARD}", bool(same))
        wanted = {clip.hash: clip.id for clip in clips} if encoder else {}
        places = [_place(store, clip) for clip in clips]
    samples = _samples(store, bool(same)) if encoder else {}
    candidates = dict.fromkeys([*places, *_moved(places, others), *others] if wanted else ())
    with Spool[tuple[int, list[Array]]]() as found:
        keys = list(samples)
        for n, digest, pieces in _heard(
            recipe, encoder, [*samples.values(), *candidates], progress
        ):
            if n < len(keys):
                found.add((keys[n], pieces))
            elif digest in wanted:
                found.add((wanted.pop(digest), pieces))
        if wanted and not (same or len(found)):
            raise LibraryError(
                f"{store}: none of its recordings is where it was enrolled from, such as "
                f"{clips[0].label}, so the encoder has nothing to hear. Say where they are now, "
                "with the --rttm or --channel that they were enrolled by."
            )
        with store.erasing():
            store.put_encoder(encoder.settings if encoder else None, anew=True)
            for clip, pieces in found:
                for position, windows in enumerate(pieces):
                    store.put_embeddings(clip, position, windows)
            speakers = store.voices()
            heard = {
                s.id: store.enrolment_data(store.clips_of(s.name)).embeddings for s in speakers
            }
            store.replace_models(
                "embedding",
                {key: np.sum([*own.values()], axis=0) for key, own in heard.items() if own},
            )
            if store.has_index():
                prints.reheard(store, bool(encoder and is_calibrated(encoder)))
    return [speaker.name for speaker in speakers if encoder and not heard[speaker.id]]


def _samples(store: Store, same: bool) -> dict[int, Utterance]:
    """Those of the index are known by their recordings, which must be as they were."""
    present, places = cache(partial(files.present, store)), {}
    for clip in store.clips(f"turn NOT NULL AND {_UNHEARD}", same):
        query = "SELECT recording FROM clips WHERE id = ?"
        for file in filter(None, (present(number) for (number,) in store.select(query, clip.id))):
            places[clip.id] = replace(_place(store, clip), recording=file.path)
    return places


def _place(store: Store, clip: Clip) -> Utterance:
    """An older library has only the label, which is often a path."""
    with store.reading():
        try:
            place = json.loads(clip.place) if clip.place else {"recording": clip.label}
            path = Path(place.pop("recording"))
            return Utterance(str(path), path, **place)
        except LookupError, TypeError, ValueError, AttributeError:
            raise damaged("a clip") from None


def _moved(places: Sequence[Utterance], others: Sequence[Utterance]) -> Iterator[Utterance]:
    """Each excerpt or channel again, of the other file whose path ends most like its own."""
    endings = defaultdict[tuple[str, ...], dict[Path, None]](dict)
    for other in others:
        if isinstance(path := other.recording, Path) and other.is_whole:
            for ending in _endings(path):
                endings[ending][path] = None
    for place in places:
        if not place.is_whole or place.channel or place.track:
            paths = next(filter(None, map(endings.get, _endings(Path(place.id)))), ())
            yield from (replace(place, id=str(path), recording=path) for path in paths)


def _endings(path: Path) -> list[tuple[str, ...]]:
    """The longest first."""
    return [path.parts[i:] for i in range(len(path.parts))]


def _heard(
    recipe: Recipe, encoder: Encoder | None, utterances: Sequence[Utterance], progress: Progress
) -> Iterator[tuple[int, bytes, list[Array]]]:
    """Each utterance's index and hash, and its pieces' embeddings."""
    digests, pieces = defaultdict[int, bytes](bytes), defaultdict[int, list[Array]](list)
    for piece, result in map_audio(
        utterances, recipe.rate, partial(examined, recipe, encoder), progress
    ):
        if result:
            digests[piece.index] += result.digest
            pieces[piece.index] += [] if result.embeddings is None else [result.embeddings]
        if piece.last:
            yield (
                piece.index,
                hashlib.sha256(digests.pop(piece.index, b"")).digest(),
                pieces.pop(piece.index, []),
            )
