"""scikit-learn estimators over the mixture engine."""

from kowairo.estimators.factor import FactorMixture
from kowairo.estimators.gaussian import GaussianMixture

__all__ = ["FactorMixture", "GaussianMixture"]
