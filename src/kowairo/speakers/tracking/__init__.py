"""Who spoke when: in a whole recording, or in a stream as it arrives."""

from kowairo.speakers.tracking.recordings import track
from kowairo.speakers.tracking.turns import Turn

__all__ = ["Turn", "track"]
