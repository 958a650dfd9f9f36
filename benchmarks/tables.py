"""Real tables: beside R's mclust, scikit-learn's imputers and, if installed, studenttmixture."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn import mixture as sklearn
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

from benchmarks.mixtures import table
from benchmarks.timing import best_time, heading, row, run
from kowairo import FactorMixture, GaussianMixture, MixtureImputer, StudentMixture, select_mixture

IN_R = {
    "faithful": "faithful",
    "iris": "iris[, 1:4]",
    "diabetes": "diabetes[, -1]",
    "banknote": "banknote[, -1]",
    "thyroid": "thyroid[, -1]",
    "acidity": "acidity",
    "chevron": "chevron[, -1]",
    "cross": "cross[, -1]",
    "EuroUnemployment": "EuroUnemployment",
    "wdbc, ten means": "wdbc[, 3:12]",
    # The search's settings were chosen without these.
    "GvHD.pos": "GvHD.pos",
    "quakes": "quakes",
    "USArrests": "USArrests",
    "swiss": "swiss",
}
_MCLUST = """
suppressMessages(library(mclust)); data(GvHD); X <- as.matrix({table}); set.seed(0)
write.table(X, '{path}', row.names=F, col.names=F)
invisible(Mclust(faithful, 1:2, verbose=F))
time <- system.time(fit <- Mclust(X, 1:{most}, verbose=F))[3]
cat(fit$modelName, fit$G, -fit$bic, time, min(table(fit$classification)))
"""


def search():
    if not shutil.which("Rscript"):
        print("\nThe search is compared with R's mclust, which is not installed.")
        return
    heading(
        "The default search beside Mclust, over five seeds",
        *("Table", "Mclust's model", "Ours, first seed", "BIC less Mclust's"),
        *("Smallest cluster: ours, Mclust's", "Seconds", "Mclust", "Speed-up"),
    )
    with tempfile.TemporaryDirectory() as folder:
        path, rng = Path(folder, "table"), np.random.default_rng(0)
        parts = [rng.normal(size=(4000, 8)) @ rng.normal(size=(8, 8)) for _ in range(5)]
        np.savetxt(path, np.vstack([part + 4 * rng.normal(size=8) for part in parts]))
        for name, code in {"Five clusters": f"read.table('{path}')", **IN_R}.items():
            most = 9 if name in IN_R else 6
            script = _MCLUST.format(table=code, path=path, most=most)
            printed = subprocess.check_output(["Rscript", "-e", script], text=True)
            model, size, bic, seconds, least = printed.split()
            X, sizes = np.loadtxt(path, ndmin=2), range(1, most + 1)
            times, found = zip(
                *(
                    best_time(partial(select_mixture, X, sizes, random_state=s), most=1)
                    for s in range(5)
                ),
                strict=True,
            )
            gains, (best, rows) = [f.table[0]["bic"] - float(bic) for f in found], found[0]
            row(
                f"{name}, {len(X):,} × {X.shape[1]}",
                f"{model}, {size}",
                f"{rows[0]['family']}, {best.n_components}",
                f"{min(gains):+.1f} to {max(gains):+.1f}",
                f"{np.bincount(best.predict(X)).min()}, {least}",
                *(ours := float(np.median(times)), float(seconds), f"{float(seconds) / ours:.1f}×"),
            )


def _holed(X, seed):
    return np.where(np.random.default_rng(seed).random(X.shape) < 0.2, np.nan, X)


def _error(filled, X, holed):
    return float(np.sqrt(np.mean((filled - X)[np.isnan(holed)] ** 2)))


def imputing():
    heading(
        "RMS error of 20% of standardised cells",
        *("Table", "Patterns", "MixtureImputer", "IterativeImputer", "KNNImputer"),
    )
    for name in "iris", "wine", "breast_cancer", "diabetes", "linnerud", "digits":
        X, errors = scale(getattr(datasets, f"load_{name}")().data), []
        for seed in range(patterns := 2 if name == "digits" else 10):
            imputers = MixtureImputer(random_state=seed), IterativeImputer(), KNNImputer()
            holed = _holed(X, seed)
            errors.append([_error(each.fit_transform(holed), X, holed) for each in imputers])
        row(f"{name}, {len(X):,} × {X.shape[1]}", patterns, *np.mean(errors, axis=0))


def imputing_speed():
    """KNNImputer's time is linear in the rows that it fills, so it is given one in a hundred."""
    heading("Imputing 20% of 100,000 × 30", "Imputer", "Seconds", "RMS error")
    holed = _holed(X := scale(table(100_000, 30, 4).astype(float)), 1)
    for imputer in MixtureImputer(random_state=0), IterativeImputer():
        seconds, filled = best_time(partial(imputer.fit_transform, holed), budget=4)
        row(type(imputer).__name__, seconds, _error(filled, X, holed))
    seconds, filled = best_time(partial(KNNImputer().fit(holed).transform, holed[:1000]))
    row("KNNImputer", 100 * seconds, _error(filled, X[:1000], holed[:1000]))


