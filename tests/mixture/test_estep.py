from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from support.tables import STRUCTURES, draw, joint_log_densities, matrices_of, random_mixture
from threadpoolctl import threadpool_limits

from kowairo.mixture import estep
from kowairo.mixture.rows import Rows
from kowairo.mixture.statistics import Moments

pytestmark = pytest.mark.filterwarnings("error:The compiled E-step")
shapes = st.tuples(st.integers(1, 9), st.integers(3, 90), st.integers(1, 300), st.integers(0, 999))


def case(structure, m, d, n, seed):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(structure, m, d, rng, spread=1 / np.sqrt(d))
    rows = draw(mixture, n, rng)
    joint = joint_log_densities(mixture.weights, mixture.means, matrices_of(mixture), rows)
    return mixture, rows, joint, rng


@given(st.sampled_from(STRUCTURES), shapes)
def test_results_by_row_equal_scipy(structure, shape):
    mixture, rows, joint, _ = case(structure, *shape)
    assert_allclose(estep.log_densities(mixture.density, rows), logsumexp(joint, axis=1))
    assert_allclose(estep.posteriors(mixture.density, rows), softmax(joint, axis=1), atol=1e-10)
    assert_array_equal(estep.best(mixture.density, rows)[0], joint.argmax(axis=1))


@given(st.sampled_from(STRUCTURES), shapes, st.booleans(), st.booleans())
def test_statistics_equal_their_definitions(structure, shape, probed, hard):
    mixture, rows, joint, rng = case(structure, *shape)
    weights = rng.uniform(0, 2, len(rows))
    probes = rng.normal(size=(shape[0], 3, shape[1])) if probed else None
    moments = Moments(mixture.means, dense=not probed, probes=probes)
    found = estep.accumulate(mixture.density, Rows(rows, weights), moments, hard=hard)
    found = found.about(np.zeros_like(mixture.means))

    shares = joint == joint.max(axis=1, keepdims=True) if hard else softmax(joint, axis=1)
    masses = weights[:, None] * shares
    products = np.einsum("nm,ni,nj->mij", masses, rows, rows, optimize=True)
    assert_allclose(found.counts, masses.sum(axis=0), atol=1e-9)
    assert_allclose(found.sums, masses.T @ rows, atol=1e-9)
    assert_allclose(found.squares, masses.T @ rows**2, atol=1e-9)
    assert_allclose(found.products, probes @ products if probed else products, atol=1e-8)


@given(st.sampled_from(STRUCTURES), shapes, st.floats(0.05, 0.95))
def test_statistics_of_parts_add_up_to_those_of_the_whole(structure, shape, share):
    m, d, n, seed = shape
    mixture, rows, _, _ = case(structure, m, d, n + 20, seed)
    cut, moments = int(share * len(rows)), Moments(mixture.means, dense=True)
    whole = estep.accumulate(mixture.density, Rows(rows), moments)
    first = estep.accumulate(mixture.density, Rows(rows[:cut]), moments)
    moved = replace(moments, origins=mixture.means + 1)
    total = first + estep.accumulate(mixture.density, Rows(rows[cut:]), moved)
    for name in "counts", "sums", "squares", "products", "log_likelihood":
        assert_allclose(getattr(total.about(whole.origins), name), getattr(whole, name), atol=1e-8)


@pytest.mark.parametrize("structure", ["diag", "full", "tied", "UUU"])
def test_float32_on_threads_agrees_with_float64_on_one(structure):
    mixture, rows, joint, _ = case(structure, 20, 21, 30_011, 0)
    moments = Moments(mixture.means, dense=True)
    assert estep.uses_float32(mixture.density, len(rows))
    with threadpool_limits(1):
        exact = estep.accumulate(mixture.density, Rows(rows), moments)
    with threadpool_limits(3):
        quick = estep.accumulate(mixture.density, Rows(rows), moments, float32=True)
        scores = estep.log_densities(mixture.density, rows.astype("f4"), float32=True)
    assert_allclose(quick.counts, exact.counts, rtol=1e-5)
    assert_allclose(quick.covariances, exact.covariances, atol=1e-4)
    assert_allclose(scores, logsumexp(joint, axis=1), atol=2e-4)


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, lambda x: x.astype(">f8"), lambda x: x.repeat(2, 1)[:, ::2]]
)
def test_any_layout_is_read(convert):
    mixture, rows, joint, _ = case("diag", 3, 5, 100, 0)
    assert_allclose(estep.log_densities(mixture.density, convert(rows)), logsumexp(joint, axis=1))


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("other", [0, np.nan])
@pytest.mark.parametrize(("value", "cause"), [(np.inf, "infinity"), (1e200, "overflow")])
@pytest.mark.parametrize("function", [estep.log_densities, estep.best, estep.posteriors])
def test_rows_that_are_not_finite_are_refused(function, value, cause, other, portable):
    mixture, rows, _, _ = case("full", 3, 5, 100, 0)
    rows[77, 4], rows[77, 1] = value, other
    with pytest.raises(ValueError, match=cause):
        function(mixture.density, Rows(rows, None, portable))
