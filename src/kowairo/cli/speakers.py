"""The commands that change or list a library."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from kowairo.cli import options as o
from kowairo.cli.terminal import counted, progress_bar, say
from kowairo.errors import UsageError
from kowairo.records.formats import Format, write
from kowairo.records.layouts import SPEAKER, failures

app = Typer(help="List or change a library's speakers, or its settings.", no_args_is_help=True)


def enroll(
    library: o.Library,
    sources: o.Sources,
    speaker: Annotated[
        str | None,
        Option(metavar="NAME", help="Who speaks in all of them. Otherwise the sources must say."),
    ] = None,
    rttm: Annotated[
        Path | None, Option(metavar="FILE", help="An RTTM file that says who speaks when in them.")
    ] = None,
    form: o.FormatOption = Format.table,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
    recipe: o.RecipeOption = None,
    background: o.BackgroundOption = None,
    structure: o.Structure = None,
    components: o.Components = None,
    factors: o.Factors = None,
    bayesian: o.Bayesian = False,
) -> None:
    """Learn voices from recordings, into a new library or an existing one."""
    from kowairo import SpeakerLibrary

    chosen = o.chosen_recipe(recipe, structure, components, factors, bayesian, background)
    network = o.chosen_encoder(encoder, conventions)
    with SpeakerLibrary(library, chosen, encoder=network) as opened, progress_bar() as progress:
        utterances = o.read(sources, channel, audio_track, run_commands)
        report = opened.enroll_all(utterances, speaker=speaker, rttm=rttm, progress=progress)
    records = [*map(SPEAKER.record, report.speakers), *failures(report.failures, form)]
    write(records, form, SPEAKER.columns.split())
    raise Exit(o.tell(report))


def background(
    sources: o.Sources,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the model.")],
    force: Annotated[bool, Option("--force", help="Replace a file that is at --out.")] = False,
    form: o.FormatOption = Format.table,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Train a background model on recordings of many people, for enroll --background."""
    from kowairo.library.backgrounds import train_background

    with progress_bar() as progress:
        utterances = o.read(sources, channel, audio_track, run_commands)
        report = train_background(utterances, out, overwrite=force, progress=progress)
    record = {"model": str(out), "speakers": report.speakers, "seconds": report.seconds}
    write([record | {"bands": " ".join(report.bands)}], form, [*record, "bands"])
    for what, cause in report.failures:
        say(f"Left out {what}: {cause}")
    raise Exit(bool(report.failures))


@app.command("list")
def list_(
    library: o.ReadLibrary, form: o.FormatOption = Format.table, run_commands: o.RunCommands = False
) -> None:
    """List the speakers, with their clips and seconds of speech."""
    with o.library_to_read(library, run_commands) as opened:
        SPEAKER.write(speakers := opened.speakers(), form)
        if not speakers:
            say(f"Nobody is enrolled in {library}.")
        if waiting := opened.unfinished():
            listed = ", ".join(f"{name} ({clips})" for name, clips in waiting.items())
            say(f"An unfinished enrolment holds clips of {listed}.")
            say("Run it again to finish it, or erase them with `speakers remove --unfinished`.")


@app.command()
def remove(
    library: o.Library,
    names: Annotated[list[str] | None, Argument(metavar="NAME...")] = None,
    unfinished: Annotated[
        bool, Option("--unfinished", help="Erase what an interrupted enroll has kept to resume.")
    ] = False,
) -> None:
    """Erase speakers. Nothing of them is left in the file."""
    from kowairo import SpeakerLibrary

    if not (names or unfinished):
        raise UsageError("Name the speakers to remove.")
    with SpeakerLibrary(library) as opened:
        opened.remove(*names or (), unfinished=unfinished)
    say(
        f"Removed {counted(len(set(names)), 'speaker')}."
        if names
        else "Erased what was unfinished."
    )


@app.command()
def rename(
    library: o.Library,
    old: Annotated[str, Argument(metavar="OLD")],
    new: Annotated[str, Argument(metavar="NEW")],
) -> None:
    """Give a speaker another name."""
    from kowairo import SpeakerLibrary

    with SpeakerLibrary(library) as opened:
        opened.rename(old, new)
    say(f"Renamed {old} to {new}.")


@app.command()
def refine(library: o.Library, form: o.FormatOption = Format.table) -> None:
    """Train the speakers against each other (MCE), if held-out clips show that it helps."""
    from kowairo import SpeakerLibrary

    with SpeakerLibrary(library) as opened, progress_bar() as progress:
        outcome = opened.refine(progress=progress)
    before, after = outcome.rates
    record = {"clips": outcome.clips, "error_before": before, "error_after": after}
    write([record | {"refined": outcome.epochs > 0}], form, [*record, "refined"])
    verdict = "The refined models are in use." if outcome.epochs else "The models are as enrolled."
    say(f"Held-out error: {before:.1%} before, {after:.1%} after. {verdict}")


@app.command("encoder")
def encoder_(
    library: o.Library, file: Annotated[str, Argument(metavar="FILE.onnx", help="Its new place.")]
) -> None:
    """Tell a library where its encoder has moved to."""
    from kowairo import SpeakerLibrary

    with SpeakerLibrary(library, encoder=file) as opened:
        opened.record_encoder()
    say(f"{library} now uses {file}.")


@app.command()
def calibrate(
    library: o.Library,
    sources: Annotated[
        list[Path] | None,
        Argument(metavar="[SOURCE]...", help="Clips of ten or more people who are not enrolled."),
    ] = None,
    reset: Annotated[bool, Option("--reset", help="Restore the built-in calibration.")] = False,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    run_commands: o.RunCommands = False,
) -> None:
    """Fit the scores, and so the limit for unknown, to your own recordings of strangers."""
    from kowairo import SpeakerLibrary

    if bool(sources) == reset:
        raise UsageError("Give either recordings of strangers, or --reset.")
    with SpeakerLibrary(library) as opened, progress_bar() as progress:
        strangers = o.read(sources, channel, audio_track, run_commands) if sources else None
        count = opened.calibrate(strangers, progress=progress)
    say(
        f"Calibrated on {counted(count, 'clip')}."
        if count
        else "Restored the built-in calibration."
    )
