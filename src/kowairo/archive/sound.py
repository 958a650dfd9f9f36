"""Turns as audio files. The library has no audio, so their recordings are read again."""

import re
import wave
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from kowairo.corpus import Utterance, stream
from kowairo.corpus.decoding import first_chunk
from kowairo.errors import AudioError, naming
from kowairo.library.index import files
from kowairo.library.results import IndexedTurn
from kowairo.library.store import Store
from kowairo.runtime.outputs import Kind, check_output, replacing

_MOST_BYTES = 80  # of each of a name's parts
_WAV = Kind.beginning(
    "a turn's sound", rb"RIFF.{4}WAVEfmt \x10\0\0\0\x01\0\x01\0.{8}\x02\0\x10\0data"
)


def save_turns(store: Store, turns: Iterable[IndexedTurn], folder: Path) -> Iterator[IndexedTurn]:
    """Each with its `audio` file. A recording that cannot be read adds one with an `error`."""
    used = Counter[str]()
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for number, group in groupby(turns, lambda turn: turn.recording):
        own, paths = list(group), list[Path]()
        for turn in own:
            stem = f"{_safe(Path(turn.id).stem)}_{turn.start:08.2f}_{_safe(str(turn.speaker))}"
            used[key := stem.casefold()] += 1
            paths.append(folder / f"{stem}{f'_{used[key]}' * (used[key] > 1)}.wav")
        try:
            whole = files.needed(store, number).utterance
            for path in paths:
                check_output(path, _WAV, [whole.recording])
            write_wavs([replace(whole, start=t.start, end=t.end) for t in own], paths)
        except AudioError as error:
            yield from own
            yield IndexedTurn(own[0].id, error=str(error).removeprefix(f"{own[0].id}: "))
        else:
            yield from (replace(t, audio=str(path)) for t, path in zip(own, paths, strict=True))


def write_wavs(parts: Sequence[Utterance], paths: Sequence[Path], rate: int | None = None) -> None:
    """Of one recording, which is decoded once: mono, 16-bit, and by default at its own rate."""
    first = None if rate else first_chunk(parts[0].recording, parts[0].track)
    rate, opened = (
        rate or (first.rate if first else 16000),
        dict[int, tuple[ExitStack, wave.Wave_write]](),
    )
    with ExitStack() as unfinished:
        for piece in stream(parts, rate):
            if piece.error:
                raise AudioError(piece.error)
            if piece.index not in opened:
                stack = unfinished.enter_context(ExitStack())
                draft = stack.enter_context(replacing(paths[piece.index], _WAV))
                opened[piece.index] = (
                    stack,
                    (file := stack.enter_context(wave.open(str(draft), "wb"))),
                )
                file.setparams((1, 2, rate, 0, "NONE", ""))
            samples = np.rint(32767 * piece.samples.clip(-1, 1)).astype("<i2")
            opened[piece.index][1].writeframes(samples.tobytes())
            if piece.last:
                opened.pop(piece.index)[0].close()


def _safe(text: str) -> str:
    """As part of a file's name, on any system."""
    plain = re.sub(r"[^\w-]+", "-", text).strip("-")
    return plain.encode()[:_MOST_BYTES].decode(errors="ignore") or "x"
