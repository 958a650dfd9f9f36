"""A mixture of Student's t distributions, with scikit-learn's interface."""

from typing import Any

from kowairo.estimators.gaussian import GaussianMixture


class StudentMixture(GaussianMixture):
    """A mixture whose components have heavy tails, so that outliers do not pull on them.

    Parameters
    ----------
    dof : "fit" or float
        The degrees of freedom: fitted for each component, from 1 to 200, or one number for all.
    n_components, covariance_type, and the rest
        As for `GaussianMixture`.

    Attributes
    ----------
    dof_ : array of shape (n_components,)
    covariances_, precisions_, precisions_cholesky_ : array
        The scale matrices and their inverses. A component's own covariance is larger, by
        dof / (dof − 2).
    weights_, means_, collapsed_, converged_, n_iter_, lower_bound_, lower_bounds_
        As for `GaussianMixture`.

    Examples
    --------
    >>> X = [[0.9], [1.0], [1.1], [1.0], [0.8], [1.2], [500.0]]
    >>> StudentMixture().fit(X).means_.round(1).tolist()
    [[1.0]]
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        dof: str | float = "fit",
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
        super().__init__(
            n_components,
            covariance_type=covariance_type,
            tol=tol,
            reg_covar=reg_covar,
            max_iter=max_iter,
            n_init=n_init,
            init_params=init_params,
            weights_init=weights_init,
            means_init=means_init,
            precisions_init=precisions_init,
            random_state=random_state,
            warm_start=warm_start,
            verbose=verbose,
            verbose_interval=verbose_interval,
        )
        self.dof = dof
