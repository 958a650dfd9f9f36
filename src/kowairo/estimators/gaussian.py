"""A mixture of Gaussians, with scikit-learn's interface."""

from dataclasses import replace
from typing import Any

import numpy as np

from kowairo.estimators.base import MixtureEstimator
from kowairo.estimators.checks import check_choice, check_dof, check_shaped
from kowairo.mixture.covariance import Covariance, Diagonal, Full
from kowairo.mixture.families import GAUSSIAN_KINDS, GAUSSIAN_NAMES, GaussianFamily
from kowairo.mixture.model import Mixture
from kowairo.runtime.arrays import Array


class GaussianMixture(MixtureEstimator):
    """A Gaussian mixture that takes the place of `sklearn.mixture.GaussianMixture`.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}, or a code of mclust's
        The fourteen codes, such as "VEV", say whether the components' volume, shape and
        orientation are equal (E), vary (V) or are the identity (I).
    tol : float
        EM stops when the mean log-likelihood changes by less than this.
    reg_covar : float
        Added to every variance.
    max_iter : int
    n_init : int
        The number of starts. The most likely result is kept.
    init_params : {"kmeans", "lbg", "k-means++", "random_from_data", "random"}
    weights_init, means_init, precisions_init : array-like, optional
        Starting values, in the shapes of the fitted attributes.
    random_state : int, RandomState or Generator, optional
    warm_start : bool
        Whether `fit` continues from the last fit.
    verbose, verbose_interval : int
        Whether to print progress, and after how many iterations.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : array
        Of shape (n_components, n_features, n_features) if full, (n_features, n_features) if tied,
        (n_components, n_features) if diag, and (n_components,) if spherical. A code that ends in
        I has the shape of diag, and any other that of full.
    collapsed_ : bool
        Whether a component has shrunk onto a few rows or equal values.
    converged_ : bool
    n_iter_ : int
    lower_bound_, lower_bounds_ : float, list of float
        The mean log-likelihood before the last update, and before each.

    Examples
    --------
    >>> X = [[0.0], [0.2], [10.0], [10.2]]
    >>> sorted(GaussianMixture(2).fit(X).means_.round(1).ravel().tolist())
    [0.1, 10.1]
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def _family(self) -> GaussianFamily:
        check_choice("covariance_type", self.covariance_type, GAUSSIAN_NAMES)
        return GaussianFamily(self.covariance_type, self.reg_covar, check_dof(self.dof))

    def _shuns_collapse(self) -> bool:
        """scikit-learn's own models keep the most likely start, as they do there."""
        return self.covariance_type not in GAUSSIAN_KINDS or self.dof is not None

    def _layout(self) -> str:
        """The one of scikit-learn's kinds whose shapes the attributes have."""
        kind = self.covariance_type
        return kind if kind in GAUSSIAN_KINDS else "diag" if kind.endswith("I") else "full"

    def _given_covariance(self) -> Covariance | None:
        if self.precisions_init is None:
            return None
        m, d, kind = self.n_components, self.n_features_in_, self._layout()
        shape = {"full": (m, d, d), "tied": (d, d), "diag": (m, d), "spherical": (m,)}[kind]
        precisions = check_shaped("precisions_init", self.precisions_init, shape)
        if kind in ("diag", "spherical"):
            if precisions.min() <= 0:
                raise ValueError("precisions_init must be positive.")
            return self._from_attribute(1 / precisions, d)
        if not np.allclose(precisions, precisions.mT) or np.linalg.eigvalsh(precisions).min() <= 0:
            raise ValueError("precisions_init must be symmetric and positive definite.")
        return self._from_attribute(np.linalg.inv(precisions), d)

    def _from_attribute(self, values: Array, d: int) -> Covariance:
        if self._layout() in ("full", "tied"):
            return Full(values.reshape(-1, d, d))
        return Diagonal(np.broadcast_to(values.reshape(len(values), -1), (len(values), d)))

    def _covariance(self) -> Covariance:
        """As in scikit-learn, rows are scored by `precisions_cholesky_`."""
        if not hasattr(self, "precisions_cholesky_"):
            return self._stated_covariance()
        d, factors = np.shape(self.means_)[1], np.asarray(self.precisions_cholesky_, float)
        if self._layout() in ("diag", "spherical"):
            return self._from_attribute(factors**-2, d)
        factors = factors.reshape(-1, d, d)
        if hasattr(self, "covariances_") and not np.tril(factors, -1).any():  # as a fit leaves them
            return Full(self._stated_covariance().matrices, factors.mT)
        return Full(np.linalg.inv(factors @ factors.mT))

    def _stated_covariance(self) -> Covariance:
        return self._from_attribute(np.asarray(self.covariances_, float), np.shape(self.means_)[1])

    def _sampled(self) -> Mixture:
        """And they are drawn by `covariances_`."""
        mixture = self._mixture()
        stated = hasattr(self, "covariances_")
        return replace(mixture, covariance=self._stated_covariance()) if stated else mixture

    def _set_covariance(self, covariance: Covariance) -> None:
        _, scales, roots = covariance.whitening
        index: Any = {"tied": 0, "spherical": np.s_[:, 0]}.get(self.covariance_type, ...)
        if scales is None:
            assert roots is not None
            values, factors, precisions = covariance.matrices, roots.mT, roots.mT @ roots
        else:
            values, factors, precisions = covariance.variances, scales, scales**2
        if self._layout() == "full" and len(values) < len(self.means_):  # EEE holds one for all
            index = np.zeros(len(self.means_), int)
        self.covariances_ = np.array(values[index])
        self.precisions_cholesky_ = np.array(factors[index], order="C")
        self.precisions_ = np.array(precisions[index])
