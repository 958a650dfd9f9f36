"""A library of voices, as Python programs use it."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Self

from kowairo.corpus import Source, read_source
from kowairo.corpus.rttm import with_rttm
from kowairo.errors import AudioError, LibraryError, ModelError, UsageError
from kowairo.library import calibrating, corrections, reencoding, runs
from kowairo.library.arguments import Clips, keys_of, one_clip, only_answer
from kowairo.library.enrolment import Enroller, speaker_of
from kowairo.library.identifier import Identifier
from kowairo.library.index import assigning, catalogue, matching
from kowairo.library.index.samples import Index
from kowairo.library.names import clean_name, labelled
from kowairo.library.results import EnrolledClip, Enrolment, Identification, Speaker, Verification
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


class SpeakerLibrary:
    """Voices under their names, in one file.

    Wherever a method takes a `source`, that is anything that `kowairo.corpus.read_source` reads:
    a path, bytes, an open file, an array with its `sample_rate`, or a list of these.

    Parameters
    ----------
    path
        The file, which is made when it is first needed. With none, the library lives in memory.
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
        self._identifier: tuple[object, Identifier] | None = None
        try:
            if self._store.exists():
                self._store.clear_leftovers()
            self._check(self._given)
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
        if (self._given or not own) and self._store.is_empty():
            if not self._asked and self.recipe.settings["name"] != "paper":
                self._found = self._found or Encoder.find()
            return self._given or self._found  # nothing depends on another yet
        if own is None:
            if self._given:
                raise LibraryError(
                    f"{self._store}: it was made without an encoder, so add one first "
                    "with `kowairo speakers encoder`."
                )
            return None
        if self._encoder is None or self._encoder.sha256 != own["sha256"]:
            self._encoder = Encoder.recorded(
                own, self._store.path or Path("the library"), self._given
            )
        return self._encoder

    def record_encoder(self) -> None:
        """Note in the file where its encoder was found, so that it need not be given again."""
        if (encoder := self.encoder) is None:
            raise LibraryError(f"{self._existing()}: it has no encoder")
        self._existing().put_encoder(encoder.settings)

    def enroll(
        self, name: str, source: Source, *, sample_rate: int | None = None, force: bool = False
    ) -> Speaker:
        """Learn a voice, or more of it. Clips that cannot be used, and advice, are warnings.

        Raises `AudioError` if nothing came of it, such as when there is too little speech.
        """
        utterances = read_source(source, sample_rate=sample_rate)
        report = self.enroll_all(utterances, speaker=name, force=force)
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
        force: bool = False,
        sample_rate: int | None = None,
        progress: Progress = silent,
    ) -> Enrolment:
        """Learn the voices of a source that names its speakers, or all of it as one `speaker`.

        An `rttm` file may say who speaks when. Speech that overlaps another's is then left out.
        So is audio that sounds like another person than the rest of its name's, unless by `force`.
        """
        utterances = read_source(source, sample_rate=sample_rate)
        if rttm is not None and speaker is not None:
            raise UsageError("Give either an RTTM file or a speaker, not both.")
        if rttm is not None:
            utterances = with_rttm(utterances, Path(rttm), (s.name for s in self.speakers()))
        utterances = labelled(utterances, speaker)
        encoder = prepare(self)
        report = Enroller(self._store, self.recipe, encoder, force, progress).enroll(utterances)
        if report.speakers and self._store.has_index():
            names = {speaker.name for speaker in report.speakers}
            for label, name in matching.name_labels(index_of(self), identifier_of(self), names):
                report.notes.append(f"{label} sounds like {name}, whose turns those now are.")
        return report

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
        source = one_clip(clip, sample_rate)
        return only_answer(
            self.identify_all(source, closed_set=closed_set, strangers=strangers, top=top)
        )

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
        return identifier.identify(utterances, progress, closed_set=closed_set, top=top)

    def verify(
        self,
        name: str,
        clip: Source,
        *,
        sample_rate: int | None = None,
        strangers: float = STRANGERS,
    ) -> Verification:
        """Whether one clip is of this speaker. A recording or a cloned voice will pass."""
        return only_answer(self.verify_all(name, one_clip(clip, sample_rate), strangers=strangers))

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
        return identifier.verify(read_source(source, sample_rate=sample_rate), progress, name)

    def speakers(self) -> list[Speaker]:
        """Everybody by name, and then the labels of the index, the most talk first."""
        if not (store := self._store).exists():
            return []
        with store.reading():
            enrolled = [speaker_of(voice, self.recipe) for voice in store.voices()]
            return catalogue.with_talk(store, enrolled) if store.has_index() else enrolled

    def unfinished(self) -> dict[str, int]:
        """The clips, by name, that an enrolment has heard and not yet enrolled.

        They let an interrupted one carry on, and are erased when it or another finishes.
        """
        return dict(runs.unfinished(self._store)) if self._store.exists() else {}

    def remove(self, *names: str, unfinished: bool = False) -> None:
        """Erase speakers with their turns and words, and perhaps what is `unfinished`."""
        cleaned = dict.fromkeys(map(clean_name, names))
        assigning.remove(self._existing(), cleaned, unfinished=unfinished)

    def rename(self, old: str, new: str) -> None:
        """A label of the index that gets a name is enrolled, from the samples of its turns."""
        assigning.rename(index_of(self), clean_name(old), clean_name(new))

    def clips(self, name: str | None = None) -> list[EnrolledClip]:
        """Everybody's, or one speaker's."""
        return corrections.listed(self._existing(), name and clean_name(name))

    def move(self, clips: Clips, name: str) -> None:
        """Give clips to another speaker, or to a new one. A clip is its id, or its file's path."""
        with self._existing().writing():
            corrections.move(self._store, self.recipe, keys_of(clips), clean_name(name))
            assigning.follow_clips(index_of(self))

    def drop(self, clips: Clips) -> None:
        """Erase clips, leaving no trace. A speaker who has no others goes with them."""
        corrections.drop(self._existing(), self.recipe, keys_of(clips))

    def merge(self, source: str, target: str) -> str:
        """Two are one person. Returns their name: `target`, unless only the `source` had one."""
        return assigning.merge(index_of(self), clean_name(source), clean_name(target))

    def set_encoder(
        self,
        encoder: Encoder | str | PathLike[str] | None = None,
        source: Source = (),
        *,
        rttm: str | PathLike[str] | None = None,
        progress: Progress = silent,
    ) -> list[str]:
        """Add or change the encoder, by default to the usual one, or take it away with "none".

        The recordings are read again where they were, and in `source` if they have moved. A
        library of 0.2.0 needs the `rttm` file too, if it was enrolled by one. Returns the speakers
        of whom nothing was found, who go on by their mixtures.
        """
        if (chosen := Encoder.find(encoder)) is None and encoder is None:
            raise ModelError(f"{self._store}: there is no encoder to give it. Name one.")
        self._check(chosen)
        own = self._existing().setting("encoder")
        if chosen and own and chosen.sha256 == own["sha256"] and not chosen.insists:
            chosen = replace(chosen, conventions=own["conventions"])  # it has only moved
        others = read_source(source)
        if rttm is not None and not others:
            raise UsageError("Give the recordings that the RTTM file is of.")
        if rttm is not None:
            others = with_rttm(others, Path(rttm))
        unheard = reencoding.reencode(self._existing(), self.recipe, chosen, others, progress)
        self._given, self._encoder = None, chosen
        return unheard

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
        identifier = identifier_of(self)
        utterances = read_source(strangers, sample_rate=sample_rate)
        if members := {u.speaker for u in utterances if not u.is_numbered} & {*identifier.names}:
            raise UsageError(
                f"Calibrating needs strangers, and has clips of {min(map(str, members))}, who is "
                "enrolled. Leave them out, or the library would stop naming its own speakers."
            )
        weighed = identifier.weigh(utterances, progress)
        clips = (evidence for _, evidence in weighed if not isinstance(evidence, str))
        return calibrating.calibrate(self._store, identifier.ids, clips)

    def _check(self, encoder: Encoder | None) -> None:
        if self.recipe.settings["name"] == "paper" and encoder:
            raise UsageError("An encoder goes with the default recipe, not with the paper's.")

    def _existing(self) -> Store:
        if not self._store.exists():
            cause = "there is no such library" if self._store.path else "nobody is enrolled in it"
            raise LibraryError(f"{self._store}: {cause}")
        return self._store


def identifier_of(library: SpeakerLibrary, strangers: float = STRANGERS) -> Identifier:
    store = store_of(library)
    if library._identifier is None or library._identifier[0] != store.version():
        library._identifier = store.version(), Identifier.of(store, library.recipe, library.encoder)
    return library._identifier[1].allowing(strangers)


def store_of(library: SpeakerLibrary) -> Store:
    return library._existing()


def has_speakers(library: SpeakerLibrary) -> bool:
    return library._store.exists() and library._store.has_speakers()


def has_index(library: SpeakerLibrary) -> bool:
    return library._store.exists() and library._store.has_index()


def index_of(library: SpeakerLibrary) -> Index:
    return Index(library._existing(), library.recipe, lambda: library.encoder)


def prepare(library: SpeakerLibrary) -> Encoder | None:
    """Make its file, if it has none, and record the encoder, which is returned."""
    encoder, store = library.encoder, library._store  # a failed download leaves no file
    if not store.exists():
        store.create(library.recipe.settings, library.recipe.arrays)
    if library._given or store.is_empty():
        store.put_encoder(encoder.settings if encoder else None)
    return encoder
