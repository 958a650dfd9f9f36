"""What lists call channels and nameless speakers."""

import re
from collections.abc import Iterable

from kowairo.corpus.utterance import Utterance
from kowairo.errors import SourceError
from kowairo.runtime.text import printable

_NUMBERED = re.compile(r"(?i)(?:speaker|spkr?|cluster)(?:[-_ ]?\d+|[-_ ][a-z])")
_SIDES = {"a": 1, "b": 2, "l": 1, "r": 2, "left": 1, "right": 2}


def is_numbered(label: str) -> bool:
    """Whether it is what diarization tools call a voice: speaker-1, SPEAKER_00, spk0, Speaker A."""
    return bool(_NUMBERED.fullmatch(label))


def check_numbered(utterances: Iterable[Utterance]) -> None:
    """Refuse to take the first speakers of two recordings, or of two channels, for one person."""
    firsts: dict[str | None, Utterance] = {}
    for utterance in utterances:
        if utterance.is_numbered:
            first = firsts.setdefault(utterance.speaker, utterance)
            if _home(first) != _home(utterance):
                raise SourceError(
                    f"{first.speaker} of {_place(first)} need not be {first.speaker} of "
                    f"{_place(utterance)}. Give the speakers names."
                )


def channel_number(name: str) -> int | None:
    """Of a number, A or B, or left or right. Otherwise None."""
    return int(name) if name.isdecimal() else _SIDES.get(name.lower())


def stated_channels(names: Iterable[str]) -> dict[str, int | None]:
    """The channels that one recording's lines name, from 1, and None where they name none.

    RTTM and Kaldi must fill the field, so a first channel alone says nothing. Beside a 0, the
    numbers count from 0.
    """
    numbers = {name: channel_number(name) for name in names}
    stated = {number for number in numbers.values() if number is not None}
    if stated in ({0}, {1}):
        return dict.fromkeys(numbers)
    return {name: None if n is None else n + (0 in stated) for name, n in numbers.items()}


def _home(utterance: Utterance) -> object:
    return utterance.recording, utterance.track, utterance.channel


def _place(utterance: Utterance) -> str:
    parts = ("track", utterance.track), ("channel", utterance.channel)
    return printable(str(utterance.recording)) + "".join(f", {kind} {n}" for kind, n in parts if n)
