"""One speaker's utterances, of a source that may have several."""

from unicodedata import normalize

from kowairo.corpus.utterance import Utterance
from kowairo.errors import UsageError


def of_speaker(utterances: list[Utterance], speaker: str | None) -> list[Utterance]:
    names = list(dict.fromkeys(u.speaker for u in utterances if u.speaker is not None))
    listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    if speaker is None and len(names) > 1:
        raise UsageError(f"The source has {len(names)} speakers: {listed}. Choose one (--speaker).")
    if speaker is None or not names:
        return utterances
    chosen = [
        u for u in utterances if normalize("NFC", u.speaker or "") == normalize("NFC", speaker)
    ]
    if not chosen:
        raise UsageError(f"The source has no speaker {speaker}. It has {listed}.")
    return chosen
