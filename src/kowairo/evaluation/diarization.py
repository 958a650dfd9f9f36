"""`evaluate_tracking`: the diarization error of `track` on recordings whose turns are known."""

from collections import defaultdict
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.rttm import Label, labels_for
from kowairo.errors import SourceError, UsageError
from kowairo.evaluation.diarization_error import Errors, diarization_errors
from kowairo.library.speaker_library import SpeakerLibrary
from kowairo.library.tracking import track
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.records.formats import Record
from kowairo.runtime.progress import Progress, silent

COLLAR = 0.25
COLUMNS = ["id", "der", "missed", "false", "confused", "speech", "speakers", "found"]


@dataclass(frozen=True)
class TrackingEvaluation:
    recordings: dict[str, Errors]
    failures: list[tuple[str, str]]  # what could not be heard, and why. Its speech is missed.

    @property
    def total(self) -> Errors:
        return sum(self.recordings.values(), Errors())

    def records(self) -> list[Record]:
        """One for each recording, and the total. Errors are shares of any speech."""
        return [
            {"id": name, "speech": e.speech, "speakers": e.speakers, "found": e.found}
            | {
                column: seconds / e.speech
                for column, seconds in zip(
                    COLUMNS[1:], (e.error, e.missed, e.false, e.confused), strict=False
                )
                if e.speech
            }
            for name, e in (*self.recordings.items(), ("total", self.total))
        ]


def evaluate_tracking(
    source: Source,
    rttm: str | PathLike[str] | None = None,
    library: SpeakerLibrary | None = None,
    *,
    collar: float = COLLAR,
    segmenter: Segmenter | str | PathLike[str] | None = None,
    encoder: Encoder | str | PathLike[str] | None = None,
    progress: Progress = silent,
) -> TrackingEvaluation:
    """Track each recording, and score its turns with overlap counted.

    Parameters
    ----------
    rttm
        The right turns: one file for all the recordings, or a folder with a file named for each.
        By default each has its file beside it.
    collar
        The seconds on each side of a right turn's start and end that are not scored.
    library, segmenter, encoder
        As for `track`. Speakers are paired as suits them best, whatever their names.
    """
    if not 0 <= collar <= 10:
        raise UsageError(f"The collar is from 0 to 10 seconds, not {collar:g}.")
    utterances = read_source(source)
    if any(u.is_live or not u.is_whole for u in utterances):
        raise UsageError("Turns are scored on whole recordings in files, not on parts or streams.")
    references = _references(utterances, None if rttm is None else Path(rttm))
    found, failures = defaultdict[str, list[tuple[float, float, str]]](list), []
    for turn in track(utterances, library, segmenter=segmenter, encoder=encoder, progress=progress):
        if turn.error:
            failures.append((turn.id, turn.error))
        else:
            found[turn.id].append((turn.start, turn.end, str(turn.speaker)))
    errors = {
        u.id: diarization_errors([label[:3] for label in labels], found[u.id], collar)
        for u, labels in zip(utterances, references, strict=True)
    }
    return TrackingEvaluation(errors, failures)


def _references(utterances: list[Utterance], rttm: Path | None) -> list[list[Label]]:
    if rttm and not rttm.is_dir():
        return labels_for(utterances, rttm)
    references = []
    for utterance in utterances:
        beside = Path(str(utterance.recording)).with_suffix(".rttm")
        if not (file := rttm / beside.name if rttm else beside).is_file():
            raise SourceError(f"{utterance.label}: its turns should be in {file}, which is missing")
        references += labels_for([utterance], file)
    return references
