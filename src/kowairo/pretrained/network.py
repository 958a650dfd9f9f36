"""How a network is found: as it was asked for, as the environment says, or by default."""

import os
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from kowairo.pretrained import hub
from kowairo.pretrained.sessions import session_of

NONE = "none"


class Default(NamedTuple):
    name: str  # on the hub, with its revision
    sha256: str
    loss: str  # what it costs to go without


class MissingNetworkWarning(UserWarning):
    """A default network cannot be fetched, and the work goes on without it."""


@dataclass(frozen=True)
class Network(ABC):
    """Make one with `open`. It is only a description, so it can be sent to other processes."""

    path: Path
    sha256: str

    default: ClassVar[Default]

    @classmethod
    @abstractmethod
    def open(cls, name: str | os.PathLike[str]) -> Self:
        """Check a model, which is a path or "hf://OWNER/REPOSITORY/FILE" on Hugging Face."""

    @classmethod
    def of(cls, choice: Self | str | os.PathLike[str] | None) -> Self | None:
        """The one that was asked for, if any was. "none" asks for none."""
        if choice is None or choice == NONE:
            return None
        return choice if isinstance(choice, Network) else cls.open(choice)

    @classmethod
    def find(cls, choice: Self | str | os.PathLike[str] | None = None) -> Self | None:
        """The `choice`, else the environment's, else the default unless that cannot be had."""
        if (choice := cls.in_environment() if choice is None else choice) is not None:
            return cls.of(choice)
        try:
            return cls.open(cls.default.name)
        except hub.UnavailableError:
            kind = cls.__name__.lower()
            warnings.warn(
                f"The {kind} cannot be fetched, so {cls.default.loss}. To supply it, copy "
                f"{cls.default.name} here and name it in --{kind} or KOWAIRO_{kind.upper()}.",
                MissingNetworkWarning,
                stacklevel=1,  # one place, so that it is shown once
            )
            return None

    @classmethod
    def in_environment(cls) -> str | None:
        return os.environ.get(f"KOWAIRO_{cls.__name__.upper()}") or None

    @classmethod
    def _located(cls, name: str | os.PathLike[str]) -> Path:
        if not str(name).startswith(hub.PREFIX):
            return Path(name).absolute()
        return hub.fetch(str(name), cls.default.sha256 if name == cls.default.name else None)

    @property
    def _session(self) -> Any:
        return session_of(self.path, self.sha256)
