"""The command line: arguments in, tables out.

Commands import what they need when they run, so that `--help` loads neither NumPy nor PyAV.
"""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

from kowairo.cli import (
    adapting,
    archiving,
    evaluating,
    identifying,
    serving,
    speakers,
    studying,
    tracking,
    transcribing,
)
from kowairo.cli.terminal import say
from kowairo.errors import KowairoError, UsageError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(speakers.enroll, identifying.identify, identifying.verify, tracking.track),
    *(archiving.index, archiving.find, serving.serve),
    *(adapting.adapt, transcribing.transcribe, evaluating.evaluate, speakers.background),
):
    app.command(no_args_is_help=True)(command)
speakers.app.command(no_args_is_help=True)(archiving.give)
speakers.app.command(no_args_is_help=True)(archiving.suggest)
app.command()(adapting.prompts)
app.add_typer(speakers.app, name="speakers")
app.add_typer(archiving.app, name="recordings")
app.add_typer(studying.app, name="study")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("kowairo", version("kowairo"))
        raise typer.Exit


@app.callback()
def _kowairo(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Tell who is speaking, and adapt a speech recogniser to them.

    Try: kowairo identify examples/voices examples/clips
    """


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 if some input failed, and 2 on wrong usage."""
    if arguments is None:  # the process is ours
        # Searching what is imported for cycles, then and at the end, would take 0.3 s.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"Note: {message}")
            app(arguments, prog_name="kowairo")
    except KowairoError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except SystemError as error:  # Numba passes Ctrl-C on in this form
        if not isinstance(error.__cause__, KeyboardInterrupt):
            raise
        sys.exit(130)
    except OSError as error:
        say(f"Error: {error.filename or 'the output'}: {error.strerror}")
        sys.exit(1)
