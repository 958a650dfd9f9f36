"""scikit-learn estimators over the mixture engine."""

from kowairo.estimators.bayesian import BayesianFactorMixture
from kowairo.estimators.classifier import MixtureClassifier
from kowairo.estimators.displays import ClusterDisplay, CriterionDisplay
from kowairo.estimators.factor import FactorMixture
from kowairo.estimators.gaussian import GaussianMixture
from kowairo.estimators.imputer import MixtureImputer
from kowairo.estimators.outliers import MixtureOutlierDetector
from kowairo.estimators.saving import load_estimator
from kowairo.estimators.selection import select_mixture
from kowairo.estimators.student import StudentMixture

__all__ = [
    "BayesianFactorMixture",
    "ClusterDisplay",
    "CriterionDisplay",
    "FactorMixture",
    "GaussianMixture",
    "MixtureClassifier",
    "MixtureImputer",
    "MixtureOutlierDetector",
    "StudentMixture",
    "load_estimator",
    "select_mixture",
]
