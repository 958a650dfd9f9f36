"""Speakers' names. They are text, and never part of a path, a query or a page's markup."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from kowairo.corpus import Utterance
from kowairo.corpus.labels import check_numbered
from kowairo.errors import UsageError

MAX_LENGTH = 200


def clean_name(name: str) -> str:
    """The one spelling of a name: composed accents, and single spaces between its words."""
    if not isinstance(name, str):
        raise UsageError(f"A speaker's name must be text, not {type(name).__name__}.")
    cleaned = " ".join(unicodedata.normalize("NFC", name).split())
    if not 0 < len(cleaned) <= MAX_LENGTH:
        raise UsageError(
            f"A speaker's name needs 1 to {MAX_LENGTH} characters, not {len(cleaned)}."
        )
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in cleaned):
        raise UsageError(f"The name {name!r} has a control character, or is not UTF-8.")
    return cleaned


def labelled(utterances: Sequence[Utterance], speaker: str | None = None) -> list[Utterance]:
    """The utterances under their speakers' clean names, or all under that of `speaker`."""
    if not utterances:
        raise UsageError("There are no recordings to use.")
    if speaker is not None:
        return [replace(u, speaker=clean_name(speaker), is_numbered=False) for u in utterances]
    if nameless := [utterance for utterance in utterances if utterance.speaker is None]:
        others = f" or in {len(nameless) - 1} more" if len(nameless) > 1 else ""
        raise UsageError(
            f"Nothing says who speaks in {nameless[0].label}{others}. Give each speaker a "
            "subfolder, use a table with a speaker column, or name the speaker (--speaker)."
        )
    check_numbered(utterances)
    return [replace(u, speaker=clean_name(str(u.speaker))) for u in utterances]