def outliers():
    heading(
        "Adjusted Rand index on standardised wine, with nine rows within ±10 added: twenty seeds",
        *("Model", "Gaussian, clean", "Gaussian", "t, clean", "t"),
    )
    X, cultivars = datasets.load_wine(return_X_y=True)
    X = scale(X)
    for name, make in {
        "full": partial(StudentMixture, 3),
        "diag": partial(StudentMixture, 3, covariance_type="diag"),
        "2 factors": partial(FactorMixture, 3, 2),
        "2 factors, UCU": partial(FactorMixture, 3, 2, tie="noise"),
    }.items():
        indices = []
        for seed in range(10, 30):
            dirty = np.vstack([X, np.random.default_rng(seed).uniform(-10, 10, (9, 13))])
            fits = (
                make(dof=dof, random_state=seed).fit(T) for dof in (None, "fit") for T in (X, dirty)
            )
            indices.append([adjusted_rand_score(cultivars, fit.predict(X)) for fit in fits])
        row(name, *(f"{index:.2f}" for index in np.mean(indices, axis=0)))


def student_speed():
    if not find_spec("studenttmixture"):
        print("\nStudentMixture is compared with studenttmixture, which is not installed.")
        return
    from studenttmixture import EMStudentMixture

    heading(
        "StudentMixture: seconds to start and run 20 iterations",
        *("Rows × columns, components", "Fit", "studenttmixture", "Speed-up"),
    )
    for n, d, m in (100_000, 10, 8), (50_000, 30, 8):
        X = table(n, d, m) * np.sqrt(5 / np.random.default_rng(0).chisquare(5, (n, 1)))
        ours = best_time(partial(StudentMixture(m, max_iter=20, tol=0, random_state=0).fit, X))[0]
        peer = EMStudentMixture(m, max_iter=20, tol=1e-12, fixed_df=False)
        theirs = best_time(partial(peer.fit, X))[0]
        row(f"{n:,} × {d}, {m}", ours, theirs, f"{theirs / ours:.1f}×")


def small():
    heading("Small tables, in seconds", "Job", "kowairo", "scikit-learn", "Speed-up")
    X, kinds = datasets.load_iris().data, ("full", "tied", "diag", "spherical")

    def many(make):
        return [
            make(m, covariance_type=k, random_state=0).fit(X) for m in range(1, 10) for k in kinds
        ]

    def first(module):
        code = f"""
from sklearn.datasets import load_wine
from {module} import GaussianMixture
GaussianMixture(3).fit_predict(load_wine().data)"""
        with tempfile.TemporaryDirectory() as empty:
            return run("env", f"NUMBA_CACHE_DIR={empty}", sys.executable, "-c", code)[0]

    ours, theirs = (
        best_time(partial(many, make))[0] for make in (GaussianMixture, sklearn.GaussianMixture)
    )
    row("36 models of iris", ours, theirs, f"{theirs / ours:.1f}×")
    ours, theirs = (min(first(name) for _ in range(3)) for name in ("kowairo", "sklearn.mixture"))
    row("A first process on wine, with nothing compiled", ours, theirs, f"{theirs / ours:.1f}×")


TABLES = [search, imputing, imputing_speed, outliers, student_speed, small]
