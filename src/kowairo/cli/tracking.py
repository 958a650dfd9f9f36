"""The command that says who spoke when."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from kowairo.cli import options as o
from kowairo.cli.terminal import progress_bar, say
from kowairo.errors import UsageError
from kowairo.records.formats import write_text
from kowairo.records.layouts import TURN

if TYPE_CHECKING:
    from kowairo.diarization.turns import Turn

_OUTPUT = "Output"


class TurnFormat(StrEnum):
    table = "table"
    jsonl = "jsonl"
    csv = "csv"
    rttm = "rttm"


def track(
    sources: Annotated[
        list[Path], Argument(metavar="AUDIO...", help="Recordings, or - for standard input.")
    ],
    library: o.NamingLibrary = None,
    speakers: o.Speakers = None,
    min_speakers: o.MinSpeakers = None,
    max_speakers: o.MaxSpeakers = None,
    strangers: o.Strangers = 0.05,
    form: Annotated[
        TurnFormat, Option("--format", help="How to print the turns.", rich_help_panel=_OUTPUT)
    ] = TurnFormat.table,
    rttm: Annotated[
        Path | None, Option(metavar="FILE", help="Also write RTTM.", rich_help_panel=_OUTPUT)
    ] = None,
    force: Annotated[
        bool,
        Option(
            "--force",
            help="Replace subtitles, or an RTTM that has other names.",
            rich_help_panel=_OUTPUT,
        ),
    ] = False,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE.png", help="Also draw a timeline.", rich_help_panel=_OUTPUT),
    ] = None,
    subtitles: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Print this SRT, VTT or Whisper's JSON with speakers, in place of the turns. Or "
            "a folder of them, named as the recordings are.",
            rich_help_panel=_OUTPUT,
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="Where to write the --subtitles.", rich_help_panel=_OUTPUT),
    ] = None,
    segmenter: o.SegmenterOption = None,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    rate: o.Rate = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Find who spoke when in recordings."""
    from kowairo.corpus.rttm import RTTM, Label, check_unedited, file_ids, rttm_line
    from kowairo.library import tracking
    from kowairo.runtime.outputs import check_output, growing

    utterances = o.read(sources, channel, audio_track, run_commands, rate)
    if (out and not subtitles) or (subtitles and form != TurnFormat.table):
        raise UsageError("--subtitles takes the place of --format, and --out goes with it.")
    if rttm and plot and rttm.resolve() == plot.resolve():
        raise UsageError("--rttm and --plot need two files.")
    cues = None
    if subtitles:
        from kowairo.cli.subtitling import Subtitling

        utterances = (cues := Subtitling(utterances, subtitles, out, force)).utterances
    names = [u.id for u in utterances]
    files = dict(zip(names, file_ids(utterances) if rttm or form == "rttm" else names, strict=True))
    recordings = ("/dev/stdin" if u.is_live else u.recording for u in utterances)
    inputs = [*sources, library, subtitles, segmenter, encoder, *recordings]
    if rttm:
        check_output(rttm, RTTM, inputs)
    if plot:
        from kowairo.evaluation.timeline import check_plot, plot_turns

        check_plot(plot, len(files), inputs)

    def line(turn: Turn) -> str:
        return rttm_line(
            files[turn.id], Label(turn.start, turn.end, str(turn.speaker), turn.channel)
        )

    def noted(found: Iterable[Turn]) -> Iterator[Turn]:
        for turn in found:
            turns.append(turn)
            if turn.error:
                say(f"{turn.id}: {turn.error}")
            else:
                add_line(line(turn))
            yield turn

    add_line = growing(rttm) if rttm else lambda text: None
    turns, chosen = list["Turn"](), o.chosen_encoder(encoder, conventions)
    with ExitStack() as stack:
        opened = stack.enter_context(o.naming_library(library, run_commands, chosen))
        if rttm and not force:
            check_unedited(rttm, (s.name for s in opened.speakers()) if opened else ())
        found = tracking.track(
            utterances,
            opened,
            speakers=speakers,
            min_speakers=min_speakers,
            max_speakers=max_speakers,
            segmenter=segmenter,
            encoder=chosen,
            strangers=strangers,
            progress=stack.enter_context(progress_bar()),
        )
        if plot:  # also of a stream that is interrupted
            stack.callback(
                lambda: plot_turns(turns, plot) if any(t.speaker for t in turns) else None
            )
        if cues:
            cues.write(noted(found))
        elif form == TurnFormat.rttm:
            write_text(line(turn) for turn in noted(found) if not turn.error)
        else:
            TURN.write(noted(found), form, utterances)
    for name in sorted(files.keys() - {turn.id for turn in turns}):
        say(f"{name}: no speech")
    if not turns:  # the result is empty. After a failure, older files are left as they were.
        add_line("")
        if plot:
            plot_turns([], plot)
    raise Exit(any(turn.error for turn in turns) or bool(cues and cues.failed))
