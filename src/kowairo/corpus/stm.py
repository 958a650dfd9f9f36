"""STM, the usual file of who said what and when."""

import math
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from kowairo.corpus.labels import stated_channels
from kowairo.corpus.text import at_line, read_text
from kowairo.errors import SourceError

_TAGS = re.compile(r"^<[^<>]*>")  # such as <o,f0,male>
_UNSCORED = "ignore_time_segment_in_scoring"


class Stretch(NamedTuple):
    start: float
    end: float
    speaker: str | None
    text: str | None  # None where nothing is scored
    channel: int | None = None  # from 1


def read_stm(path: Path) -> dict[str, list[Stretch]]:
    """The stretches of each file id, from lines of: file channel speaker start end text."""
    lines = defaultdict[str, list[tuple[Stretch, str]]](list)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (fields := line.split(maxsplit=5)) and fields[0][0] not in ";#":
            with at_line(path, number):
                stretch = _stretch(fields)
            lines[unicodedata.normalize("NFC", fields[0])].append((stretch, fields[1]))
    if not lines:
        raise SourceError(f"{path}: there is no line of STM in it")
    stretches = {}
    for file, own in lines.items():
        channels = stated_channels({name for _, name in own})
        stretches[file] = [stretch._replace(channel=channels[name]) for stretch, name in own]
    return stretches


def _stretch(fields: list[str]) -> Stretch:
    try:
        start, end = (float(time.replace(",", ".")) for time in fields[3:5])
    except ValueError:
        start = end = math.nan
    if not 0 <= start <= end < 1e9:
        raise ValueError(
            "an STM line has a file, a channel, a speaker, the start and end in seconds, and then "
            "the words. Only the words may hold spaces"
        )
    text = _TAGS.sub("", "".join(fields[5:])).strip()
    return Stretch(start, end, fields[2], None if text.lower() == _UNSCORED else text)
