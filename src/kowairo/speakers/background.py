"""Background models: the built-in ones, their files, and training them."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import IO, Any

import numpy as np

from kowairo.arrays import Array
from kowairo.mixture.aligned import Aligner
from kowairo.mixture.covariance import Factored
from kowairo.mixture.families import FactorFamily
from kowairo.progress import Progress, silent
from kowairo.speakers.adapted import PARAMETERS, AdaptedRecipe
from kowairo.speakers.recipe import Features
from kowairo.speakers.views import View, rows_of

BANDS = {
    "wide": [View(0, 8000, 0.08, 41, 23), View(0, 8000, 0, 37, 20)],
    "narrow": [View(200, 3600, 0.08, 31, 20), View(200, 3600, 0, 29, 16)],
}
_N_COMPONENTS = 16
_N_FACTORS = 24
_OFFSET_SHARE = 0.6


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
    """The default recipe on a background of these speakers, each of them the pieces of its speech."""
    arrays, rng = {}, np.random.default_rng(seed)
    jobs = [(b, name, i) for b, name in enumerate(BANDS) for i in range(len(BANDS[name]))]
    for done, (band, name, i) in enumerate(jobs):
        progress("Training", done, len(jobs))
        tables = [
            np.concatenate(parts)
            for pieces in speakers
            if (parts := [rows_of([BANDS[name][i]], p.values)[0] for p in pieces if p.band <= band])
        ]
        parameters = _fit(tables, BANDS[name][i], rng)
        for parameter, value in zip(PARAMETERS, parameters, strict=True):
            arrays[f"{name}/{i}/{parameter}"] = value.astype(np.float32)
    settings = {
        "name": "default",
        "bands": {name: [asdict(view) for view in band] for name, band in BANDS.items()},
        "mean_relevance": 16,
        "covariance_relevance": 200,
    }
    return AdaptedRecipe(settings, arrays)


def _fit(tables: list[Array], view: View, rng: np.random.Generator) -> tuple[Array, ...]:
    """A Ψ-shared mixture of all the speakers' rows, and the spread of their offsets from it."""
    from kowairo.mixture import clustering, em, estep  # these load Numba

    rows = estep.Rows(np.concatenate(tables))
    family = FactorFamily("UCU", _N_FACTORS, 1e-3 * rows.values.var(axis=0, dtype=np.float64))
    first = em.start(family, clustering.k_means(rows, _N_COMPONENTS, rng), rows, rng)
    mixture = em.fit(family, first, rows, max_iter=40, tol=1e-3).mixture
    assert isinstance(mixture.covariance, Factored)

    unbound = Aligner(mixture, 1e6 * np.eye(view.n_cepstra))
    offsets = np.concatenate([unbound.expand([unbound.moments(t)]).offsets for t in tables])
    spread = _OFFSET_SHARE * offsets.T @ offsets / len(offsets) + 1e-6 * np.eye(view.n_cepstra)
    covariance = mixture.covariance
    return mixture.weights, mixture.means, covariance.loadings, covariance.noise, spread
