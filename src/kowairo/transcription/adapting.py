"""From recordings to a model that the recogniser loads, in one call."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path

import numpy as np

from kowairo.adaptation.choice import Method
from kowairo.adaptation.dictionaries import is_english
from kowairo.adaptation.formats import open_model
from kowairo.adaptation.lexicon import Lexicon
from kowairo.adaptation.speech import Script, Speech
from kowairo.adaptation.sphinx.folder import SphinxModel, is_features
from kowairo.adaptation.stored import StoredModel
from kowairo.adaptation.target import Target
from kowairo.adaptation.training import train
from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.selection import of_speaker
from kowairo.corpus.transcripts import beside, with_transcripts
from kowairo.errors import SourceError, UsageError
from kowairo.recognisers.protocol import File
from kowairo.recognisers.sphinx import Sphinx
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.threads import serial_blas
from kowairo.transcription.checking import Comparison, checked
from kowairo.transcription.recognition import segments

_FIRST_HEARD = 5  # utterances, which tell whether this is telephone speech
_MOST_UNLIKE = 0.2  # the share that may be of the other band with no note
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
    gain: float | None = None  # of MLLR, in log-likelihood a held-out frame
    trusted: float | None = None  # without transcripts, the share of words that passed the gate
    telephone: bool = False  # whether it started from the model's form for such speech
    word_error: Comparison | None = None  # before and after, on held-out speech
    unchecked: str | None = None  # why there is no `word_error`, if one was asked for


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
    check: bool = True,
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
        Learn from what the recogniser hears with confidence.
    grammar, lm
        What the recogniser decodes with, for `unsupervised` and `check`.
    check
        Measure word error before and after, on up to 90 s of speech that is held out in turn.
    overwrite
        Whether `out` may be an older model, whose files are then replaced. Other files stay.
    """
    stored = open_model(as_path(model), as_path(hmm_list), as_path(dictionary))
    target = Target(Path(out), stored, [dictionary, transcripts, hmm_list, grammar, lm])
    target.check(overwrite)
    lexicon, method, report = stored.lexicon(as_path(dictionary)), method or Method(), Adaptation()
    utterances = of_speaker(read_source(source, features=True), speaker)[: _valid(limit)]
    if unsupervised:
        recogniser = Sphinx.of(model, grammar, lm, dictionary)
        scripts = _recognised(utterances, recogniser, lexicon, report, progress)
        method = replace(method, stages=method.stages or ["mllr"])
    elif (grammar or lm) and not check:
        raise UsageError("A grammar or a language model is for the check, or for --unsupervised.")
    else:
        scripts = spelled(transcribed(utterances, as_path(transcripts)), lexicon, report)
    judge = None
    if check and not unsupervised:
        judge = _judge(stored, utterances, (grammar, lm, dictionary), report)

    with collected(stored, scripts, report, progress) as speech:
        if not speech.parts and report.trusted is None:
            raise nothing_usable(report)
        training = train(speech, method, progress) if speech.parts else None
    target.write(training.model if training else speech.model)
    if training:
        report.gain, report.classes = training.gain, training.settings.classes
        report.priors = training.settings.priors
        if judge and report.priors and len(speech.parts) > 1:
            spoken = [utterance for utterance, _ in scripts]
            report.word_error = checked(training, speech.parts, spoken, judge, progress)
        elif judge and report.priors:
            report.unchecked = "one utterance leaves none to hold out"
    return report


def as_path(file: File) -> Path | None:
    return None if file is None else Path(file)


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
            scripts.append((utterance, Script(utterance.label, words)))
        else:
            cause = "none of its words is in the dictionary" if words else "it has no transcript"
            report.left_out.append((utterance.label, cause))
    return scripts


@contextmanager
def collected(
    stored: StoredModel,
    scripts: Sequence[tuple[Utterance, Script]],
    report: Adaptation,
    progress: Progress,
) -> Iterator[Speech]:
    heard = stored.features([utterance for utterance, _ in scripts], progress)
    first = list(islice(heard, _FIRST_HEARD))
    is_narrow = 2 * sum(each.narrowband for each in first) > len(first)
    unlike = []  # whether each is of the other band

    def scripted() -> Iterator[tuple[int, Script, Array | str]]:
        for n, frames, narrowband in chain(first, heard):
            unlike.append(narrowband != is_narrow and not isinstance(frames, str))
            yield n, scripts[n][1], frames

    # Dull wide-band speech leaves means like the telephone's, so the model says which it has heard.
    is_wide = not any(is_features(utterance) for utterance, _ in scripts)
    wide = replace(stored.model, wideband=True) if is_wide else stored.model
    with Speech(stored.narrowed if is_narrow else wide) as speech:
        report.telephone = not np.array_equal(speech.model.means, stored.model.means)
        with serial_blas():
            report.left_out += speech.collect(scripted())
        if sum(unlike) > _MOST_UNLIKE * len(unlike):
            warnings.warn(
                f"{sum(unlike)} of the {len(unlike)} utterances are {'not ' * is_narrow}telephone "
                "speech, unlike the first ones. Adapt a model on each kind.",
                stacklevel=1,
            )
        report.utterances = len({part.utterance for part in speech.parts})
        report.seconds = sum(part.length for part in speech.parts) / 100
        yield speech


def nothing_usable(report: Adaptation) -> SourceError:
    causes = "; ".join(f"{name}: {cause}" for name, cause in report.left_out[:3])
    more = f"; and {len(report.left_out) - 3} more" if len(report.left_out) > 3 else ""
    return SourceError(f"Nothing could be used to adapt. {causes}{more}")


def _judge(
    stored: StoredModel,
    utterances: Sequence[Utterance],
    files: tuple[File, File, File],
    report: Adaptation,
) -> Sphinx | None:
    """The recogniser to check with. A fault in a grammar or language model shows now."""
    from kowairo.transcription.transcribing import is_heard_once  # slow to load

    grammar, lm, dictionary = files
    if not isinstance(stored, SphinxModel):
        report.unchecked = "there is no decoder here for an HTK model"
    elif any(is_features(u) or is_heard_once(u) for u in utterances):
        report.unchecked = "that takes audio files"
    elif not (grammar or lm or is_english(stored.model.topology.phones)):
        report.unchecked = "that takes this model's --lm or --grammar"
    else:
        recogniser = Sphinx.of(stored.path, grammar, lm, dictionary)
        recogniser.load()
        return recogniser
    return None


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
                [(w.text, lexicon.pronounce(w.text)) for w in segment.words],
                np.array([*trusted, 1.0]),
            )
            scripts.append(
                (replace(utterances[index], start=segment.start, end=segment.end), script)
            )
    if not verdicts:
        return []
    report.trusted = sum(verdicts) / len(verdicts)
    return scripts if report.trusted - 0.5 / len(verdicts) ** 0.5 >= _LEAST_TRUSTED_SHARE else []


def _valid(limit: int | None) -> int | None:
    if limit is not None and limit < 1:
        raise UsageError(f"The limit must be at least 1, not {limit}.")
    return limit
