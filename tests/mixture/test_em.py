import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.tables import STRUCTURES, blobs, punched, scipy_log_densities

from kowairo.mixture import clustering, em, starts
from kowairo.mixture.families import FACTOR_CODES, family_named, with_tails
from kowairo.mixture.geometry import CODES
from kowairo.mixture.rows import Rows


@pytest.mark.parametrize("structure", STRUCTURES)
@settings(max_examples=6)
@given(st.integers(1, 4), st.sampled_from([3, 7, 70]), st.integers(1, 2), st.integers(0, 999))
def test_every_step_raises_the_likelihood(structure, m, d, q, seed):
    rng, family = np.random.default_rng(seed), family_named(structure, q, 0.0)
    rows = Rows(blobs(150 * m + 10 * m * d, d, 3, seed, spread=0.5))
    mixture = starts.by_method(family, rows, m, "kmeans", rng)
    for _ in range(6):
        better, before = em.improve(family, mixture, rows)
        assert before == pytest.approx(scipy_log_densities(mixture, rows.values).mean())
        assert scipy_log_densities(better, rows.values).mean() > before - 1e-10
        mixture = better


@pytest.mark.parametrize("structure", [*CODES, *FACTOR_CODES])
@settings(max_examples=5)
@given(
    st.integers(1, 3),
    st.sampled_from([3, 10]),
    st.sampled_from([None, "fit", 4]),
    st.sampled_from([0.2, 0]),
    st.integers(0, 999),
)
def test_every_step_raises_it_with_holes_and_heavy_tails(structure, m, d, dof, share, seed):
    rng, family = np.random.default_rng(seed), family_named(structure, 2, 0.0, dof)
    values = blobs(100 * m + 20 * m * d, d, 3, seed, spread=0.7) * rng.uniform(0.2, 5, d)
    values *= np.sqrt(6 / rng.chisquare(6, (len(values), 1)))
    rows = Rows(punched(values, rng, share), portable=True)
    first = starts.by_method(family, starts.tidied(family, rows, m, rng), m, "kmeans", rng)
    bounds = em.fit(family, with_tails(family, first), rows, max_iter=8, tol=0).bounds
    assert np.diff(bounds).min() > -1e-10


@pytest.mark.parametrize("method", ["kmeans", "lbg"])
def test_a_codebook_finds_separate_clusters(method, rng):
    centres = 100 * rng.normal(size=(6, 8))
    rows = Rows(centres.repeat(200, axis=0) + rng.normal(size=(1200, 8)))
    found = clustering.METHODS[method](rows, 6, rng).centres
    assert_allclose(found[found[:, 0].argsort()], centres[centres[:, 0].argsort()], atol=0.4)


@pytest.mark.parametrize("seed", range(3))
def test_k_means_finds_a_rare_cluster_in_a_large_table(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(300_000, 3))
    values[:5] += 1000
    assert clustering.k_means(Rows(values), 4, rng).centres.max() > 990
