"""Tell who is speaking, on fast mixtures of Gaussians and of factor analyzers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kowairo.errors import KowairoError as KowairoError
    from kowairo.estimators import FactorMixture as FactorMixture
    from kowairo.estimators import GaussianMixture as GaussianMixture
    from kowairo.evaluation import evaluate as evaluate
    from kowairo.speakers import SpeakerLibrary as SpeakerLibrary

# Names load on first use: scikit-learn alone takes longer to import than a clip to identify.
_HOMES = {
    "FactorMixture": "estimators",
    "GaussianMixture": "estimators",
    "KowairoError": "errors",
    "SpeakerLibrary": "speakers",
    "evaluate": "evaluation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kowairo' has no attribute {name!r}")
    return getattr(import_module(f"kowairo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
