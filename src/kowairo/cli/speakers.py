"""The commands that change or list a library."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import kowairo
from kowairo.cli import options as o
from kowairo.cli.terminal import counted, progress_bar, say
from kowairo.errors import UsageError
from kowairo.records.formats import Format, write
from kowairo.records.layouts import CLIP, SPEAKER, VOICE, failures

app = Typer(help="List or change a library's speakers, or its settings.", no_args_is_help=True)

Clips = Annotated[
    list[str], Argument(metavar="CLIP...", help="An id from `speakers clips`, or the file's path.")
]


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
    force: Annotated[
        bool,
        Option("--force", help="Take each name's audio to be of one person, however it sounds."),
    ] = False,
    form: o.FormatOption = Format.table,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    rate: o.Rate = None,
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
    chosen = o.chosen_recipe(recipe, structure, components, factors, bayesian, background)
    network = o.chosen_encoder(encoder, conventions)
    with (
        kowairo.SpeakerLibrary(library, chosen, encoder=network) as opened,
        progress_bar() as progress,
    ):
        utterances = o.read(sources, channel, audio_track, run_commands, rate)
        report = opened.enroll_all(
            utterances, speaker=speaker, rttm=rttm, force=force, progress=progress
        )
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
    """List the speakers, with their enrolled speech, and their recordings and talk time."""
    with o.library_to_read(library, run_commands) as opened:
        speakers = opened.speakers()
        (VOICE if any(s.recordings for s in speakers) else SPEAKER).write(speakers, form)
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
    """Erase speakers, with their turns and words. Nothing of them is left in the file."""
    if not (names or unfinished):
        raise UsageError("Name the speakers to remove.")
    with kowairo.SpeakerLibrary(library) as opened:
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
    """Give a speaker another name, or a label its first."""
    with kowairo.SpeakerLibrary(library) as opened:
        opened.rename(old, new)
    say(f"Renamed {old} to {new}.")


@app.command()
def clips(
    library: o.Library,
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None,
    form: o.FormatOption = Format.table,
) -> None:
    """List the enrolled clips, with their ids."""
    with kowairo.SpeakerLibrary(library) as opened:
        CLIP.write(opened.clips(name), form)


@app.command()
def move(library: o.Library, clips: Clips, name: Annotated[str, Argument(metavar="NAME")]) -> None:
    """Give clips to another speaker, or to a new one."""
    with kowairo.SpeakerLibrary(library) as opened:
        opened.move(clips, name)
    say(f"Moved {counted(len(set(clips)), 'clip')} to {name}.")


@app.command()
def drop(library: o.Library, clips: Clips) -> None:
    """Erase clips. Nothing of them is left in the file."""
    with kowairo.SpeakerLibrary(library) as opened:
        opened.drop(clips)
    say(f"Dropped {counted(len(set(clips)), 'clip')}.")


@app.command()
def merge(
    library: o.Library,
    source: Annotated[str, Argument(metavar="FROM")],
    target: Annotated[str, Argument(metavar="INTO")],
) -> None:
    """Join two names or labels of one person."""
    with kowairo.SpeakerLibrary(library) as opened:
        kept = opened.merge(source, target)
    say(f"Merged {source} and {target}, as {kept}.")


@app.command()
def refine(library: o.Library, form: o.FormatOption = Format.table) -> None:
    """Train the speakers against each other (MCE), if held-out clips show that it helps."""
    with kowairo.SpeakerLibrary(library) as opened, progress_bar() as progress:
        outcome = opened.refine(progress=progress)
    before, after = outcome.rates
    record = {"clips": outcome.clips, "error_before": before, "error_after": after}
    write([record | {"refined": outcome.epochs > 0}], form, [*record, "refined"])
    verdict = "The refined models are in use." if outcome.epochs else "The models are as enrolled."
    say(f"Held-out error: {before:.1%} before, {after:.1%} after. {verdict}")


@app.command("encoder")
def encoder_(
    library: o.Library,
    file: Annotated[
        str | None,
        Argument(metavar="[FILE.onnx]", help="Or hf://…, or none.", show_default="CAM++"),
    ] = None,
    sources: Annotated[
        list[Path] | None, Argument(metavar="[SOURCE]...", help="Recordings that have moved.")
    ] = None,
    rttm: Annotated[
        Path | None, Option(metavar="FILE", help="The RTTM file by which 0.2.0 enrolled them.")
    ] = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    run_commands: o.RunCommands = False,
) -> None:
    """Add or change a library's encoder, or tell it where its own has moved to."""
    moved = o.read(sources or [], channel, audio_track, run_commands)
    with kowairo.SpeakerLibrary(library) as opened, progress_bar() as progress:
        chosen = o.chosen_encoder(file, conventions) if conventions else file
        unheard = opened.set_encoder(chosen, moved, rttm=rttm, progress=progress)
        say(f"{library} now uses {opened.encoder.path if opened.encoder else 'no encoder'}.")
    if unheard:
        say(f"These go on by their mixtures, since no recording was found: {', '.join(unheard)}")
        say("If you have their recordings, run this again with the SOURCE they were enrolled from.")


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
    if bool(sources) == reset:
        raise UsageError("Give either recordings of strangers, or --reset.")
    with kowairo.SpeakerLibrary(library) as opened, progress_bar() as progress:
        strangers = o.read(sources, channel, audio_track, run_commands) if sources else None
        count = opened.calibrate(strangers, progress=progress)
    say(
        f"Calibrated on {counted(count, 'clip')}."
        if count
        else "Restored the built-in calibration."
    )
