"""The paper's recipe: mel-cepstra 1 to 12 at 10 kHz, and a mixture a speaker, from LBG by EM."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kowairo.errors import UsageError
from kowairo.features.mcep import mel_cepstrum
from kowairo.features.vad import detect_speech
from kowairo.mixture.covariance import Full
from kowairo.mixture.families import TIES, Family, family_named
from kowairo.mixture.mce import MCE, Outcome
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress, silent
from kowairo.voices.gmm import ubm_files
from kowairo.voices.gmm.protocols import Summary
from kowairo.voices.speech import Features

if TYPE_CHECKING:
    from kowairo.mixture.sequences import Sequences

ORDER = 12
MAX_COMPONENTS = 1024
_FLOOR = 1e-3  # of each column's variance


@dataclass(frozen=True)
class PaperRecipe:
    """The recipe of Yamamoto and others. The defaults are their best.

    Parameters
    ----------
    structure
        What the factor analyzers share ("none", "noise", "loadings" or "both"), one of pgmm's
        families such as "UCC", or a kind of Gaussian ("diag", "full", "tied" or "spherical").
    n_components, n_factors
        M and q.
    bayesian
        Whether variational Bayes chooses each speaker's M and q, up to those given.
    """

    structure: str = "noise"
    n_components: int = 64
    n_factors: int = 6
    bayesian: bool = False
    # A UBM, which the paper does not need: it only serves to tell strangers.
    arrays: dict[str, Array] = field(
        default_factory=lambda: ubm_files.built_in("paper")[1],
        repr=False,
        compare=False,
        kw_only=True,
    )
    rate = 10_000
    name = "5 kHz"

    def __post_init__(self) -> None:
        if not (0 < self.n_components <= MAX_COMPONENTS and 0 < self.n_factors < ORDER):
            raise UsageError(
                f"The paper's recipe takes 1 to {MAX_COMPONENTS} components, and 1 to {ORDER - 1} "
                f"factors for its {ORDER} columns, not {self.n_components} and {self.n_factors}."
            )
        if self.bayesian and self.structure not in TIES:
            raise UsageError(f"Variational Bayes takes one of the structures {', '.join(TIES)}.")
        try:
            self.family(0.0)
        except ValueError as error:
            raise UsageError(str(error)) from None

    @classmethod
    def built_in(cls) -> Self:
        return cls()

    @classmethod
    def recorded(cls, settings: dict[str, Any], arrays: dict[str, Array]) -> Self:
        recipe = cls(
            **{key: value for key, value in settings.items() if key != "name"}, arrays=arrays
        )
        recipe.bank([arrays["background"]])
        return recipe

    @property
    def bands(self) -> list[PaperRecipe]:
        return [self]

    @property
    def settings(self) -> dict[str, Any]:
        return {"name": "paper"} | {
            f.name: getattr(self, f.name) for f in fields(self) if f.compare
        }

    def analyse(self, samples: Array) -> Features | None:
        speech = detect_speech(samples, self.rate)
        if not speech.any():
            return None
        cepstra = mel_cepstrum(samples - samples.mean(), self.rate, order=ORDER)[:, 1:]
        values = cepstra[speech[: len(cepstra)]].astype(np.float32)
        return Features(values, np.ones(len(values), bool), 0) if len(values) else None

    def copies(self, features: Features, frames: int) -> list[Features]:
        return []

    def dynamic_range(self, features: Features) -> float:
        return 0.0  # its features have no levels

    def supervector(self, summary: Summary) -> Array:
        return np.empty(0, np.float32)

    def distance(self, summary: Summary) -> float:
        return 1.0

    def divergences(self, bank: list[Mixture]) -> Array:
        return np.ones(len(bank))

    def rows(self, features: Features) -> Array:
        return features.values

    def summarise(self, rows: Array) -> Summary:
        return (rows,)

    def pool(self, summaries: Sequence[Summary]) -> Summary:
        return (np.concatenate([rows for (rows,) in summaries]),)

    def family(self, variances: float | Array) -> Family:
        return family_named(self.structure, self.n_factors, _FLOOR * variances)

    def fit(self, frames: Array) -> Mixture:
        """A speaker's mixture. The same frames always give the same one."""
        from kowairo.mixture import bayes, em, starts  # these load Numba

        rows, rng = Rows(frames), np.random.default_rng(0)
        family = self.family(variances := frames.var(axis=0, dtype=np.float64) + 1e-9)
        first = starts.by_method(family, rows, self.n_components, "lbg", rng)
        if self.bayesian:
            return bayes.fit(first, rows, _FLOOR * variances, max_iter=100, tol=1e-3).mixture
        return em.fit(family, first, rows, max_iter=100, tol=1e-3).mixture

    def refined(
        self,
        mixtures: Sequence[Mixture],
        clips: "Sequences",  # noqa: UP037  (for `inspect`)
        labels: Array,
        options: MCE,
        progress: Progress = silent,
    ) -> tuple[Sequence[Mixture], Outcome]:
        """The mixtures that `fit` made of each speaker's clips, after MCE."""
        from kowairo.mixture.classes import Classes, discriminate

        by_row, rng = np.repeat(labels, clips.lengths), np.random.default_rng(0)

        def refit(kept: Array) -> list[Mixture]:
            return [self.fit(clips.values[kept & (by_row == s)]) for s in range(len(mixtures))]

        start = Classes(self.family(0.0), mixtures)
        trained, outcome = discriminate(start, refit, clips, labels, options, rng, progress)
        return trained.mixtures, outcome

    def model(self, mixture: Mixture) -> Array:
        """(M, 1 + d + d²): each component's weight, mean and covariance matrix."""
        m = len(mixture.weights)
        matrices = np.broadcast_to(mixture.covariance.matrices, (m, ORDER, ORDER)).reshape(m, -1)
        return np.column_stack([mixture.weights, mixture.means, matrices])

    def train(self, summary: Summary) -> Array:
        return self.model(self.fit(summary[0]))

    def bank(self, models: Sequence[Array]) -> list[Mixture]:
        parts = (np.hsplit(model, [1, 1 + ORDER]) for model in models)
        return [Mixture(c[:, 0], means, Full(s.reshape(-1, ORDER, ORDER))) for c, means, s in parts]

    def llrs(self, summaries: Sequence[Summary], banks: Iterable[list[Mixture]]) -> Array:
        from kowairo.mixture.sequences import Sequences

        clips = Sequences.of([rows for (rows,) in summaries])
        scores = np.hstack([clips.scores(bank) for bank in banks])
        return scores - clips.scores(self._background)

    @cached_property
    def _background(self) -> list[Mixture]:
        return self.bank([self.arrays["background"]])
