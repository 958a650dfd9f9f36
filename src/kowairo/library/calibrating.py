"""A library's own calibration. It keeps the strangers' evidence, and so outlives any weights."""

import warnings
from collections.abc import Sequence

import numpy as np

from kowairo.corpus import Utterance
from kowairo.library.scorer import Scorer
from kowairo.library.store import Store
from kowairo.runtime.progress import Progress
from kowairo.voices.scoring.calibration import Calibration
from kowairo.voices.scoring.decision import STRANGERS, DecisionRule
from kowairo.voices.scoring.evidence import Evidence

Limits = dict[str, list[float]]
_FIELDS = "llrs", "refined", "expected", "enrolled", "cosines"


def rule_for(scorer: Scorer, limits: Limits, strangers: float = STRANGERS) -> DecisionRule:
    return DecisionRule(scorer.recipe.settings["name"], scorer.doubts_encoder, limits, strangers)


def calibrate(
    store: Store, scorer: Scorer, strangers: Sequence[Utterance], progress: Progress
) -> int:
    clips = [e for _, e in scorer.weigh(strangers, progress) if not isinstance(e, str)]
    found = _fitted(scorer, clips)
    table = np.array(
        [[getattr(e, f) for f in _FIELDS[: 4 + bool(scorer.encoder)]] for e in clips], "f4"
    )
    with store.writing():
        reset(store)
        store.replace_models(
            "impostors", {v.id: table[..., i] for i, v in enumerate(scorer.voices)}
        )
        basis = {"weights": _usual(scorer).weights, "seconds": [e.seconds for e in clips]}
        store.put_setting("calibration", found | basis)
    return len(clips)


def reset(store: Store) -> None:
    with store.writing():
        store.replace_models("impostors", {})
        for name in "calibration", "old calibration":
            store.put_setting(name, None)


def limits(store: Store, scorer: Scorer) -> Limits:
    if store.setting("old calibration"):
        warnings.warn(
            f"{store}: an older kowairo calibrated it, for other scores, so the built-in "
            "calibration is used. Run `kowairo speakers calibrate` again, or with --reset.",
            stacklevel=3,
        )
    if (own := store.setting("calibration")) is None:
        return {}
    if own["weights"] == _usual(scorer).weights:
        return {name: own[name] for name in ("limits", "claim_limits")}
    if not (columns := list(store.every_model("impostors").values())):
        return {}
    pairs = zip(np.stack(columns, axis=-1), own["seconds"], strict=True)
    return _fitted(
        scorer,
        [
            Evidence(**dict(zip(_FIELDS, rows, strict=False)), seconds=seconds)
            for rows, seconds in pairs
        ],
    )


def _usual(scorer: Scorer) -> Calibration:
    return Calibration.of("fusion" if scorer.encoder else scorer.recipe.settings["name"])


def _fitted(scorer: Scorer, clips: Sequence[Evidence]) -> Limits:
    rule = rule_for(scorer, {})
    return _usual(scorer).limits_for(rule.calibrated(clip).evidence for clip in clips)[1]
