"""A mixture of factor analyzers, with scikit-learn's interface."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from kowairo.estimators.base import MixtureEstimator
from kowairo.estimators.checks import check_choice, check_dof, check_shaped
from kowairo.mixture.covariance import Covariance, Factored, inverse_root
from kowairo.mixture.expectations import factor_scores
from kowairo.mixture.families import FACTOR_CODES, TIES, FactorFamily
from kowairo.mixture.model import Mixture
from kowairo.runtime.arrays import Array


class FactorMixture(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MixtureEstimator):
    """A mixture of factor analyzers: each covariance is WWᵀ + Ψ, with Ψ diagonal.

    Time and memory are linear in the number of columns.

    Parameters
    ----------
    n_components : int
    n_factors : int
        The columns of W, fewer than those of the data.
    tie : {"none", "noise", "loadings", "both"}
        What the components share: nothing, Ψ, W, or both.
    family : str, optional
        One of pgmm's twelve families, such as "UCC" or "CCUU", in place of `tie`.
    dof : "fit" or float, optional
        With it, the components are Student's t, as in `StudentMixture`.
    reg_covar : float
        The least noise variance.
    loadings_init, noise_variance_init : array-like, optional
        Starting values, in the shapes of the fitted attributes. Give both or neither.
    tol, max_iter, n_init, init_params, weights_init, means_init, random_state, warm_start, \
verbose, verbose_interval
        As for `GaussianMixture`.

    Attributes
    ----------
    loadings_ : array of shape (n_components, n_features, n_factors)
        W. A shared one is repeated for each component.
    noise_variance_ : array of shape (n_components, n_features)
        The diagonal of Ψ, likewise.
    covariances_, precisions_, precisions_cholesky_ : array
        Of shape (n_components, n_features, n_features), and formed only when read.
    dof_ : array of shape (n_components,)
        With `dof`. The covariances are then scale matrices.
    collapsed_ : bool
        Whether a component has shrunk onto a few rows or equal values, where the likelihood has no
        limit. Of several starts, such a one is kept only if they all are, and then `fit` warns.
    weights_, means_, converged_, n_iter_, lower_bound_, lower_bounds_
        As for `GaussianMixture`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 12))
    >>> FactorMixture(4, n_factors=2, tie="noise").fit(X).loadings_.shape
    (4, 12, 2)
    """

    def __init__(
        self,
        n_components: int = 1,
        n_factors: int = 1,
        *,
        tie: str = "none",
        family: str | None = None,
        dof: str | float | None = None,
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        loadings_init: Any = None,
        noise_variance_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.n_factors = n_factors
        self.tie = tie
        self.family = family
        self.dof = dof
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.loadings_init = loadings_init
        self.noise_variance_init = noise_variance_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def transform(self, X: Any) -> Array:
        """The factor scores of each row, of shape (n_samples, n_factors).

        They are the factors' means given the row, averaged over the components by their
        posteriors. Unless the loadings are tied, each component has its own axes.
        """
        check_is_fitted(self)
        regressions = self._covariance().regressions
        return self._by_row(partial(factor_scores, regressions), X, width=regressions.shape[1])

    @property
    def _n_features_out(self) -> int:
        return self.loadings_.shape[2]

    @property
    def covariances_(self) -> Array:
        return self._mixture().covariance.matrices

    @property
    def precisions_(self) -> Array:
        factors = self.precisions_cholesky_
        return factors @ factors.mT

    @property
    def precisions_cholesky_(self) -> Array:
        return inverse_root(self.covariances_).mT

    def _family(self) -> FactorFamily:
        check_choice("tie", self.tie, TIES)
        code = TIES[self.tie]
        if self.family is not None:
            check_choice("family", self.family, FACTOR_CODES)
            if self.tie != "none" and self.family != code:
                raise ValueError(f"tie={self.tie!r} and family={self.family!r} differ. Give one.")
            code = self.family
        check_scalar(self.n_factors, "n_factors", Integral, min_val=1)
        if self.n_factors >= self.n_features_in_:
            raise ValueError(
                f"n_factors={self.n_factors} must be below the number of columns, "
                f"but n_features={self.n_features_in_}."
            )
        return FactorFamily(code, self.n_factors, self.reg_covar, check_dof(self.dof))

    def _given_covariance(self) -> Covariance | None:
        if self.loadings_init is None and self.noise_variance_init is None:
            return None
        if self.loadings_init is None or self.noise_variance_init is None:
            raise ValueError("Give both loadings_init and noise_variance_init, or neither.")
        shape = (self.n_components, self.n_features_in_)
        loadings = check_shaped("loadings_init", self.loadings_init, (*shape, self.n_factors))
        noise = check_shaped("noise_variance_init", self.noise_variance_init, shape)
        if noise.min() <= 0:
            raise ValueError("noise_variance_init must be positive.")
        return Factored(loadings, noise)

    def _covariance(self) -> Factored:
        return Factored(np.asarray(self.loadings_, float), np.asarray(self.noise_variance_, float))

    def _resumed(self) -> Mixture:
        """With what the family shares held once, as training needs it."""
        mixture, family = super()._resumed(), self._family()
        shares = family.shares_loadings, family.shares_noise
        pairs = zip((self.loadings_, self.noise_variance_), shares, strict=True)
        return replace(
            mixture, covariance=Factored(*(p[:1] if shared else p for p, shared in pairs))
        )

    def _set_covariance(self, covariance: Covariance) -> None:
        assert isinstance(covariance, Factored)
        self.loadings_, self.noise_variance_ = (
            np.repeat(part, len(self.means_) // len(part), axis=0)
            for part in (covariance.loadings, covariance.noise)
        )
