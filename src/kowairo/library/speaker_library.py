"""A library of voices, as Python programs use it."""

import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar

from kowairo.corpus import Source, Utterance, read_source
from kowairo.corpus.rttm import with_rttm
from kowairo.errors import AudioError, LibraryError, UsageError
from kowairo.library import calibrating, enrolment, runs
from kowairo.library.identifier import Identifier
from kowairo.library.names import clean_name, labelled
from kowairo.library.results import Enrolment, Identification, Speaker, Verification
from kowairo.library.scorer import Scorer
from kowairo.library.store import Store
from kowairo.mixture.mce import MCE, Outcome
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.progress import Progress, silent
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.gmm.recipes import (
    background_recipe,
    recipe_named,
    recorded_recipe,
    same_recipe,
)
from kowairo.voices.scoring.decision import STRANGERS

Answer = TypeVar("Answer", Identification, Verification)


class SpeakerLibrary:
    """Voices under their names, in one file.

    Wherever a method takes a `source`, that is anything that `kowairo.corpus.read_source` reads:
    a path, an array with its `sample_rate`, or a list of these.

    Parameters
    ----------
    path
        The file, which is made at the first enrolment. With none, the library lives in memory.
    recipe
        "default", "paper" or a `PaperRecipe`, for a new library. An existing one keeps its own,
        and refuses another.
    background
        A file from `train_background`, for a new library, in the place of the built-in one.
    encoder
        A pretrained encoder to fuse with the mixtures, for a new library: the path of an ONNX
        file, "hf://…", an `Encoder` or "none". By default it is `KOWAIRO_ENCODER`, or else is
        fetched. For an existing library, it is where its own encoder now is.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        recipe: str | Recipe | None = None,
        *,
        background: str | PathLike[str] | None = None,
        encoder: Encoder | str | PathLike[str] | None = None,
    ) -> None:
        if background is not None and recipe not in (None, "default"):
            raise UsageError("A background of your own goes with the default recipe.")
        self._given, self._encoder, self._asked = Encoder.of(encoder), None, encoder is not None
        self._store = Store(None if path is None else Path(path))
        self._wanted = recipe if background is None else background_recipe(Path(background))
        self._recipe: Recipe | None = None
        self._found: Encoder | None = None
        self._scorer: tuple[object, Scorer] | None = None
        try:
            if self._store.exists():
                self._store.clear_leftovers()
            if self.recipe.settings["name"] == "paper" and self._given:
                raise UsageError("An encoder goes with the default recipe, not with the paper's.")
            self._encoder = self._given and self.encoder  # what cannot be used is refused now
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    @property
    def recipe(self) -> Recipe:
        if self._recipe is not None:
            return self._recipe
        wanted = recipe_named(self._wanted) if isinstance(self._wanted, str) else self._wanted
        if not self._store.exists():
            return wanted or recipe_named("default")
        own = recorded_recipe(self._store.setting("recipe"), self._store.arrays(), self._store)
        if wanted is not None and not (
            self._wanted == own.settings["name"] or same_recipe(wanted, own)
        ):
            raise LibraryError(
                f"{self._store}: it was made with {own}, and its voices cannot be "
                "compared with those of another. Leave out the recipe, or start a new library."
            )
        self._recipe = own
        return own

    @property
    def encoder(self) -> Encoder | None:
        own = self._store.setting("encoder") if self._store.exists() else None
        if (self._given or not own) and not (self._store.exists() and self._store.voices()):
            if not self._asked and self.recipe.settings["name"] != "paper":
                self._found = self._found or Encoder.find()
            return self._given or self._found  # nothing depends on another yet
        if own is None:
            if self._given:
                raise LibraryError(
                    f"{self._store}: it was made without an encoder, and keeps no audio to give "
                    "one. Enrol the recordings into a new library."
                )
        elif self._encoder is None or self._encoder.sha256 != own["sha256"]:
            self._encoder = Encoder.recorded(
                own, self._store.path or Path("the library"), self._given
            )
        return self._encoder

    def record_encoder(self) -> None:
        """Note in the file where its encoder was found, so that it need not be given again."""
        if (encoder := self.encoder) is None:
            raise LibraryError(f"{self._existing()}: it has no encoder")
        self._existing().put_encoder(encoder.settings)

    def enroll(self, name: str, source: Source, *, sample_rate: int | None = None) -> Speaker:
        """Learn a voice, or more of it. Clips that cannot be used, and advice, are warnings.

        Raises `AudioError` if nothing came of it, such as when there is too little speech.
        """
        utterances = read_source(source, sample_rate=sample_rate)
        report = self.enroll_all(utterances, speaker=name)
        failures = [f"{what}: {cause}" for what, cause in report.failures]
        if not report.speakers or len(failures) == len(utterances):
            raise AudioError("; ".join(failures + report.notes))
        for message in failures + report.notes:
            warnings.warn(message, stacklevel=2)
        return report.speakers[0]

    def enroll_all(
        self,
        source: Source,
        *,
        speaker: str | None = None,
        rttm: str | PathLike[str] | None = None,
        sample_rate: int | None = None,
        progress: Progress = silent,
    ) -> Enrolment:
        """Learn the voices of a source that names its speakers, or all of it as one `speaker`.

        An `rttm` file may say who speaks when. Speech that overlaps another's is then left out.
        """
        utterances = read_source(source, sample_rate=sample_rate)
        if rttm is not None and speaker is not None:
            raise UsageError("Give either an RTTM file or a speaker, not both.")
        if rttm is not None:
            utterances = with_rttm(utterances, Path(rttm), (s.name for s in self.speakers()))
        utterances = labelled(utterances, speaker)
        encoder = self.encoder  # a failed download leaves no file
        if not self._store.exists():
            self._store.create(self.recipe.settings, self.recipe.arrays)
        if encoder and (self._given or self._found):
            self.record_encoder()
        return enrolment.enroll(self._store, self.recipe, encoder, utterances, progress)

    def identify(
        self,
        clip: Source,
        *,
        sample_rate: int | None = None,
        closed_set: bool = False,
        strangers: float = STRANGERS,
        top: int = 3,
    ) -> Identification:
        """Who speaks in one clip. Raises `AudioError` if it cannot be read, or has no speech.

        Parameters
        ----------
        closed_set
            Always name the likeliest speaker, in place of None for a voice that is unknown.
        strangers
            The share of strangers that may be given a name.
        top
            The number of candidates to list.
        """
        source = _one(clip, sample_rate)
        return _only(self.identify_all(source, closed_set=closed_set, strangers=strangers, top=top))

    def identify_all(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        closed_set: bool = False,
        strangers: float = STRANGERS,
        top: int = 3,
        progress: Progress = silent,
    ) -> Iterator[Identification]:
        """`identify` for each clip of a source, in order. One that fails has an `error`."""
        identifier = identifier_of(self, strangers)
        if top < 1:
            raise UsageError(f"The number of candidates must be at least 1, not {top}.")
        utterances = read_source(source, sample_rate=sample_rate)
        weighed = identifier.scorer.weigh(utterances, progress, identifier.rule.is_sure)
        return (identifier.identify(*pair, closed_set=closed_set, top=top) for pair in weighed)

    def verify(
        self,
        name: str,
        clip: Source,
        *,
        sample_rate: int | None = None,
        strangers: float = STRANGERS,
    ) -> Verification:
        """Whether one clip is of this speaker. A recording or a cloned voice will pass."""
        return _only(self.verify_all(name, _one(clip, sample_rate), strangers=strangers))

    def verify_all(
        self,
        name: str,
        source: Source,
        *,
        sample_rate: int | None = None,
        strangers: float = STRANGERS,
        progress: Progress = silent,
    ) -> Iterator[Verification]:
        """`verify` for each clip of a source, in order. One that fails has an `error`."""
        identifier, name = identifier_of(self, strangers), clean_name(name)
        if name not in identifier.names:
            self._store.voice(name)
        weighed = identifier.scorer.weigh(read_source(source, sample_rate=sample_rate), progress)
        return (identifier.verify(*pair, name) for pair in weighed)

    def speakers(self) -> list[Speaker]:
        """Everybody who is enrolled, by name."""
        voices = self._store.voices() if self._store.exists() else []
        return [enrolment.speaker_of(voice, self.recipe) for voice in voices]

    def unfinished(self) -> dict[str, int]:
        """The clips, by name, that an enrolment has heard and not yet enrolled.

        They let an interrupted one carry on, and are erased when it or another finishes.
        """
        return dict(runs.unfinished(self._store)) if self._store.exists() else {}

    def remove(self, *names: str, unfinished: bool = False) -> None:
        """Erase speakers, all or none, and perhaps what is `unfinished`, leaving no trace."""
        self._existing().remove(dict.fromkeys(map(clean_name, names)), unfinished=unfinished)

    def rename(self, old: str, new: str) -> None:
        self._existing().rename(clean_name(old), clean_name(new))

    def refine(self, options: MCE | None = None, *, progress: Progress = silent) -> Outcome:
        """Train the speakers against each other by MCE, from the features that the library holds.

        The refined models are used only if they did better on held-out clips. Enrolling or
        removing anybody drops them.
        """
        from kowairo.library.refinement import refine  # loads Numba

        return refine(self._existing(), self.recipe, options or MCE(), progress)

    def calibrate(
        self,
        strangers: Source | None,
        *,
        sample_rate: int | None = None,
        progress: Progress = silent,
    ) -> int:
        """Take scores from how these clips, of people who are not enrolled, fit the library.

        Returns the number of clips used. With None, the built-in calibration is restored.
        """
        if strangers is None:
            calibrating.reset(self._existing())
            return 0
        utterances = read_source(strangers, sample_rate=sample_rate)
        return calibrating.calibrate(self._store, self._current_scorer(), utterances, progress)

    def _current_scorer(self) -> Scorer:
        version = self._existing().version()
        if self._scorer is None or self._scorer[0] != version:
            self._scorer = version, Scorer(self._store, self.recipe, self.encoder)
        return self._scorer[1]

    def _existing(self) -> Store:
        if not self._store.exists():
            cause = "there is no such library" if self._store.path else "nobody is enrolled in it"
            raise LibraryError(f"{self._store}: {cause}")
        return self._store


def identifier_of(library: SpeakerLibrary, strangers: float = STRANGERS) -> Identifier:
    scorer = library._current_scorer()
    return Identifier(
        scorer,
        calibrating.rule_for(scorer, calibrating.limits(store_of(library), scorer), strangers),
    )


def store_of(library: SpeakerLibrary) -> Store:
    return library._existing()


def _one(clip: Source, sample_rate: int | None) -> list[Utterance]:
    utterances = read_source(clip, sample_rate=sample_rate)
    if len(utterances) != 1:
        raise UsageError(
            f"Expected one clip, and found {len(utterances)}. "
            "The methods that end in _all take any number."
        )
    return utterances


def _only(results: Iterator[Answer]) -> Answer:
    (result,) = results
    if result.error:
        raise AudioError(f"{result.id}: {result.error}")
    return result
