"""How well a library names its speakers, and turns away others."""

from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

import numpy as np

from kowairo.corpus import Source, read_source
from kowairo.errors import UsageError
from kowairo.evaluation.trials import Known, Stranger, Trials
from kowairo.library.identifier import Identifier
from kowairo.library.names import labelled
from kowairo.library.speaker_library import SpeakerLibrary, identifier_of
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress, silent
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.scoring.decision import STRANGERS, Scores
from kowairo.voices.scoring.evidence import Evidence

_MOST_FALSE_CLAIMS = 100  # a clip


class Evaluation(Trials):
    """What `evaluate` found."""

    def write_report(self, path: str | PathLike[str]) -> None:
        """One self-contained page of HTML."""
        from kowairo.evaluation.identification_report import write  # loads Matplotlib

        write(self, Path(path))


def evaluate(
    enroll: Source | SpeakerLibrary,
    test: Source,
    *,
    recipe: str | Recipe | None = None,
    encoder: Encoder | str | PathLike[str] | None = None,
    strangers: float = STRANGERS,
    progress: Progress = silent,
) -> Evaluation:
    """Identify the labelled clips of `test`, in a library or among the speakers of a source."""
    utterances = labelled(read_source(test))
    with ExitStack() as stack:
        if isinstance(enroll, SpeakerLibrary):
            library, failures = enroll, []
        else:
            library = stack.enter_context(SpeakerLibrary(None, recipe, encoder=encoder))
            failures = library.enroll_all(enroll, progress=progress).failures
        identifier = identifier_of(library, strangers)
        places = {name: i for i, name in enumerate(identifier.names)}
        if not any(utterance.speaker in places for utterance in utterances):
            raise UsageError(
                f"None of the test's speakers, such as {utterances[0].speaker}, is enrolled."
            )
        result = Evaluation(len(places), identifier.rule.threshold, failures)
        for name in ("mixtures", "encoder") if identifier.encoder else ():
            result.parts[name] = Evaluation(len(places), identifier.rule.threshold, failures)
        for utterance, evidence in identifier.weigh(utterances, progress):
            speaker = str(utterance.speaker)
            if isinstance(evidence, str):
                failures.append((utterance.label, evidence))
                for each in result, *result.parts.values():
                    each.known.extend([Known(speaker)] * (speaker in places))
            else:
                _try(result, identifier, speaker, places.get(speaker), evidence)
    return result


def _try(
    result: Evaluation, identifier: Identifier, speaker: str, own: int | None, evidence: Evidence
) -> None:
    rule, systems = identifier.rule, {"fusion": result} | result.parts

    def scored(evidence: Evidence) -> Iterator[tuple[Trials, Scores, Array]]:
        """Where each goes, the scores that name as `identify` does, and those that verify."""
        for system, trials in systems.items():
            scores = rule.scores(evidence, system)
            spared = system == "fusion" and result.parts and rule.is_sure(evidence)
            yield trials, rule.scores(evidence, "mixtures") if spared else scores, scores.claims

    if own is not None:
        for trials, scores, claims in scored(evidence):
            answer, score = identifier.names[scores.best], scores.names[scores.best]
            trials.known.append(Known(speaker, answer, score, claims[own], evidence.seconds[0]))
        evidence = evidence.among(np.arange(result.n_speakers) != own)
    if n := len(evidence.llrs):
        stride = -(-n // _MOST_FALSE_CLAIMS)
        for trials, scores, claims in scored(evidence):
            some = claims[len(trials.strangers) % stride :: stride].copy()
            trials.strangers.append(Stranger(speaker, scores.names[scores.best], some))
