"""A recording's sound as WAV, in a temporary folder, where a browser cannot be given its file."""

from collections import OrderedDict
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from kowairo.archive.sound import write_wavs
from kowairo.library.index.files import File

_RATE, _MOST_BYTES = 24000, 2e9  # which is eleven hours


class Player:
    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="kowairo-")
        self._recent, self._lock = OrderedDict[Path, Lock](), Lock()

    def close(self) -> None:
        self._folder.cleanup()

    def wav(self, file: File) -> Path:
        path = Path(self._folder.name, f"{file.hash.hex()}.wav")
        with self._lock:
            lock = self._recent.setdefault(path, Lock())
            self._recent.move_to_end(path)
        with lock:
            if not path.exists():
                write_wavs([file.utterance], [path], _RATE)
                self.trim(_MOST_BYTES - path.stat().st_size, path)
        return path

    def trim(self, room: float = 0, kept: Path | None = None) -> None:
        """Those that were played longest ago go first."""
        with self._lock:
            for path in reversed(self._recent):
                if path != kept and path.exists() and (room := room - path.stat().st_size) < 0:
                    path.unlink()
