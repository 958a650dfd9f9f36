import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support.tables import blobs, punched

from kowairo import (
    ClusterDisplay,
    CriterionDisplay,
    FactorMixture,
    GaussianMixture,
    StudentMixture,
    select_mixture,
)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_each_family_has_a_line_of_its_best_criteria(ax):
    selection = select_mixture(blobs(300, 6), [1, 2, 3], [1, 2], ["EII", "UCU"], random_state=0)
    lines = CriterionDisplay.from_selection(selection, criterion="aic", ax=ax).lines_
    assert lines.keys() == {"EII", "UCU"}
    for family, line in lines.items():
        own = [row for row in selection.table if row["family"] == family]
        wanted = [[m, min(r["aic"] for r in own if r["n_components"] == m)] for m in (1, 2, 3)]
        assert line.get_xydata().tolist() == wanted


def test_the_plane_is_fisher_s(ax):
    X = blobs(900, 6, 4, spread=6)
    model = GaussianMixture(4, covariance_type="tied", random_state=0).fit(X)
    display = ClusterDisplay.from_estimator(model, X, ax=ax)
    fisher = LinearDiscriminantAnalysis().fit_transform(X, model.predict(X))
    for ours, theirs in zip(display.points.T, fisher.T, strict=False):
        assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.999


@pytest.mark.parametrize(
    "model", [GaussianMixture(2, covariance_type="diag"), StudentMixture(2, dof=3), FactorMixture()]
)
def test_an_ellipse_holds_its_share_of_a_component(model, ax):
    X, labels = model.set_params(random_state=0).fit(blobs(m=2)).sample(4000)
    display = ClusterDisplay.from_estimator(model, X, coverage=0.8, ax=ax)
    for k, ellipse in enumerate(display.ellipses_):
        unit = ellipse.get_patch_transform().inverted().transform(display.points[labels == k])
        assert (np.linalg.norm(unit, axis=1) < 1).mean() == pytest.approx(0.8, abs=0.03)


def test_two_columns_are_drawn_as_they_are_and_printed_by_name(ax, rng):
    frame = load_iris(as_frame=True).data.iloc[:, 2:]
    frame[:] = punched(frame.to_numpy(), rng, 0.05)
    model = StudentMixture(2, covariance_type="VEV", random_state=0)
    assert str(model) == repr(model)
    display = ClusterDisplay.from_estimator(model.fit(frame), frame, ax=ax)
    assert np.isfinite(display.points).all()
    assert ax.get_xlabel() == "petal length (cm)"
    title, facts, heading, *lines = str(model).splitlines()
    assert title == "StudentMixture: 2 t components (VEV) in 2 columns"
    assert facts.startswith("12 parameters, converged")
    assert heading.endswith("petal width (cm)")
    wanted = np.column_stack([[0, 1], model.weights_, model.dof_, model.means_])
    np.testing.assert_allclose(np.loadtxt(lines), wanted, rtol=1e-3)
