"""A mixture of factor analyzers that chooses its own size."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from kowairo.estimators.factor import FactorMixture
from kowairo.mixture import bayes, em
from kowairo.mixture.model import Mixture
from kowairo.mixture.rows import Rows


class BayesianFactorMixture(FactorMixture):
    """Variational Bayes, which drops the components and factors that the data does not need.

    It holds a d×d matrix for each component while it fits, which `FactorMixture` does not.

    Parameters
    ----------
    n_components, n_factors : int
        The most that there may be. Start generously.
    tie, reg_covar, tol, max_iter, n_init, init_params, random_state, verbose, verbose_interval
        As for `FactorMixture`.

    Attributes
    ----------
    n_components_, n_factors_ : int
        Those that it chose.
    component_factors_ : array of shape (n_components_,)
        The factors that each component uses. `n_factors_` is the most of them.
    lower_bound_, lower_bounds_ : float, list of float
        The variational bound on the log evidence, a row: at the end, and after each step.
    weights_, means_, loadings_, noise_variance_
        The posterior means, by which rows are scored.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 8)) + 0.3 * rng.normal(size=(500, 8))
    >>> X[250:] += 10
    >>> model = BayesianFactorMixture(6, n_factors=5, random_state=0).fit(X)
    >>> model.n_components_, model.n_factors_
    (2, 2)
    """

    # What FactorMixture takes as parameters, and this does not
    family = weights_init = means_init = loadings_init = noise_variance_init = None
    warm_start = _learns_online = False

    def __init__(
        self,
        n_components: int = 1,
        n_factors: int = 1,
        *,
        tie: str = "none",
        tol: float = 1e-4,
        reg_covar: float = 1e-6,
        max_iter: int = 300,
        n_init: int = 1,
        init_params: str = "kmeans",
        random_state: Any = None,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.n_factors = n_factors
        self.tie = tie
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.random_state = random_state
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @property
    def n_parameters_(self) -> int:
        check_is_fitted(self)
        return replace(self._family(), n_factors=self.n_factors_).n_parameters(*self.means_.shape)

    def _start(
        self, rows: Rows, attempt: int, best: em.Fit | None, rng: np.random.Generator
    ) -> Mixture:
        return super()._start(rows, attempt, None, rng)  # the best so far has shrunk

    def _run(self, mixture: Mixture, rows: Rows, bound: float) -> em.Fit:
        return bayes.fit(
            mixture, rows, self.reg_covar, max_iter=self.max_iter, tol=self.tol, report=self._report
        )

    def _keep(self, fit: em.Fit) -> None:
        super()._keep(fit)
        if isinstance(fit, bayes.BayesFit):
            self.component_factors_ = fit.factors
            self.n_components_, self.n_factors_ = len(fit.factors), int(fit.factors.max())
