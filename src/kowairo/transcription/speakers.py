"""The turns that words are matched with."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kowairo.corpus import Utterance
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count
from kowairo.diarization.turns import Turn
from kowairo.library.identifier import Identifier
from kowairo.library.naming import fresh_labels
from kowairo.library.tracking import tracks
from kowairo.runtime.progress import Progress


class Tracker(NamedTuple):
    identifier: Identifier | None
    models: Models
    number: Count

    def turns(
        self, utterances: Sequence[Utterance], progress: Progress
    ) -> Iterator[tuple[int, list[Turn]]]:
        """Each one's index and turns. No two voices share a label, whatever their recordings."""
        labels = fresh_labels(self.identifier)

        def unused(utterance: Utterance) -> Iterator[str]:
            return fresh_labels(None) if utterance.speaker else labels

        return tracks(utterances, self.identifier, self.models, self.number, unused, progress)
