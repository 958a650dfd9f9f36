"""The estimators beside scikit-learn and, with KOWAIRO_PEERS, torchgmm."""

import os
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import sem
from sklearn import mixture as sklearn
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from benchmarks.timing import best_time, heading, row, run
from kowairo import FactorMixture, GaussianMixture, MixtureClassifier
from kowairo.mixture.estep import accumulate
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments

SHAPES = [
    (50_000, 10, 8, "diag"),
    (50_000, 10, 8, "full"),
    (100_000, 12, 64, "diag"),
    (50_000, 12, 64, "full"),
    (30_000, 10, 256, "full"),
    (50_000, 24, 32, "diag"),
    (30_000, 39, 256, "diag"),
    (30_000, 39, 32, "full"),
    (50_000, 60, 8, "diag"),
    (30_000, 60, 8, "full"),
    (30_000, 60, 256, "diag"),
    (30_000, 60, 64, "full"),
]


def table(n, d, m, spread=3.0):
    """float32 rows from 2m correlated clusters that overlap, as frames of speech do."""
    rng = np.random.default_rng(0)
    sizes, parts = rng.multinomial(n, rng.dirichlet(np.full(2 * m, 5))), []
    for size in sizes:
        shared = rng.normal(size=(size, 3)) @ rng.normal(size=(3, d)) / 3
        parts.append(rng.normal(size=(size, d)) * rng.uniform(0.5, 1, d) + shared)
        parts[-1] += spread * rng.normal(size=d) / d**0.25 / 1.5
    return rng.permutation(np.concatenate(parts)).astype(np.float32)


def fit():
    heading(
        "GaussianMixture: seconds to start and run 20 iterations, and to score",
        *("Rows × columns, components", "Fit", "scikit-learn", "torchgmm", "Speed-up"),
        *("Log-likelihood gained", "`score_samples`", "`predict`"),
    )
    ratios = []
    for n, d, m, kind in SHAPES:
        X = table(n, d, m)
        options = {"covariance_type": kind, "max_iter": 20, "tol": 0, "random_state": 0}
        GaussianMixture(m, **options).fit(X)
        ours, model = best_time(partial(GaussianMixture(m, **options).fit, X))
        try:
            theirs, peer = best_time(partial(sklearn.GaussianMixture(m, **options).fit, X))
        except ValueError:  # its float32 covariances can come out singular
            theirs, peer = best_time(
                partial(sklearn.GaussianMixture(m, **options).fit, X.astype("f8"))
            )
        torch = _torchgmm(X, m, kind)
        ratios.append(min(theirs, torch) / ours)
        scoring = [
            best_time(partial(getattr(peer, name), X), 0.3)[0]
            / best_time(partial(getattr(model, name), X))[0]
            for name in ("score_samples", "predict")
        ]
        gain = f"{model.score(X) - peer.score(X):+.3f}"
        row(
            f"{n:,} × {d}, {m} {kind}",
            ours,
            theirs,
            torch,
            f"{ratios[-1]:.1f}×",
            gain,
            *(f"{r:.1f}×" for r in scoring),
        )
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}×, least {min(ratios):.1f}×.")


def seeds():
    """scikit-learn's fit is its k-means and then the same EM, so ours stands in for the latter."""
    heading(
        "Log-likelihood a row after 20 iterations, less that from scikit-learn's start: ten seeds",
        *("Rows × columns, components", "Gained", "Standard error"),
    )
    for n, d, m, kind in SHAPES:
        X, gains = table(n, d, m), []
        make = partial(GaussianMixture, m, covariance_type=kind, max_iter=20, tol=0)
        for seed in range(10, 20):
            centres = KMeans(m, n_init=1, random_state=seed).fit(X).cluster_centers_
            fits = make(random_state=seed).fit(X), make(means_init=centres).fit(X)
            gains.append(fits[0].score(X) - fits[1].score(X))
        row(f"{n:,} × {d}, {m} {kind}", f"{np.mean(gains):+.3f}", f"{sem(gains):.3f}")


def device():
    """On the PyTorch device that KOWAIRO_DEVICE names, which holds the rows already."""
    import torch

    name = os.environ.get("KOWAIRO_DEVICE", "cpu")
    heading(
        f"The portable E-step on PyTorch's {name}: seconds to start and run 20 iterations",
        *("Rows × columns, components", "Fit", "torchgmm", "Speed-up"),
    )
    for n, d, m, kind in (SHAPES[i] for i in (0, 1, 3, 6, 7)):
        n *= 1 if name == "cpu" else 20
        X = torch.tensor(rows := table(n, d, m), device=name)
        model = GaussianMixture(m, covariance_type=kind, max_iter=20, tol=0, random_state=0)
        ours = best_time(partial(model.fit, X), budget=4)[0]
        theirs = _torchgmm(rows, m, kind, name)
        row(f"{n:,} × {d}, {m} {kind}", ours, theirs, f"{theirs / ours:.1f}×")


