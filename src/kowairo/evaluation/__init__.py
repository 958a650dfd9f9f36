"""Measuring: error rates, the papers' studies, and their reports."""

from kowairo.evaluation.identification import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
