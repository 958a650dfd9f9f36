"""Work on every piece of a source, spread over the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from kowairo.corpus.stream import Piece, stream
from kowairo.corpus.utterance import Encoded, Recording, Samples, Utterance
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.runtime.workers import cluster, spread

type Job = list[tuple[int, Utterance]]

_JOB_UTTERANCES = 32
_JOB_BYTES = 1 << 21
_FEWEST_JOBS = 8  # that keep the workers evenly busy
_LARGEST_SENT = 1 << 26  # bytes of a file; the results of a larger one are streamed


def map_audio[Result](
    utterances: Sequence[Utterance],
    rate: int,
    work: Callable[[Array], Result],
    progress: Progress,
    stage: str = "Listening",
) -> Iterator[tuple[Piece, Result | None]]:
    """Each piece without its samples, and the `work` done on them unless it has an error.

    `work` may be sent to other processes.
    """
    heard = map_utterances(utterances, partial(_heard, rate, work))
    return reported(heard, len(utterances), progress, stage)


def map_utterances[Result](
    utterances: Sequence[Utterance],
    work: Callable[[list[Utterance]], Iterator[tuple[Piece, Result]]],
) -> Iterator[tuple[Piece, Result]]:
    """For `work` that takes all the utterances of a few recordings."""
    return spread(partial(_numbered, work), _jobs(utterances), stays=_stays)


def map_recordings[Result](
    utterances: Sequence[Utterance],
    work: Callable[[list[Utterance]], Iterator[tuple[Piece, Result]]],
) -> Iterator[tuple[Piece, Result]]:
    """For `work` that takes whole recordings, and can itself spread the pieces of a long one.

    Its results must be small, since those of a job come back at once.
    """
    jobs, fewest = _jobs(utterances), _FEWEST_JOBS
    if pool := cluster.get():  # otherwise the caller would do a seventh of the work
        jobs, fewest = _jobs(utterances, _JOB_BYTES // 8), min(fewest, pool.size)
    return spread(partial(_numbered, work), jobs, stays=lambda _: len(jobs) < max(fewest, 2))


def reported[Result](
    heard: Iterator[tuple[Piece, Result]], total: int, progress: Progress, stage: str
) -> Iterator[tuple[Piece, Result]]:
    """The same pieces, with the progress through their `total` utterances told on the way."""
    finished, shares = 0, dict[int, float]()
    for piece, result in heard:
        shares[piece.index] = min(shares.get(piece.index, 0) + piece.share, 1)
        if piece.last:
            finished += 1
            del shares[piece.index]
        progress(stage, finished + sum(shares.values()), total)
        yield piece, result


def _heard[Result](
    rate: int, work: Callable[[Array], Result], utterances: list[Utterance]
) -> Iterator[tuple[Piece, Result | None]]:
    for piece in stream(utterances, rate):
        result = None if piece.error else work(piece.samples)
        yield replace(piece, samples=piece.samples[:0].copy()), result


def _numbered[Result](
    work: Callable[[list[Utterance]], Iterator[tuple[Piece, Result]]], job: Job
) -> Iterator[tuple[Piece, Result]]:
    for piece, result in work([utterance for _, utterance in job]):
        yield replace(piece, index=job[piece.index][0]), result


def _jobs(utterances: Sequence[Utterance], most_bytes: int = _JOB_BYTES) -> list[Job]:
    """Whole recordings, so that each is decoded once, and enough of them to repay the sending."""
    by_recording: dict[Recording, Job] = {}
    for index, utterance in enumerate(utterances):
        by_recording.setdefault(utterance.recording, []).append((index, utterance.anchored()))
    jobs: list[Job] = [[]]
    size = 0
    for recording, members in by_recording.items():
        size += (own := _size(recording))
        if jobs[-1] and (size > most_bytes or len(jobs[-1]) >= _JOB_UTTERANCES):
            jobs.append([])
            size = own
        jobs[-1] += members
    return jobs


def _size(recording: Recording) -> int:
    if isinstance(recording, Samples):
        return recording.values.nbytes
    if isinstance(recording, Encoded):
        return len(recording.data)
    is_file = isinstance(recording, Path) and os.path.isfile(recording)  # noqa: PTH113
    return os.path.getsize(recording) if is_file else 0  # type: ignore[arg-type]  # noqa: PTH202


def _stays(job: Job) -> bool:
    large = _size(job[0][1].recording) > _LARGEST_SENT or len(job) > 32 * _JOB_UTTERANCES
    return large or job[0][1].is_live
