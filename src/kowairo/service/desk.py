"""What the service keeps between requests."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

from fastapi import Depends, Request, UploadFile

from kowairo.archive import Archive
from kowairo.corpus import Utterance
from kowairo.corpus.utterance import Encoded
from kowairo.errors import UsageError
from kowairo.library.database import ConflictError
from kowairo.library.index.undoing import Change
from kowairo.library.results import Recording
from kowairo.library.speaker_library import SpeakerLibrary, has_speakers
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.runtime.outputs import check_folder_of
from kowairo.runtime.progress import Progress
from kowairo.service.playing import Player
from kowairo.service.uploads import Uploads

_UNDOABLE = 30  # changes


class Desk:
    """The library is open twice, so that no answer waits while a change is worked out."""

    def __init__(
        self,
        path: Path,
        model: str | PathLike[str] | None = None,
        segmenter: Segmenter | str | PathLike[str] | None = None,
        encoder: Encoder | str | PathLike[str] | None = None,
    ) -> None:
        if not path.exists():
            check_folder_of(path)
        self.path, self.model, self._segmenter = path, model, Segmenter.of(segmenter) or segmenter
        self._history, self._editing = deque[tuple[str, Change]](maxlen=_UNDOABLE), Lock()
        self._encoder = encoder
        with ExitStack() as stack:
            self.reader, self.writer = (
                Archive(stack.enter_context(SpeakerLibrary(path, encoder=encoder))) for _ in "rw"
            )
            self.player = stack.enter_context(closing(Player()))
            self.uploads = Uploads(path.with_name(f"{path.stem}-recordings"), self._index)
            self.close = stack.pop_all().close

    @cached_property
    def segmenter(self) -> Segmenter | str:
        return Segmenter.find(self._segmenter) or "none"

    def naming(self, library: SpeakerLibrary | None = None) -> dict[str, Any]:
        """The options of `track` and `transcribe`, which take a library only if it has names."""
        own = library or self.reader.library
        return {
            "library": own if has_speakers(own) else None,
            "segmenter": self.segmenter,
            "encoder": own.encoder or self._encoder,
        }

    @contextmanager
    def changing(self, what: str) -> Iterator[Archive]:
        """`what` was done in the block can be undone."""
        with self._editing:
            with self.writer.undoable() as change:
                yield self.writer
            self._history.append((what, change))

    @contextmanager
    def erasing(self) -> Iterator[Archive]:
        """No earlier change is remembered, since undoing one might bring something back."""
        with self._editing:
            yield self.writer
            self._history.clear()

    @property
    def last_change(self) -> str | None:
        return next((what for what, _ in list(self._history)[-1:]), None)

    def undo(self) -> str:
        with self._editing:
            if not self._history:
                raise UsageError("There is nothing to undo.")
            try:
                self._history[-1][1].undo()
            except ConflictError:  # unlike a library that is busy, this will not pass
                self._history.pop()
                raise
            return self._history.pop()[0]

    def _index(self, path: Path, transcribe: bool, progress: Progress) -> Recording:
        model = self.model if transcribe else None
        (result,) = self.writer.index(
            Utterance(str(path), path),
            transcribe=transcribe,
            model=model,
            segmenter=self.segmenter,
            progress=progress,
        )
        return (
            result if result.error else replace(self.writer.recording(result), status=result.status)
        )


def clip_of(file: UploadFile) -> Utterance:
    """Its name is only what answers call it."""
    name = file.filename or "the upload"
    return Utterance(name, Encoded(file.file.read(), name))


async def _desk(request: Request) -> Desk:
    return request.app.state.desk


AtDesk = Annotated[Desk, Depends(_desk)]
