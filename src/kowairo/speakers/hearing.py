"""Utterances to features, on several threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from kowairo.corpus import Piece, Utterance, stream
from kowairo.progress import Progress
from kowairo.threads import pipelined, serial_blas, thread_count

Result = TypeVar("Result")

NO_SPEECH = "no speech"


def hear(
    utterances: Sequence[Utterance],
    rate: int,
    work: Callable[[Piece], Result],
    progress: Progress,
    stage: str = "Listening",
) -> Iterator[tuple[Piece, Result]]:
    """Each piece of the utterances, with the `work` done on it while the next is decoded."""

    def paired(piece: Piece) -> tuple[Piece, Result]:
        with serial_blas():
            return piece, work(piece)

    finished, shares = 0, dict[int, float]()
    for piece, result in pipelined(paired, stream(utterances, rate), thread_count()):
        shares[piece.index] = min(shares.get(piece.index, 0) + piece.share, 1)
        if piece.last:
            finished += 1
            del shares[piece.index]
        progress(stage, finished + sum(shares.values()), len(utterances))
        yield piece, result
