"""scikit-learn estimators over the mixture engine."""

from kowairo.estimators.bayesian import BayesianFactorMixture
from kowairo.estimators.classifier import MixtureClassifier
from kowairo.estimators.factor import FactorMixture
from kowairo.estimators.gaussian import GaussianMixture
from kowairo.estimators.saving import load_estimator
from kowairo.estimators.selection import select_mixture
from kowairo.estimators.student import StudentMixture

__all__ = [
    "BayesianFactorMixture",
    "FactorMixture",
    "GaussianMixture",
    "MixtureClassifier",
    "StudentMixture",
    "load_estimator",
    "select_mixture",
]
