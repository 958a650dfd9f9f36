"""How long work tells its caller how far it has come."""

from collections.abc import Callable

# Called with the name of a stage, the work done in it, and the work that it has in all.
type Progress = Callable[[str, float, float], None]


def silent(stage: str, done: float, total: float) -> None:
    """The progress that nobody watches."""
