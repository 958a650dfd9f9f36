"""Background models: the built-in ones, their files, and training them."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from kowairo.arrays import Array
from kowairo.mixture.aligned import Aligner
from kowairo.mixture.covariance import Factored
from kowairo.mixture.families import FactorFamily
from kowairo.progress import Progress, silent
from kowairo.speakers.adapted import PARAMETERS, AdaptedRecipe
from kowairo.speakers.recipe import Features
from kowairo.speakers.views import View, rows_of


class Plan(NamedTuple):
    """How to train the background of one view."""

    view: View
    n_components: int
    offset_share: float  # of the spread of speakers' offsets, which is put down to their channels


BANDS = {
    "wide": [Plan(View(0, 8000, 0.12, 41, 23), 32, 0.3), Plan(View(0, 8000, 0, 37, 20), 16, 0.6)],
    "narrow": [Plan(View(0, 3700, 0.08, 31, 20), 16, 0.6), Plan(View(0, 3700, 0, 29, 16), 16, 0.6)],
    "telephone": [Plan(View(300, 3600, 0.08, 31, 20), 16, 0.6)],
}
_N_FACTORS = 24


@cache
def built_in(name: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """The settings and arrays of a background that comes with the package."""
    with (files("kowairo.speakers") / f"{name}.npz").open("rb") as file:
        return load(file)


def load(file: IO[bytes] | Path) -> tuple[dict[str, Any], dict[str, Array]]:
    with np.load(file) as saved:
        arrays = dict(saved)
    return json.loads(arrays.pop("settings").item()), arrays


def save(file: IO[bytes] | Path, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
    np.savez(file, settings=json.dumps(settings), **arrays)


def train(
    speakers: Sequence[Sequence[Features]], progress: Progress = silent, seed: int = 0
) -> AdaptedRecipe:
    """The default recipe on a background of these speakers, each a list of pieces."""
    arrays, rng = {}, np.random.default_rng(seed)
    jobs = [(b, name, *plan) for b, name in enumerate(BANDS) for plan in enumerate(BANDS[name])]
    for done, (band, name, i, plan) in enumerate(jobs):
        progress("Training", done, len(jobs))
        tables = [
            np.concatenate(parts)
            for pieces in speakers
            if (parts := [rows_of([plan.view], p.values)[0] for p in pieces if p.band <= band])
        ]
        parameters = _fit(tables, plan, rng)
        for parameter, value in zip(PARAMETERS, parameters, strict=True):
            arrays[f"{name}/{i}/{parameter}"] = value.astype(np.float32)
    settings = {
        "name": "default",
        "bands": {name: [asdict(plan.view) for plan in band] for name, band in BANDS.items()},
        "mean_relevance": 16,
        "covariance_relevance": 200,
    }
    return AdaptedRecipe(settings, arrays)


def _fit(tables: list[Array], plan: Plan, rng: np.random.Generator) -> tuple[Array, ...]:
    """A Ψ-shared mixture of all the speakers' rows, and the spread of their offsets from it."""
    from kowairo.mixture import em, estep, starts  # these load Numba

    rows = estep.Rows(np.concatenate(tables))
    family = FactorFamily("UCU", _N_FACTORS, 1e-3 * rows.values.var(axis=0, dtype=np.float64))
    first = starts.by_method(family, rows, plan.n_components, "kmeans", rng)
    mixture = em.fit(family, first, rows, max_iter=40, tol=1e-3).mixture
    assert isinstance(mixture.covariance, Factored)

    identity = np.eye(plan.view.n_cepstra)
    unbound = Aligner(mixture, 1e6 * identity)
    offsets = np.concatenate([unbound.expand([unbound.moments(t)]).offsets for t in tables])
    spread = plan.offset_share * offsets.T @ offsets / len(offsets) + 1e-6 * identity
    covariance = mixture.covariance
    return mixture.weights, mixture.means, covariance.loadings, covariance.noise, spread
