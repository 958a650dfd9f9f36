"""The commands that say who speaks in a clip."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from kowairo.cli import options as o
from kowairo.cli.terminal import progress_bar
from kowairo.records.formats import Format
from kowairo.records.layouts import IDENTIFICATION, VERIFICATION

if TYPE_CHECKING:
    from kowairo.library.results import Verification


def identify(
    library: o.ReadLibrary,
    sources: o.Sources,
    closed_set: Annotated[
        bool, Option("--closed-set", help="Always name the likeliest speaker, never unknown.")
    ] = False,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List this many candidates.", show_default="3")
    ] = None,
    strangers: o.Strangers = 0.05,
    form: o.FormatOption = Format.table,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    rate: o.Rate = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Name the speaker of each clip, or say that the voice is unknown."""
    utterances = o.read(sources, channel, audio_track, run_commands, rate)
    layout = IDENTIFICATION if top or form != Format.table else IDENTIFICATION.without("candidates")
    chosen = o.chosen_encoder(encoder, conventions)
    with o.library_to_read(library, run_commands, chosen) as opened, progress_bar() as progress:
        results = opened.identify_all(
            utterances, closed_set=closed_set, strangers=strangers, top=top or 3, progress=progress
        )
        if not layout.write(results, form):
            raise Exit(1)


def verify(
    library: o.ReadLibrary,
    name: Annotated[str, Argument(metavar="NAME", help="Whom the clips are said to be of.")],
    sources: o.Sources,
    strangers: o.Strangers = 0.05,
    form: o.FormatOption = Format.table,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    rate: o.Rate = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Check that clips are of one speaker, and exit with 1 if any is not.

    A recording of that speaker, or a cloned voice, will pass.
    """
    utterances, accepted = o.read(sources, channel, audio_track, run_commands, rate), []

    def noted(result: Verification) -> Verification:
        accepted.append(result.accepted)
        return result

    chosen = o.chosen_encoder(encoder, conventions)
    with o.library_to_read(library, run_commands, chosen) as opened, progress_bar() as progress:
        results = opened.verify_all(name, utterances, strangers=strangers, progress=progress)
        VERIFICATION.write(map(noted, results), form)
    raise Exit(not all(accepted))
