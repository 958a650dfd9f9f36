"""What scikit-learn's users expect of any estimator."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import FactorAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.tables import blobs, draw, random_mixture

from kowairo import (
    MCE,
    BayesianFactorMixture,
    FactorMixture,
    GaussianMixture,
    MixtureClassifier,
    MixtureImputer,
    MixtureOutlierDetector,
    StudentMixture,
    load_estimator,
)
from kowairo.errors import ModelError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@parametrize_with_checks(
    [
        GaussianMixture(),
        GaussianMixture(covariance_type="VVE"),
        StudentMixture(),
        FactorMixture(),
        FactorMixture(dof="fit"),
        BayesianFactorMixture(),
        MixtureClassifier(),
        MixtureClassifier(semi_supervised=True),
        MixtureImputer(),
        MixtureOutlierDetector(),
    ],
    expected_failed_checks=lambda estimator: (
        {"check_classifiers_classes": "It names a class −1, as it does not for LabelSpreading."}
        if getattr(estimator, "semi_supervised", False)
        else {}
    ),
)
def test_check_estimator(estimator, check):
    check(estimator)


def test_factor_scores_are_those_of_factor_analysis(rng):
    X = draw(random_mixture("UUU", 1, 8, rng), 300, rng)
    ours, theirs = FactorMixture(1, 2, random_state=0).fit(X), FactorAnalysis(2).fit(X)
    theirs.components_, theirs.noise_variance_ = ours.loadings_[0].T, ours.noise_variance_[0]
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)


def test_factor_scores_average_over_the_components():
    X = blobs(spread=0.7)
    model = FactorMixture(3, 2, random_state=0).fit(X)
    each = (X - model.means_[:, None]) @ np.linalg.solve(model.covariances_, model.loadings_)
    assert_allclose(
        model.transform(X), np.einsum("nm,mnq->nq", model.predict_proba(X), each), atol=1e-9
    )


def test_pipelines_searches_and_frames(rng):
    frame = pd.DataFrame(
        draw(random_mixture("UCU", 3, 6, rng, spread=4), 900, rng), columns=list("abcdef")
    )
    steps = make_pipeline(StandardScaler(), FactorMixture(1, 2, random_state=0)).set_output(
        transform="pandas"
    )
    search = GridSearchCV(steps, {"factormixture__n_components": [1, 3]}, cv=3).fit(frame)
    assert search.best_params_ == {"factormixture__n_components": 3}
    assert search.transform(frame).columns.tolist() == ["factormixture0", "factormixture1"]
    grid = {"estimator__n_components": [1, 2]}
    assert (
        GridSearchCV(MixtureClassifier(GaussianMixture()), grid, cv=2)
        .fit(frame, frame["a"] > frame["a"].median())
        .best_score_
        > 0.8
    )
    make_pipeline(FactorMixture(2, 2), LogisticRegression()).fit(
        frame, frame["a"] > frame["a"].median()
    )


@pytest.mark.parametrize(
    ("model", "d"),
    [
        (GaussianMixture(3), 5),
        (GaussianMixture(3, covariance_type="diag", reg_covar=0.1), 5),
        (FactorMixture(3, 2, tie="noise"), 8),
        (StudentMixture(3, covariance_type="VEE", dof=6), 5),
        (FactorMixture(3, 2, tie="loadings"), 80),
    ],
)
def test_partial_fit_reaches_the_fit_of_all_the_rows(model, d, rng):
    X = draw(random_mixture("CCU", 3, d, rng, spread=8 / d**0.5), 12_000, rng)
    whole = model.set_params(random_state=0).__sklearn_clone__().fit(X)
    first = model.partial_fit(X[:100]).score(X)
    for batch in np.array_split(X[100:], 100):
        model.partial_fit(batch)
    assert model.n_samples_seen_ == len(X)
    assert whole.score(X) - model.score(X) < 0.05 * (whole.score(X) - first)


@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(2, covariance_type="tied", weights_init=np.array([0.5, 0.5])),
        FactorMixture(2, 2, family="CCUU", random_state=np.random.RandomState(0)),
        BayesianFactorMixture(4, 2),
        StudentMixture(2, covariance_type="EEE"),
        MixtureClassifier(FactorMixture(2, 1), mce=MCE(epochs=2)),
    ],
)
def test_a_saved_estimator_gives_the_same_results(model, tmp_path):
    frame = pd.DataFrame(blobs(), columns=list("abcde"))
    model.fit(frame, pd.Series(np.where(frame["a"] > 0, "山", "b"))).save(tmp_path / "model")
    again = load_estimator(tmp_path / "model")
    assert type(again) is type(model)
    assert_array_equal(again.predict(frame), model.predict(frame))
    assert_allclose(again.predict_proba(frame), model.predict_proba(frame), atol=1e-12)
    assert vars(again).keys() == vars(model).keys()
    with np.load(tmp_path / "model", allow_pickle=False) as saved:
        assert all(array.dtype != object for array in saved.values())


def test_a_file_that_is_no_estimator_or_is_newer_is_refused(tmp_path):
    GaussianMixture().fit(blobs()).save(tmp_path / "good")
    (tmp_path / "cut").write_bytes((tmp_path / "good").read_bytes()[:500])
    np.savez(tmp_path / "other.npz", x=[1])
    np.savez(tmp_path / "new.npz", kowairo=json.dumps({"format": 99}))
    for name, cause in {
        "cut": "damaged",
        "other.npz": "not a saved",
        "new.npz": "Upgrade",
        "none": "No such",
    }.items():
        with pytest.raises(ModelError, match=f"{name}: .*{cause}"):
            load_estimator(tmp_path / name)
