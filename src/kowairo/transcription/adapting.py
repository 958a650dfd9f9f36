"""From recordings to a model that the recogniser loads, in one call."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from unicodedata import normalize

import numpy as np

from kowairo.adaptation.choice import Method
from kowairo.adaptation.formats import open_model
from kowairo.adaptation.lexicon import Lexicon
from kowairo.adaptation.speech import Script, Speech
from kowairo.adaptation.stored import StoredModel
from kowairo.adaptation.target import Target
from kowairo.adaptation.training import train
from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.transcripts import beside, with_transcripts
from kowairo.errors import SourceError, UsageError
from kowairo.recognisers.protocol import File
from kowairo.recognisers.sphinx import Sphinx
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.threads import serial_blas
from kowairo.transcription.recognition import segments

_TRUSTED = 0.6  # the confidence from which a recognised word is learned from
_LEAST_TRUSTED_SHARE = 0.55  # less its standard error. Where most words are wrong, it is under 0.5


@dataclass
class Adaptation:
    """What `adapt` used, left out and chose."""

    utterances: int = 0
    seconds: float = 0.0
    left_out: list[tuple[str, str]] = field(default_factory=list)  # an utterance, and the cause
    unknown_words: Counter[str] = field(default_factory=Counter)
    classes: int = 0
    priors: dict[str, float] = field(default_factory=dict)  # of the stages used, in frames
    gain: float | None = None  # log-likelihood a held-out frame
    trusted: float | None = None  # without transcripts, the share of words that passed the gate


def adapt(
    source: Source,
    out: str | PathLike[str],
    model: File = None,
    *,
    method: Method | None = None,
    dictionary: File = None,
    transcripts: File = None,
    hmm_list: File = None,
    speaker: str | None = None,
    limit: int | None = None,
    unsupervised: bool = False,
    grammar: File = None,
    lm: File = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Adaptation:
    """Adapt an acoustic model to one speaker, and write it to `out` in the format that it came in.

    Parameters
    ----------
    model
        A Sphinx or HTK model. The default is PocketSphinx's English one.
    dictionary
        Pronunciations to add to the English ones, or the dictionary of a model of your own.
    transcripts
        A master label file, a Sphinx transcription or a Kaldi text file, if the source has none.
    hmm_list
        An HTK model's list of logical names.
    speaker, limit
        Use only this speaker's utterances, and only the first so many.
    unsupervised
        Learn from what the recogniser hears with confidence, under `grammar` or `lm` if given.
    overwrite
        Whether `out` may be an older model, whose files are then replaced. Other files stay.
    """
    stored = open_model(as_path(model), as_path(hmm_list), as_path(dictionary))
    target = Target(Path(out), stored, [dictionary, transcripts, hmm_list, grammar, lm])
    target.check(overwrite)
    lexicon, method, report = stored.lexicon(as_path(dictionary)), method or Method(), Adaptation()
    utterances = of_speaker(read_source(source, features=True), speaker)[: _checked(limit)]
    if unsupervised:
        recogniser = Sphinx.of(model, grammar, lm, dictionary)
        scripts = _recognised(utterances, recogniser, lexicon, report, progress)
        method = replace(method, stages=method.stages or ["mllr"])
    elif grammar or lm:
        raise UsageError("A grammar or a language model is only for unsupervised adaptation.")
    else:
        scripts = spelled(transcribed(utterances, as_path(transcripts)), lexicon, report)

    adapted = stored.model
    with Speech(stored.model) as speech:
        collect(speech, stored, scripts, report, progress)
        if speech.parts:
            training = train(speech, method, progress)
            adapted, report.gain = training.model, training.gain
            report.classes, report.priors = training.settings.classes, training.settings.priors
        elif report.trusted is None:
            raise nothing_usable(report)
    target.write(adapted)
    return report


def as_path(file: File) -> Path | None:
    return None if file is None else Path(file)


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


def transcribed(utterances: list[Utterance], transcripts: Path | None) -> list[Utterance]:
    return (
        with_transcripts(utterances, transcripts) if transcripts else list(map(beside, utterances))
    )


def spelled(
    utterances: Sequence[Utterance], lexicon: Lexicon, report: Adaptation
) -> list[tuple[Utterance, Script]]:
    """A word that the dictionary lacks stands for any sound, so the speech around it is used."""
    scripts = []
    for utterance in utterances:
        words = lexicon.spell(utterance.text or "")
        report.unknown_words.update(text for text, word in words if not word)
        if any(word for _, word in words):
            scripts.append((utterance, Script(utterance.label, [word for _, word in words])))
        else:
            cause = "none of its words is in the dictionary" if words else "it has no transcript"
            report.left_out.append((utterance.label, cause))
    return scripts


def collect(
    speech: Speech,
    stored: StoredModel,
    scripts: Sequence[tuple[Utterance, Script]],
    report: Adaptation,
    progress: Progress,
) -> None:
    heard = stored.features([utterance for utterance, _ in scripts], progress)
    with serial_blas():
        report.left_out += speech.collect((i, scripts[i][1], frames) for i, frames in heard)
    report.utterances = len({part.utterance for part in speech.parts})
    report.seconds = sum(part.length for part in speech.parts) / 100


def nothing_usable(report: Adaptation) -> SourceError:
    causes = "; ".join(f"{name}: {cause}" for name, cause in report.left_out[:3])
    more = f"; and {len(report.left_out) - 3} more" if len(report.left_out) > 3 else ""
    return SourceError(f"Nothing could be used to adapt. {causes}{more}")


def _recognised(
    utterances: Sequence[Utterance],
    recogniser: Sphinx,
    lexicon: Lexicon,
    report: Adaptation,
    progress: Progress,
) -> list[tuple[Utterance, Script]]:
    """The confidence gate: only sure words count, and none do if most words are unsure."""
    scripts, verdicts = [], list[bool]()
    for index, segment in segments(utterances, recogniser, progress):
        verdicts += (trusted := [word.confidence >= _TRUSTED for word in segment.words])
        if segment.error:
            report.left_out.append((utterances[index].label, segment.error))
        elif any(trusted):
            script = Script(
                segment.id,
                [lexicon.pronounce(w.text) for w in segment.words],
                np.array([*trusted, 1.0]),
            )
            scripts.append(
                (replace(utterances[index], start=segment.start, end=segment.end), script)
            )
    if not verdicts:
        return []
    report.trusted = sum(verdicts) / len(verdicts)
    return scripts if report.trusted - 0.5 / len(verdicts) ** 0.5 >= _LEAST_TRUSTED_SHARE else []


def _checked(limit: int | None) -> int | None:
    if limit is not None and limit < 1:
        raise UsageError(f"The limit must be at least 1, not {limit}.")
    return limit
