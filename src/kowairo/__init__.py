"""Tell who is speaking, and adapt a speech recogniser to them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kowairo.adaptation.choice import Method as Method
    from kowairo.clusters import on_cluster as on_cluster
    from kowairo.errors import KowairoError as KowairoError
    from kowairo.estimators import BayesianFactorMixture as BayesianFactorMixture
    from kowairo.estimators import FactorMixture as FactorMixture
    from kowairo.estimators import GaussianMixture as GaussianMixture
    from kowairo.estimators import MixtureClassifier as MixtureClassifier
    from kowairo.estimators import load_estimator as load_estimator
    from kowairo.estimators import select_mixture as select_mixture
    from kowairo.evaluation import evaluate as evaluate
    from kowairo.evaluation.classes import study_adaptation as study_adaptation
    from kowairo.evaluation.sharing import study_sharing as study_sharing
    from kowairo.evaluation.timeline import plot_turns as plot_turns
    from kowairo.mixture.mce import MCE as MCE
    from kowairo.speakers import Encoder as Encoder
    from kowairo.speakers import PaperRecipe as PaperRecipe
    from kowairo.speakers import SpeakerLibrary as SpeakerLibrary
    from kowairo.speakers.background_training import train_background as train_background
    from kowairo.speakers.tracking import track as track
    from kowairo.transcription import Stream as Stream
    from kowairo.transcription import transcribe as transcribe
    from kowairo.transcription.adapting import adapt as adapt

# Names load on first use: scikit-learn alone takes longer to import than a clip to identify.
_HOMES = {
    "BayesianFactorMixture": "estimators",
    "Encoder": "speakers",
    "FactorMixture": "estimators",
    "GaussianMixture": "estimators",
    "KowairoError": "errors",
    "MCE": "mixture.mce",
    "Method": "adaptation.choice",
    "MixtureClassifier": "estimators",
    "PaperRecipe": "speakers",
    "SpeakerLibrary": "speakers",
    "Stream": "transcription",
    "adapt": "transcription.adapting",
    "evaluate": "evaluation",
    "load_estimator": "estimators",
    "on_cluster": "clusters",
    "plot_turns": "evaluation.timeline",
    "select_mixture": "estimators",
    "study_adaptation": "evaluation.classes",
    "study_sharing": "evaluation.sharing",
    "track": "speakers.tracking",
    "train_background": "speakers.background_training",
    "transcribe": "transcription",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kowairo' has no attribute {name!r}")
    return getattr(import_module(f"kowairo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
