"""A race between many families and sizes, for the least information criterion.

Fitting each from its own starts would mostly refine models that cannot win. Here the models of one
size share a start, and each need run only while it is on course to beat the leader. The time that
this saves goes to new starts for those near the lead, taken from one another's clusters.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kowairo.mixture import em, starts
from kowairo.mixture.covariance import SingularCovarianceError
from kowairo.mixture.estep import accumulate, best
from kowairo.mixture.families import (
    FactorFamily,
    Family,
    GaussianFamily,
    has_collapsed,
    leapt,
    unseen_variances,
    updated,
    with_tails,
)
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments, Statistics

Model = tuple[Family, int]  # with its number of components

_SCOUTING = 2  # steps that show which of two starts is the better
# A cell: more than the first step from another model's clusters brings. Factors start rougher.
_FIRST_GAINS = {GaussianFamily: 0.05, FactorFamily: 0.3}
_OPTIMISM = 2  # times the gain that a fit is expected to have left
_PATIENCE = 30  # more steps at its present pace, for a fit that sets out from a finalist
_FINALISTS = 4
_EXPLORATIONS = 10
_THIN = 25  # times the typical precision, in a component with few rows


@dataclass(frozen=True)
class Entry:
    """A fit under way."""

    family: Family
    mixture: Mixture
    rows: Rows
    bounds: tuple[float, ...]  # the mean log-likelihood of each step's mixture
    statistics: Statistics | None = None  # under the mixture, while it may take another step

    @property
    def size(self) -> int:
        return len(self.mixture.weights)

    @cached_property
    def n_parameters(self) -> int:
        return self.family.n_parameters(*self.mixture.means.shape)

    @property
    def log_likelihood(self) -> float:
        return self.bounds[-1] * len(self.rows)

    def fit(self, converged: bool) -> em.Fit:
        return em.Fit(self.mixture, list(self.bounds), converged)

    @property
    def gain(self) -> float:
        return self.bounds[-1] - self.bounds[-2] if len(self.bounds) > 1 else np.inf

    @cached_property
    def doubt(self) -> float:
        """What the log-likelihood loses if each row counts only in its best component."""

        def total(block: Rows, start: int) -> float:
            return float(best(self.mixture.density, block, float32=True)[1].sum())

        return max(self.log_likelihood - sum(self.rows.scan(total)), 0)

    @cached_property
    def collapsed(self) -> bool:
        family, mixture = self.family, self.mixture
        unseen = unseen_variances(family, mixture, self.rows)
        return has_collapsed(family, mixture, unseen) or is_spurious(mixture, len(self.rows))


def is_spurious(mixture: Mixture, n_rows: int) -> bool:
    """Whether a component is far thinner than the rest, on rows so few that chance may align them.

    A search that tries many starts finds such maxima in any table.
    """
    weights, precisions = mixture.weights, mixture.density.precisions
    if len(precisions) == 1:
        return False
    thinness = (precisions / np.exp(weights @ np.log(np.abs(precisions)))).max(axis=1)
    return bool(((weights * n_rows < 2 * precisions.shape[1] + 6) & (thinness > _THIN)).any())


@dataclass
class Race:
    rows: Rows
    price: float  # of a parameter
    heeds_doubt: bool
    prunes: bool  # whether to stop a fit that cannot catch up
    tol: float
    max_iter: int
    rng: np.random.Generator
    entries: dict[Model, Entry] = field(default_factory=dict)  # the best fit of each model
    _lead: float = np.inf

    def criterion(self, entry: Entry) -> float:
        doubt = entry.doubt if self.heeds_doubt else 0
        return self.price * entry.n_parameters - 2 * (entry.log_likelihood - doubt)

    def rank(self, entry: Entry) -> tuple[bool, float]:
        return entry.collapsed, self.criterion(entry)

    def run(self, models: Sequence[Model], report: Callable[[int, int], None]) -> None:
        """A model whose every start is singular is left out of the `entries`."""
        sizes = sorted({size for _, size in models}, reverse=True)
        self._models, total = models, len(sizes) + _EXPLORATIONS
        self._tidy = starts.tidied(models[0][0], self.rows, sizes[0], self.rng)
        entrants, larger = list[Entry](), None
        for done, size in enumerate(sizes):
            report(done, total)
            entered = self._entered(self._families(size), self._scouted(size, larger))
            entrants += entered
            ranked = sorted(entered, key=self.criterion)
            larger = next((entry for entry in ranked if not entry.collapsed), None)
        self._race(entrants)
        explored = set[tuple[Model, int]]()
        for done in range(_EXPLORATIONS):
            report(len(sizes) + done, total)
            finalists = sorted(self.entries.values(), key=self.rank)[:_FINALISTS]
            marks = {((e.family, e.size), round(e.log_likelihood)): e for e in finalists}
            if not (new := [mark for mark in marks if mark not in explored]):
                break
            explored.add(new[0])
            self._explore(marks[new[0]], leads=marks[new[0]] is finalists[0])
        report(total, total)

    def _scouted(self, size: int, larger: Entry | None) -> Mixture | None:
        """The likelier of two short fits: from k-means, and from the best of one size more."""
        family: Family = GaussianFamily("VVI", self._models[0][0].floor)
        found = []
        with suppress(SingularCovarianceError):
            found.append(starts.rescaled(family, self._tidy, size, "kmeans", self.rng))
        if larger and larger.size == size + 1 > 2:
            family = larger.family
            found.append(next(starts.merges(larger.mixture)))
        scouts = [entry for source in found for entry in self._entered([family], source)]
        with suppress(SingularCovarianceError):
            for _ in range(_SCOUTING * (size > 1)):
                scouts = [self._stepped(entry) for entry in scouts]
        return min(scouts, key=self.rank).mixture if scouts else None

    def _explore(self, entry: Entry, *, leads: bool) -> None:
        """Try its family afresh, and at the sizes beside it. A leader's clusters go to all."""
        family, size, sources = entry.family, entry.size, list[Mixture]()
        if family in self._families(size - 1):
            sources += starts.merges(entry.mixture)
        if family in self._families(size + 1):
            sources += starts.splits(entry.mixture, self.rng)
        if size > 1:
            with suppress(SingularCovarianceError):
                plain = GaussianFamily("VVI", family.floor)
                sources.append(starts.by_method(plain, self._tidy, size, "kmeans", self.rng))
        entered = [new for source in sources for new in self._entered([family], source)]
        self._race(entered, _PATIENCE)
        if leads and size > 1:
            others = [other for other in self._families(size) if other != family]
            self._race(self._entered(others, entry.mixture))

    def _families(self, size: int) -> list[Family]:
        return [family for family, m in self._models if m == size]

    def _entered(self, families: Sequence[Family], source: Mixture | None) -> list[Entry]:
        shared, entries = dict[bool, Statistics](), []
        if source is None:
            return []
        for family in families:
            with suppress(SingularCovarianceError):
                entries.append(self._started(family, source, shared))
        return entries

    def _race(self, entries: list[Entry], patience: int = 0) -> None:
        """The best goes first, to set the pace.

        EM's gains fall roughly as the square of the steps taken, so what is left to gain is about
        the last gain times their number.
        """
        for entry in sorted(entries, key=self.criterion):
            with suppress(SingularCovarianceError):
                while (steps := len(entry.bounds)) < self.max_iter and abs(entry.gain) >= self.tol:
                    first = _FIRST_GAINS[type(entry.family)] * self.rows.values.shape[1]
                    pace = entry.gain if steps > 1 else first
                    reach = 2 * (_OPTIMISM * steps + patience) * pace * len(self.rows)
                    behind = self.criterion(entry) - self._lead
                    if self.prunes and behind > reach:
                        break
                    if behind < 0 and steps % 4 == 0 and entry.collapsed:
                        break
                    entry = self._stepped(entry)
                self._record(replace(entry, statistics=None))

    def _record(self, entry: Entry) -> None:
        known = self.entries.setdefault(model := (entry.family, entry.size), entry)
        if known.collapsed or self.criterion(entry) < self.criterion(known):
            self.entries[model] = min(known, entry, key=self.rank)
        if self.criterion(entry) < self._lead and not entry.collapsed:
            self._lead = self.criterion(entry)

    def _started(self, family: Family, source: Mixture, shared: dict[bool, Statistics]) -> Entry:
        """Fitted to the source's posteriors, whose statistics are `shared` between families."""
        dense = family.moments(source.means).dense
        if not (dense or isinstance(family, GaussianFamily)):
            mixture = starts.from_cells(family, source.density, self._tidy, self.rng)
        else:
            if dense not in shared:
                moments = Moments(source.means, dense)
                shared[dense] = accumulate(source.density, self.rows, moments, float32=True)
            mixture = starts.from_statistics(family, shared[dense])
        mixture = with_tails(family, mixture)
        if family.dof == "fit" and source.dof is not None:
            mixture = replace(mixture, dof=source.dof)
        return self._measured(family, mixture, ())

    def _stepped(self, entry: Entry) -> Entry:
        assert entry.statistics is not None
        mixture = updated(entry.family, entry.statistics, entry.mixture)
        if entry.family.dof == "fit":
            further = leapt(entry.family, entry.statistics, entry.mixture, mixture)
            if (found := self._measured(entry.family, further, entry.bounds)).gain >= self.tol:
                return found
        return self._measured(entry.family, mixture, entry.bounds)

    def _measured(self, family: Family, mixture: Mixture, bounds: tuple[float, ...]) -> Entry:
        moments = family.moments(mixture.means, mixture.covariance)
        statistics = accumulate(
            mixture.density, self.rows, moments, float32=em.allows_float32(self.tol)
        )
        bound = statistics.log_likelihood / len(self.rows)
        return Entry(family, mixture, self.rows, (*bounds, bound), statistics)
