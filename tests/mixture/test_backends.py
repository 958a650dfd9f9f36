"""Both backends, with missing values and Student's t, against the definitions."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import digamma, logsumexp, softmax
from support.tables import conditional, draw, matrices_of, observed_joint, punched, random_mixture

from kowairo import GaussianMixture
from kowairo.mixture import estep
from kowairo.mixture.backends import compiled, portable, simd
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments

pytestmark = pytest.mark.filterwarnings("error:The compiled E-step")
FORMS = ["diag", "spherical", "full", "tied", "UUU", "CCU"]  # factors take Woodbury's from d = 9
FIELDS = "counts", "sums", "squares", "products", "tails", "log_likelihood"


def case(structure, m, d, n, seed, heavy, share):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(structure, m, d, rng, spread=1 / np.sqrt(d))
    rows = punched(draw(mixture, n, rng), rng, share)
    return replace(mixture, dof=rng.uniform(1, 20, m) if heavy else None), rows, rng


def expected(mixture, rows, weights):
    """Σr, Σrδ, Σrδδᵀ and the tails, a row at a time."""
    (m, d), shares = mixture.means.shape, softmax(observed_joint(mixture, rows), axis=1)
    counts, sums, products, tails = (np.zeros((m, *s)) for s in [(), (d,), (d, d), (2,)])
    for row, masses in zip(rows, weights[:, None] * shares, strict=True):
        for k, (mean, matrix) in enumerate(zip(mixture.means, matrices_of(mixture), strict=True)):
            filled, covariance, distance = conditional(mean, matrix, row)
            u, delta = 1, filled - mean
            if mixture.dof is not None:
                shape = (mixture.dof[k] + np.isfinite(row).sum()) / 2
                rate = (mixture.dof[k] + distance) / 2
                u = shape / rate
                tails[k] += masses[k] * np.array([1, digamma(shape) - np.log(rate)])
            counts[k] += masses[k] * u
            sums[k] += masses[k] * u * delta
            products[k] += masses[k] * (u * np.outer(delta, delta) + covariance)
    return counts, sums, products, tails


def assert_alike(found, wanted, tolerance):
    for name in FIELDS:
        a, b = getattr(found.about(wanted.origins), name), getattr(wanted, name)
        assert (a is None) == (b is None)
        if a is not None:
            assert_allclose(a, b, atol=tolerance * np.abs(b).max(), err_msg=name)


@pytest.mark.parametrize("structure", FORMS)
@settings(max_examples=12)
@given(
    st.tuples(
        st.integers(1, 4), st.sampled_from([3, 6, 13]), st.integers(1, 30), st.integers(0, 999)
    ),
    st.booleans(),
    st.sampled_from([0, 0.1, 0.7]),
    st.sampled_from(["squares", "dense", "probes"]),
    st.booleans(),
)
def test_a_pass_equals_the_definitions(structure, shape, heavy, share, kind, spared):
    mixture, values, rng = case(structure, *shape, heavy, share)
    density, joint = mixture.density, observed_joint(mixture, values)
    rows = Rows(values, rng.uniform(0, 2, len(values)), spared)
    assert_allclose(estep.log_densities(density, rows), logsumexp(joint, axis=1), atol=1e-9)
    assert_allclose(estep.posteriors(density, rows), softmax(joint, axis=1), atol=1e-9)
    assert_array_equal(estep.labels(density, rows), joint.argmax(axis=1))

    probes = rng.normal(size=(shape[0], 2, shape[1])) if kind == "probes" else None
    found = estep.accumulate(density, rows, Moments(mixture.means, kind == "dense", probes))
    found = found.about(mixture.means)
    counts, sums, products, tails = expected(mixture, values, rows.weights)
    assert_allclose(found.counts, counts, atol=1e-9)
    assert_allclose(found.sums, sums, atol=1e-9)
    assert_allclose(found.squares, np.einsum("mii->mi", products), atol=1e-8)
    if kind != "squares":
        assert_allclose(
            found.products, products if probes is None else probes @ products, atol=1e-8
        )
    if heavy:
        assert_allclose(found.tails, tails, atol=1e-9)


@pytest.mark.parametrize("structure", ["full", "UUU"])
def test_a_large_table_with_a_few_holes_is_split_between_the_backends(structure):
    mixture, values, rng = case(structure, 4, 12, 20_000, 0, True, 0.02)
    values[:100] = 0  # so that the first pass finds the holes, and no glance does
    rows, moments = Rows(values, rng.uniform(0, 2, len(values))), Moments(mixture.means, True)
    whole = portable.statistics(mixture.density, rows, moments, False, False)
    assert_alike(estep.accumulate(mixture.density, rows, moments), whole, 1e-10)
    assert_allclose(
        estep.log_densities(mixture.density, values)[::199],
        logsumexp(observed_joint(mixture, values[::199]), axis=1),
    )


def compare_backends():
    forms = product(["diag", "spherical", "full", "UUU"], [3, 21], [False, True])
    for seed, (structure, d, heavy) in enumerate(forms):
        mixture, values, rng = case(structure, 7, d, 1500 + seed, seed, heavy, 0)
        density, rows = mixture.density, Rows(values, rng.uniform(0, 2, len(values)))
        probes = rng.normal(size=(7, 3, d))
        for single, tolerance in (False, 1e-10), (True, 1e-4):
            for options in {}, {"dense": True}, {"probes": probes}:
                moments = Moments(mixture.means, **options)
                wanted = portable.statistics(density, rows, moments, False, False)
                assert_alike(
                    compiled.statistics(density, rows, moments, False, single), wanted, tolerance
                )
            for name in "log_densities", "posteriors", "best":
                found, wanted = (
                    b.by_row(density, rows, name, single) for b in (compiled, portable)
                )
                assert_allclose(found[-1], wanted[-1], atol=10 * tolerance)


def test_the_backends_agree():
    compare_backends()


_AT_WIDTH = """
import numba
native, numba.config.CPU_FEATURES = numba.config.CPU_FEATURES, {features!r}
from kowairo.mixture.backends import simd
numba.config.CPU_FEATURES = native  # LLVM splits vectors that are too wide for this processor
assert simd.REGISTER_BYTES == {width}
from test_backends import compare_backends
compare_backends()
"""


def test_they_agree_at_the_vector_widths_of_other_processors(tmp_path):
    here = Path(__file__).parent
    paths = os.pathsep.join([str(here), str(here.parent), *sys.path])
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", _AT_WIDTH.format(features=features, width=width)],
            env=os.environ
            | {
                "PYTHONPATH": paths,
                "NUMBA_CACHE_DIR": str(tmp_path / str(width)),
                "NUMBA_OPT": "0",
            },
        )
        for width, features in {16: "+sse2", 32: "+avx", 64: "+avx512f"}.items()
        if width != simd.REGISTER_BYTES
    ]
    assert [run.wait() for run in runs] == [0, 0]


def in_python(code, **variables):
    start = (
        "import sys, numpy as np, kowairo as k; X = np.random.default_rng(0).random((40_000, 4))"
    )
    command = [sys.executable, "-c", f"{start}\n{code}"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_a_small_table_never_loads_the_compiler():
    code = """
k.FactorMixture(3, 1, n_init=5).fit(X[:300]).transform(X[:300])
k.select_mixture(X[:300], 2)
k.MixtureClassifier().fit(X[:300], X[:300, 0] > 0.5).predict(X[:300])
print("numba" in sys.modules)
"""
    assert in_python(code).stdout.split() == ["False"]


def test_where_the_intrinsics_fail_the_portable_backend_takes_over():
    code = "print(k.GaussianMixture(2, random_state=0).fit(X).score(X))"
    done, X = in_python(code, NUMBA_DISABLE_JIT="1"), np.random.default_rng(0).random((40_000, 4))
    assert done.stderr.count("The compiled E-step cannot run here") == 1
    wanted = GaussianMixture(2, random_state=0).fit(X).score(X)
    assert float(done.stdout) == pytest.approx(wanted, abs=1e-4)
