"""Messages and progress bars, which go to standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from kowairo.runtime.progress import Progress, silent
from kowairo.runtime.text import printable

_QUIET_SECONDS = 0.5


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, which appears once the work has taken a moment."""
    if not sys.stderr.isatty():
        yield silent
        return
    began, bar, shown = time.monotonic(), list[Any](), ""

    def report(stage: str, done: float, total: float) -> None:
        nonlocal shown
        if not bar and time.monotonic() - began > _QUIET_SECONDS:
            bar.append(stack.enter_context(_bar()))
            bar.append(bar[0].add_task(stage))
        if bar:
            if stage != shown:
                bar[0].reset(bar[1], description=(shown := stage))
            bar[0].update(bar[1], completed=done, total=total)

    with ExitStack() as stack:
        yield report


def _bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
