"""What a speaker library answers."""

from dataclasses import dataclass, field

from kowairo.diarization.turns import Turn


@dataclass(frozen=True)
class Speaker:
    """Somebody who is enrolled, or who has turns in the index, or both."""

    name: str  # or a label, such as "speaker-1"
    clips: int  # that are enrolled
    seconds: float  # of speech in them
    band: str | None  # the widest in which there is enough of it
    recordings: int | None = None  # that they speak in; None if nothing is indexed
    talk: float | None = None  # the seconds of their turns
    named: bool = True


@dataclass(frozen=True)
class EnrolledClip:
    id: str  # the start of its hash
    speaker: str
    seconds: float  # of speech
    source: str  # its path or id, as it was given
    path: str | None  # of its recording, in full


@dataclass(frozen=True)
class Candidate:
    speaker: str
    score: float


@dataclass(frozen=True)
class Identification:
    """Who speaks in one clip.

    `score` is the share of strangers who would fit the library less well than this clip fits its
    best candidate. `speaker` is None if the voice is unknown, or if there is an `error`.
    """

    id: str
    speaker: str | None = None
    score: float | None = None
    candidates: list[Candidate] = field(default_factory=list)
    seconds: float = 0.0  # of speech
    start: float | None = None  # of a table's row that is a part of a file
    end: float | None = None
    error: str | None = None


@dataclass(frozen=True)
class Verification:
    """Whether one clip is of the speaker that it was said to be of. It is true if `accepted`.

    `score` is the share of strangers who would fit that speaker less well.
    """

    id: str
    speaker: str | None = None
    accepted: bool = False
    score: float | None = None
    seconds: float = 0.0
    start: float | None = None
    end: float | None = None
    error: str | None = None

    def __bool__(self) -> bool:
        return self.accepted


@dataclass(frozen=True)
class Enrolment:
    """What came of enrolling."""

    speakers: list[Speaker] = field(default_factory=list)  # those of the source, as they now are
    failures: list[tuple[str, str]] = field(default_factory=list)  # a clip or name, and the cause
    notes: list[str] = field(default_factory=list)  # nothing is lost, but somebody should look


@dataclass(frozen=True)
class IndexedTurn(Turn):
    """`id` is its recording's path. It has a `score` if the name is from comparing with clips."""

    text: str | None = None
    turn: int = 0  # its number in the library
    recording: int = 0  # and its recording's
    confirmed: bool = False  # the user has said whose it is
    audio: str | None = None  # the file that its sound was written to


@dataclass(frozen=True)
class Recording:
    """One that is indexed, or that could not be and has an `error`."""

    id: str  # its path
    number: int = 0
    seconds: float = 0.0
    speakers: list[str] = field(default_factory=list)  # the most talk first
    transcribed: bool = False
    status: str | None = None  # from `index`: new, changed, transcribed, moved, copy or known
    error: str | None = None


@dataclass(frozen=True)
class Suggestion:
    """A label that may be the same person as another voice."""

    speaker: str
    like: str
    probability: float