def _torchgmm(X, m, kind, device="cpu"):
    if "KOWAIRO_PEERS" not in os.environ:
        return np.inf
    with TemporaryDirectory() as folder:
        np.save(file := Path(folder, "rows.npy"), X)
        command = os.environ["KOWAIRO_PEERS"], "-m", "benchmarks.torchgmm_fit"
        return float(run(*command, file, m, kind, device)[2])


def _iteration(model, X):
    model.set_params(max_iter=5, tol=0, warm_start=True, random_state=0).fit(X)
    return 1000 * best_time(partial(model.fit, X))[0] / 5


def factors():
    ties = ["none", "noise", "loadings", "both"]
    heading(
        "FactorMixture: milliseconds an iteration",
        "Rows × columns, M, q",
        *ties,
        "Our full mixture",
    )
    for n, d, m, q in [
        (100_000, 12, 64, 6),
        (50_000, 39, 32, 6),
        *((10_000, d, 8, 6) for d in (200, 500, 1000, 2000)),
    ]:
        X = table(n, d, m)
        times = [_iteration(FactorMixture(m, q, tie=tie), X) for tie in ties]
        row(f"{n:,} × {d}, {m}, {q}", *times, _iteration(GaussianMixture(m), X) if d < 300 else "")


def e_step():
    square = np.ones((2000, 2000), np.float32)
    with threadpool_limits(1):
        sgemm = 16 / best_time(lambda: square @ square)[0]
    heading(
        f"The E-step on one thread, where sgemm runs at {sgemm:.0f} GFLOP/s",
        *("Rows × columns, components", "Every posterior counts", "A fitted model", "Two threads"),
    )
    for n, d, m, kind in (
        (200_000, 39, 256, "diag"),
        (200_000, 39, 32, "full"),
        (100_000, 60, 64, "full"),
    ):
        X = table(n, d, m)
        # What two matrix products with the expansion [1, x, products] would take
        work = 4e-9 * n * m * (1 + 2 * d if kind == "diag" else (d + 1) * (d + 2) // 2)
        times = []
        for start, iterations, threads in ("random", 0, 1), ("kmeans", 5, 1), ("kmeans", 5, 2):
            model = GaussianMixture(
                m, covariance_type=kind, max_iter=iterations, init_params=start, random_state=0
            ).fit(X)
            if start == "random":  # equal components: no posterior is small enough to skip
                for name in "means_", "covariances_", "precisions_cholesky_":
                    getattr(model, name)[:] = getattr(model, name)[0]
            moments = Moments(model.means_, dense=kind == "full")
            with threadpool_limits(threads):
                times.append(
                    best_time(
                        partial(
                            accumulate, model._mixture().density, Rows(X), moments, float32=True
                        )
                    )[0]
                )
        row(
            f"{n:,} × {d}, {m} {kind}",
            *(f"{work / t / sgemm:.0%}" for t in times[:2]),
            f"{times[1] / times[2]:.2f}×",
        )


def memory():
    heading("Working memory of fit on 10,000,000 × 12", "Model", "MB", "Seconds")
    X = np.tile(table(1_000_000, 12, 16), (10, 1))
    models = {
        "16 diag": GaussianMixture(16, covariance_type="diag"),
        "16 full": GaussianMixture(16),
    }
    for name, model in (models | {"16 of 4 factors": FactorMixture(16, 4)}).items():
        model.set_params(max_iter=5, random_state=0).fit(X[:100_000])
        tracemalloc.start()
        seconds, _ = best_time(partial(model.fit, X), most=1)
        row(name, tracemalloc.get_traced_memory()[1] / 1e6, seconds)
        tracemalloc.stop()


def classifier():
    heading(
        "MixtureClassifier: seconds to fit 20 classes, and to predict",
        "Model",
        "Fit",
        "Speed-up",
        "Predict",
        "Speed-up",
    )
    X, y = table(200_000, 20, 40), np.arange(200_000) % 20
    for m, kind in (32, "diag"), (8, "full"):
        options = {
            "n_components": m,
            "covariance_type": kind,
            "max_iter": 20,
            "tol": 0,
            "random_state": 0,
        }
        ours, peers = (
            MixtureClassifier(GaussianMixture(**options)),
            [sklearn.GaussianMixture(**options) for _ in range(20)],
        )
        fits = (
            partial(ours.fit, X, y),
            lambda peers=peers: [p.fit(X[y == k]) for k, p in enumerate(peers)],
        )
        tests = (
            partial(ours.predict, X),
            lambda peers=peers: np.argmax([p.score_samples(X) for p in peers], axis=0),
        )
        (a, b), (c, d) = ([best_time(work)[0] for work in pair] for pair in (fits, tests))
        row(f"200,000 × 20, {m} {kind}", a, f"{b / a:.1f}×", c, f"{d / c:.1f}×")


TABLES = [fit, seeds, factors, e_step, memory, classifier]
