"""Who said what: words joined to speakers, and adapting Sphinx, from recordings or as it goes."""

from typing import TYPE_CHECKING

import lazy_loader

from kowairo.recognisers.protocol import Word
from kowairo.recognisers.sphinx import Sphinx
from kowairo.transcription.segments import Segment

if TYPE_CHECKING:
    from kowairo.transcription.streaming import Stream
    from kowairo.transcription.transcribing import transcribe

# These two bring all that tracks speakers, which `adapt` should not wait for.
__getattr__, *_ = lazy_loader.attach(
    __name__, submod_attrs={"streaming": ["Stream"], "transcribing": ["transcribe"]}
)

__all__ = ["Segment", "Sphinx", "Stream", "Word", "transcribe"]
