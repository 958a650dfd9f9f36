"""One reader for everything that a command or a call takes as its recordings."""

import os
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from kowairo.corpus.folder import read_folder
from kowairo.corpus.kaldi import read_kaldi
from kowairo.corpus.lists import is_list, read_list
from kowairo.corpus.table import read_table
from kowairo.corpus.utterance import Encoded, Live, Samples, Utterance, as_channels
from kowairo.errors import SourceError, UsageError
from kowairo.runtime.arrays import Array

type Source = (
    str
    | PathLike[str]
    | bytes
    | IO[bytes]
    | Array
    | tuple[Array, int]
    | Utterance
    | Iterable["Source"]
)

_TABLES = (".csv", ".tsv")


def read_source(
    source: Source,
    *,
    sample_rate: int | None = None,
    channel: int | None = None,
    track: int | None = None,
    run_commands: bool = False,
    features: bool = False,
) -> list[Utterance]:
    """List the utterances of a source, without decoding any audio.

    Parameters
    ----------
    source
        The path of an audio file, a folder, a Kaldi data directory, a CSV or TSV table, or a
        Sphinx or HTK list; "-" for standard input; an audio file's bytes, or the open file; an
        array of samples; a pair of samples and their rate; or a list of any of these.
    sample_rate
        In Hz, for arrays that come without one. With it, bytes or standard input that are no WAV,
        Ogg or FLAC are taken for raw samples: one channel, of 16 bits, little-endian.
    channel
        The channel to use, from 1. By default they are mixed. What a list puts on another
        channel is left out.
    track
        The audio track to use, from 1. By default all are mixed, but for dubs and commentaries.
    run_commands
        Whether the shell commands in a Kaldi `wav.scp` may be run.
    features
        Whether files of features (.mfc, .htk and the like) in a folder count as recordings.
    """

    def read(item: object) -> list[Utterance]:
        if isinstance(item, Utterance):
            return [item]
        if isinstance(item, str | PathLike):
            return (
                [Utterance("-", Live(sample_rate))]
                if str(item) == "-"
                else _read_path(Path(item), run_commands, features)
            )
        if isinstance(item, np.ndarray):
            return [_in_memory(item, sample_rate)]
        if isinstance(item, bytes | bytearray | memoryview) or hasattr(item, "read"):
            return [_encoded(item, sample_rate)]
        if not isinstance(item, Iterable):
            raise UsageError(
                f"Expected a path, bytes, a file or samples, not {type(item).__name__}."
            )
        match list(item):
            case [np.ndarray() as samples, int() | float() | np.number() as rate]:
                return [_in_memory(samples, int(rate))]
            case parts:
                return [utterance for part in parts for utterance in read(part)]

    utterances = read(source)
    if len(utterances) > 1 and any(utterance.is_live for utterance in utterances):
        raise UsageError("Standard input, -, must be the only source.")
    return _only(_only(utterances, "track", track), "channel", channel)


def _only(utterances: list[Utterance], kind: str, number: int | None) -> list[Utterance]:
    if number is None:
        return utterances
    if number < 1:
        raise UsageError(f"{kind.title()}s count from 1, so there is no {kind} {number}.")
    choice: dict[str, Any] = {kind: number}
    kept = [replace(u, **choice) for u in utterances if getattr(u, kind) in (None, number)]
    if utterances and not kept:
        raise UsageError(f"The list has nothing on {kind} {number}.")
    return kept


def is_collection(path: Path) -> bool:
    """Whether a path is a folder or a list of recordings, and not one file of something else."""
    return os.path.isdir(path) or is_list(path) or path.suffix.lower() in _TABLES  # noqa: PTH112


def _read_path(path: Path, run_commands: bool, features: bool) -> list[Utterance]:
    if path.name == "wav.scp":
        utterances = read_kaldi(path.parent, run_commands=run_commands)
    elif os.path.isfile(path / "wav.scp"):  # noqa: PTH113  (a name too long is no error here)
        utterances = read_kaldi(path, run_commands=run_commands)
    elif os.path.isdir(path):  # noqa: PTH112
        utterances = read_folder(path, features=features)
    elif path.suffix.lower() in _TABLES:
        utterances = read_table(path)
    elif is_list(path):
        utterances = read_list(path)
    else:
        utterances = [Utterance(str(path), path)]
    if not utterances:
        raise SourceError(f"{path}: there are no recordings in it")
    return utterances


def _encoded(item: Any, rate: int | None) -> Utterance:
    if isinstance(data := item.read() if hasattr(item, "read") else item, str):
        raise UsageError("The file is open as text. Open it with the mode 'rb'.")
    name = name if isinstance(name := getattr(item, "name", None), str) else "<bytes>"
    return Utterance(name, Encoded(bytes(data), name, rate))


def _in_memory(values: Array, rate: int | None) -> Utterance:
    """Mono samples, or several channels along the shorter axis."""
    if rate is None:
        raise UsageError("An array of samples needs its rate: pass sample_rate, in Hz.")
    by_frame = values.ndim == 2 and len(values) > values.shape[1]
    samples = Samples(as_channels(values.T if by_frame else values), rate)
    return Utterance(str(samples), samples)
