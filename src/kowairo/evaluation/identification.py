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
from kowairo.runtime.progress import Progress, silent
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.scoring.decision import STRANGERS, Calibrated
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
        for name in ("mixtures", "encoder") if identifier.scorer.encoder else ():
            result.parts[name] = Evaluation(len(places), identifier.rule.threshold, failures)
        for utterance, evidence in identifier.scorer.weigh(utterances, progress):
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
    def rulings(evidence: Evidence) -> Iterator[tuple[Trials, Calibrated, Calibrated]]:
        """Where each goes, and the rulings that name and that verify."""
        yield result, identifier.rule.naming(evidence), identifier.rule.calibrated(evidence)
        for name, ruling in identifier.rule.parts(evidence).items() if result.parts else ():
            yield result.parts[name], ruling, ruling

    if own is not None:
        for each, naming, verifying in rulings(evidence):
            best = naming.evidence.best
            answer, claim = identifier.names[best], verifying.claims[own]
            each.known.append(Known(speaker, answer, naming.scores[best], claim, evidence.seconds))
        evidence = evidence.among(np.arange(result.n_speakers) != own)
    if n := len(evidence.llrs):
        stride = -(-n // _MOST_FALSE_CLAIMS)
        for each, naming, verifying in rulings(evidence):
            claims = verifying.claims[len(each.strangers) % stride :: stride].copy()
            each.strangers.append(Stranger(speaker, naming.scores[naming.evidence.best], claims))
