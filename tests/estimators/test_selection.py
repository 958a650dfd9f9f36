import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from support.mclust import MCLUST, in_r, table_in_r
from support.tables import (
    blobs,
    draw,
    joint_log_densities,
    matrices_of,
    punched,
    random_mixture,
    random_noise,
)

from kowairo import FactorMixture, StudentMixture, select_mixture
from kowairo.mixture.families import FACTOR_CODES, FactorFamily

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("code", FACTOR_CODES)
def test_em_recovers_a_family_and_bic_picks_it(code, rng):
    truth = random_mixture(code, 3, 8, rng, spread=4)
    X = draw(truth, 9000, rng)
    best, table = select_mixture(X, 3, 2, FACTOR_CODES, n_init=1, random_state=0)
    assert best.family == table[0]["family"] == code
    order = [np.linalg.norm(best.means_ - mean, axis=1).argmin() for mean in truth.means]
    for found, true in zip(best.covariances_[order], matrices_of(truth), strict=True):
        assert np.linalg.norm(found - true) < 0.1 * np.linalg.norm(true)


@pytest.mark.parametrize("code", FACTOR_CODES)
def test_a_parameter_count_is_the_dimension_of_the_family(code, rng):
    """The rank of the covariances' changes, over many small moves within the family."""
    m, d, q = 3, 7, 2
    start = random_mixture(code, m, d, rng, q).covariance

    def change():
        w = rng.normal(size=start.loadings.shape) @ start.loadings.mT
        exponent = np.log(random_noise(code, m, d, rng)) * rng.normal() + rng.normal()
        return np.broadcast_to(
            w + w.mT + (start.noise * exponent)[..., None] * np.eye(d), (m, d, d)
        ).ravel()

    rank = np.linalg.matrix_rank([change() for _ in range(150)], tol=1e-8)
    assert FactorFamily(code, q).n_parameters(m, d) == m - 1 + m * d + rank


def test_the_search_finds_the_true_size(rng):
    X = draw(random_mixture("UCU", 3, 8, rng, spread=4), 1500, rng)
    best, table = select_mixture(
        X, range(2, 5), [1, 2, 3, 8], "noise", criterion="icl", n_init=1, random_state=0
    )
    assert (best.n_components, best.n_factors, len(table)) == (3, 2, 9)
    assert pytest.approx(best.icl(X)) == table[0]["icl"] == min(row["icl"] for row in table)


def test_icl_is_bic_with_the_price_of_doubt():
    X = blobs(spread=0.7)
    model = FactorMixture(3, 1, random_state=0).fit(X)
    joint = joint_log_densities(model.weights_, model.means_, model.covariances_, X)
    assert model.icl(X) == pytest.approx(
        -2 * joint.max(axis=1).sum() + model.n_parameters_ * np.log(len(X))
    )
    assert model.icl(X) > model.bic(X)


def test_many_starts_find_the_same_optimum_on_wine_in_any_units():
    X, cultivars = load_wine(return_X_y=True)
    options = {"family": "CUU", "n_init": 30, "tol": 1e-5, "max_iter": 300}
    raw, scaled = (
        FactorMixture(3, 2, random_state=s, **options).fit(T) for s, T in enumerate([X, scale(X)])
    )
    assert raw.score(X) + np.log(X.std(axis=0)).sum() == pytest.approx(
        scaled.score(scale(X)), abs=2e-3
    )
    assert adjusted_rand_score(cultivars, raw.predict(X)) > 0.75


@pytest.mark.needs(MCLUST)
@pytest.mark.parametrize("name", ["faithful", "iris[, 1:4]", "diabetes[, -1]", "cross[, -1]"])
def test_the_default_search_does_as_well_as_mclust(name):
    X = table_in_r(name)
    best, table = select_mixture(X, random_state=0)
    assert best.bic(X) == pytest.approx(table[0]["bic"])
    assert best.bic(X) < 0.1 - float(in_r(f"cat(Mclust({name}, verbose=FALSE)$bic)")[0][0])
    assert len(X) * best.weights_.min() > 20


@pytest.mark.parametrize(
    ("truth", "d", "code"), [("tied", 4, "EEE"), ("spherical", 4, "VII"), ("UCU", 10, "UCU")]
)
def test_the_default_search_weighs_every_kind_of_family(truth, d, code, rng):
    X = draw(random_mixture(truth, 3, d, rng, spread=3), 1500, rng)
    table = select_mixture(X, range(1, 6), random_state=0).table
    assert (table[0]["family"], table[0]["n_components"]) == (code, 3)


def test_names_of_every_kind_go_together_and_the_best_is_a_whole_estimator():
    frame = load_iris(as_frame=True).data
    for options in {}, {"n_init": 2}:
        best, table = select_mixture(
            frame, [2, 3], 1, ["EII", "full", "noise"], criterion="icl", random_state=0, **options
        )
        assert {row["family"] for row in table} == {"EII", "full", "UCU"}
        assert (len(table), best.covariance_type, best.n_components) == (6, "full", 2)
        assert best.feature_names_in_.tolist() == frame.columns.tolist()
        for name in "bic", "aic", "icl":
            assert getattr(best, name)(frame) == pytest.approx(table[0][name])


def test_the_search_takes_holes_and_t_components_in_small_units(rng):
    X = blobs(500, 3, 2, spread=6)
    X[:15] = rng.uniform(-60, 60, (15, 3))
    X = 1e-5 * punched(X, rng, 0.1)
    best, _ = select_mixture(X, [1, 2], families=["VVV", "EII"], dof="fit", random_state=0)
    assert (type(best), best.covariance_type, best.n_components) == (StudentMixture, "VVV", 2)


def test_the_value_of_a_constant_column_does_not_matter():
    tables = (np.column_stack([load_iris().data, np.full(150, c)]) for c in (1, 98765.4321))
    small, large = (select_mixture(X, 2, families="VVV", random_state=0).table[0] for X in tables)
    assert large == pytest.approx(small)


def test_a_fit_that_has_collapsed_onto_equal_rows_does_not_win(rng):
    X = np.vstack([rng.normal(size=(200, 2)), np.full((6, 2), 4.0)])
    table = select_mixture(X, [1, 2], families="VVV", random_state=0).table
    assert [row["collapsed"] for row in table] == [False, True]
    assert table[1]["bic"] < table[0]["bic"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"families": "VVX"}, "family must be one of .*'VVV'.*'UCU'.*not 'VVX'"),
        ({"n_components": 0}, "n_components"),
        ({"families": "UUU", "n_factors": 5}, "n_factors must be below"),
        ({"dof": -1}, "dof"),
    ],
)
def test_a_bad_search_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        select_mixture(blobs(), **options)
