"""Recordings that are added in the page. They are kept in a folder, and indexed one by one."""

import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PureWindowsPath
from queue import SimpleQueue
from threading import Thread
from typing import IO

from kowairo.library.results import Recording
from kowairo.runtime.progress import Progress

_NAME_BYTES = 150


@dataclass
class Job:
    name: str
    status: str = "waiting"  # then "indexing", and then "failed" or as in a `Recording`
    share: float = 0.0
    recording: int | None = None
    error: str | None = None


class Uploads:
    def __init__(self, folder: Path, index: Callable[[Path, bool, Progress], Recording]) -> None:
        self.folder, self.jobs, self._index = folder.resolve(), list[Job](), index
        self._waiting = SimpleQueue[tuple[Job, Path, bool]]()
        Thread(target=self._work, daemon=True).start()

    def add(self, name: str, content: IO[bytes], transcribe: bool) -> Job:
        path = self._new_file(name)
        try:
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
        except OSError:
            path.unlink()
            raise
        self.jobs.append(job := Job(path.name))
        self._waiting.put((job, path, transcribe))
        return job

    def clear(self) -> None:
        """Of the jobs that have ended."""
        self.jobs = [job for job in self.jobs if job.status in ("waiting", "indexing")]

    def _new_file(self, name: str) -> Path:
        """In the folder, whatever the name says, and never over another."""
        plain = Path(
            re.sub(r"[^\w .,()&'+-]", "_", PureWindowsPath(name).name).strip(" .") or "audio"
        )
        stem = plain.stem.encode()[:_NAME_BYTES].decode(errors="ignore")
        self.folder.mkdir(mode=0o700, exist_ok=True)
        for n in count(1):
            with suppress(FileExistsError):
                path = self.folder / f"{stem}{f' ({n})' * (n > 1)}{plain.suffix[:10]}"
                path.touch(0o600, exist_ok=False)
                break
        return path

    def _work(self) -> None:
        while True:
            self._run(*self._waiting.get())

    def _run(self, job: Job, path: Path, transcribe: bool) -> None:
        def progress(stage: str, done: float, total: float) -> None:
            job.share = done / total

        job.status = "indexing"
        try:
            result = self._index(path, transcribe, progress)
        except Exception as error:  # the page is told, and the next upload is still indexed
            result = Recording(str(path), error=str(error) or type(error).__name__)
        if result.error or Path(result.id) != path:
            with suppress(OSError):
                path.unlink()  # it is only what was sent
        job.recording, job.error = result.number or None, result.error
        job.share, job.status = 1.0, result.status or "failed"
