"""Kaldi data directories."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from kowairo.corpus.labels import channel_number, stated_channels
from kowairo.corpus.text import at_line, locate, read_text
from kowairo.corpus.utterance import Command, Recording, Utterance
from kowairo.errors import SourceError


def read_kaldi(folder: Path, *, run_commands: bool = False) -> list[Utterance]:
    """The utterances of `segments`, or else of `wav.scp`, with their speakers and texts."""
    recordings: dict[str, Utterance] = {}
    sides = _sides(folder / "reco2file_and_channel")
    for key, (number, entry) in _entries(folder / "wav.scp").items():
        with at_line(folder / "wav.scp", number):
            file, channel = sides.get(key, (key, None))
            recordings[key] = Utterance(
                key,
                _recording(entry, folder, run_commands),
                channel=channel,
                recording_ids=(file, key),
                is_side=channel is not None,
            )

    speakers = {
        key: speaker
        for speaker, (_, keys) in _entries(folder / "spk2utt", required=False).items()
        for key in keys.split()
    }
    speakers |= _values(folder / "utt2spk")
    texts = _values(folder / "text")
    if not (folder / "segments").exists():
        return [
            replace(whole, speaker=speakers.get(key), text=texts.get(key))
            for key, whole in recordings.items()
        ]

    utterances = []
    for key, (number, entry) in _entries(folder / "segments").items():
        with at_line(folder / "segments", number):
            fields = entry.split()
            if len(fields) not in (3, 4):
                raise ValueError("expected an utterance, a recording, a start and an end")
            if fields[0] not in recordings:
                raise ValueError(f"the recording {fields[0]!r} is not in wav.scp")
            whole, start, end = recordings[fields[0]], float(fields[1]), float(fields[2])
            if len(fields) == 4:
                whole = replace(whole, channel=int(fields[3]) + 1)  # Kaldi counts from 0
            utterances.append(
                replace(
                    whole,
                    id=key,
                    speaker=speakers.get(key),
                    text=texts.get(key),
                    start=start,
                    end=None if end == -1 else end,
                )
            )
    return utterances


def _sides(path: Path) -> dict[str, tuple[str, int | None]]:
    """For each recording, the file that it is from and its channel there."""
    files = defaultdict[str, dict[str, str]](dict)
    for key, (number, entry) in _entries(path, required=False).items():
        with at_line(path, number):
            if len(fields := entry.split()) != 2 or channel_number(fields[1]) is None:
                raise ValueError("expected a recording, a file and a channel, such as A or B")
            files[fields[0]][key] = fields[1]
    sides: dict[str, tuple[str, int | None]] = {}
    for file, names in files.items():
        channels = stated_channels(names.values())
        sides |= {key: (file, channels[name]) for key, name in names.items()}
    return sides


def _recording(entry: str, folder: Path, run_commands: bool) -> Recording:
    if not entry:
        raise ValueError("expected a recording id and a path")
    if not entry.endswith("|"):
        # Kaldi means a path from the working directory; published corpora, from here or above.
        return locate(entry, [folder, folder.absolute().parent, Path()])
    if not run_commands:
        raise ValueError(
            "this entry is a shell command. If you trust the file, allow it with --run-commands."
        )
    return Command(entry[:-1].strip())


def _values(path: Path) -> dict[str, str]:
    return {key: value for key, (_, value) in _entries(path, required=False).items() if value}


def _entries(path: Path, *, required: bool = True) -> dict[str, tuple[int, str]]:
    """For each id, its line's number and the rest of the line."""
    entries: dict[str, tuple[int, str]] = {}
    if not required and not path.exists():
        return entries
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split(maxsplit=1):
            key, rest = fields[0], "".join(fields[1:]).strip()
            if key in entries and entries[key][1] != rest:
                raise SourceError(
                    f"{path}, line {number}: {key!r} is on line {entries[key][0]} too"
                )
            entries[key] = number, rest
    return entries
