"""PyTorch's and CuPy's arrays, on whichever devices there are, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.tables import draw, punched, random_mixture

from kowairo import (
    FactorMixture,
    GaussianMixture,
    MixtureClassifier,
    MixtureImputer,
    MixtureOutlierDetector,
    StudentMixture,
    select_mixture,
)
from kowairo.mixture.devices import on_host

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=["cpu", "cuda", "cupy"])
def put(request):
    """Takes a NumPy array to the device."""
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return lambda X: torch.tensor(X, device=request.param, requires_grad=X.dtype.kind == "f")


@pytest.mark.parametrize(("dtype", "share"), [("f8", 0), ("f8", 0.1), ("f4", 0), ("f4", 0.1)])
@pytest.mark.parametrize(
    "model",
    [
        GaussianMixture(3, covariance_type="diag"),
        GaussianMixture(3),
        StudentMixture(3, covariance_type="VEV"),
        FactorMixture(3, 2, dof=5, n_init=4),
    ],
    ids=repr,
)
def test_results_are_numpy_s_and_stay_on_the_device(put, model, dtype, share, rng):
    X = draw(random_mixture("UUU", 3, 12, rng), 7000, rng) + 100
    X, weights = punched(X, rng, share).astype(dtype), rng.uniform(0, 2, 7000)
    model.set_params(random_state=0, max_iter=3, tol=0)
    wanted = model.fit(X, sample_weight=weights).score_samples(X)
    model.fit(foreign := put(X), sample_weight=put(weights))
    assert_allclose(model.score_samples(X), wanted, atol=2e-3)
    for method in "predict", "predict_proba", "score_samples", "transform":
        if hasattr(model, method):
            found = getattr(model, method)(foreign)
            assert (type(found), found.device) == (type(foreign), foreign.device)
            assert_allclose(on_host(found), getattr(model, method)(X), atol=2e-4)
    for method in "score", "bic", "icl":
        assert getattr(model, method)(foreign) == pytest.approx(getattr(model, method)(X), rel=1e-5)


def test_large_integers_keep_their_digits(put):
    X = put(np.array([[100_000_001], [100_000_003]], np.int32))
    assert GaussianMixture().fit(X).covariances_.item() == pytest.approx(1, rel=1e-4)


def test_the_search_finds_the_clusters(put, rng):
    X = draw(random_mixture("diag", 2, 3, rng, spread=5), 400, rng)
    best, _ = select_mixture(put(X), [1, 2, 3], families="VVI", random_state=0)
    assert best.n_components == 2


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (MixtureImputer(random_state=0), "transform"),
        (MixtureOutlierDetector(random_state=0), "score_samples"),
        (MixtureClassifier(GaussianMixture(2, random_state=0)), "predict_proba"),
    ],
    ids=repr,
)
def test_the_other_estimators_give_numpy_s_results(put, model, method, rng):
    X = punched(draw(random_mixture("full", 2, 3, rng), 200, rng), rng)
    y = np.arange(200) % 2
    wanted = getattr(model.fit(X, y), method)(X)
    assert_array_equal(getattr(model.fit(put(X), put(y)), method)(put(X)), wanted)


def test_a_bfloat16_tensor_is_filled_as_its_float32_values_are(rng):
    X = punched(draw(random_mixture("full", 2, 3, rng), 100, rng), rng)
    tensor = pytest.importorskip("torch").tensor(X).bfloat16()
    imputer = MixtureImputer(random_state=0)
    assert_array_equal(imputer.fit_transform(tensor), imputer.fit_transform(tensor.float().numpy()))
