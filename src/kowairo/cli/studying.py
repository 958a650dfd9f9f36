"""The commands that rerun the papers' experiments."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from kowairo.cli import options as o
from kowairo.cli.terminal import progress_bar, say
from kowairo.records.formats import Format, write

if TYPE_CHECKING:
    from kowairo.evaluation.study import StudyResult

app = Typer(help="Rerun the papers' experiments on your own corpus.", no_args_is_help=True)

Report = Annotated[
    Path, Option(metavar="FILE.html", help="The page to write. Its numbers go beside it, as CSV.")
]
Quick = Annotated[bool, Option("--quick", help="A small grid, for a first look.")]


@app.command(no_args_is_help=True)
def sharing(
    enroll: Annotated[Path, Argument(metavar="ENROLL", help="Recordings with their speakers.")],
    test: Annotated[Path, Argument(metavar="TEST", help="Other recordings of those speakers.")],
    report: Report,
    quick: Quick = False,
    form: o.FormatOption = Format.table,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Speaker identification with each sharing structure, before and after MCE.

    After an interruption, the same command carries on.
    """
    from kowairo.evaluation.sharing import COLUMNS, study_sharing

    training, testing = (
        o.read([source], channel, audio_track, run_commands) for source in (enroll, test)
    )
    with progress_bar() as progress:
        result = study_sharing(training, testing, report, quick=quick, progress=progress)
    _conclude(result, report, form, COLUMNS)


@app.command(no_args_is_help=True)
def adaptation(
    adapt: Annotated[Path, Argument(metavar="ADAPT", help="Recordings with their transcripts.")],
    test: Annotated[Path, Argument(metavar="TEST", help="Others, of the same speakers.")],
    report: Report,
    quick: Quick = False,
    model: o.Model = None,
    dictionary: o.Dictionary = None,
    speaker: o.Speaker = None,
    alpha: Annotated[
        float | None,
        Option(
            min=0,
            help="α of the paper's criterion.",
            show_default="the best at about 100 utterances",
        ),
    ] = None,
    grammar: o.Grammar = None,
    lm: o.Lm = None,
    form: o.FormatOption = Format.table,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Word error against the amount of speech and the number of MLLR classes.

    After an interruption, the same command carries on.
    """
    from kowairo.evaluation.classes import COLUMNS, study_adaptation

    training, testing = (
        o.read([source], channel, audio_track, run_commands) for source in (adapt, test)
    )
    with progress_bar() as progress:
        result = study_adaptation(
            training,
            testing,
            report,
            model,
            speaker=speaker,
            grammar=grammar,
            lm=lm,
            dictionary=dictionary,
            alpha=alpha,
            quick=quick,
            progress=progress,
        )
    _conclude(result, report, form, COLUMNS)


def _conclude(result: StudyResult, report: Path, form: Format, columns: tuple[str, ...]) -> None:
    write(({name: row.get(name) for name in columns} for row in result.rows), form, columns)
    for what, cause in result.failures:
        say(f"Left out {what}: {cause}")
    say(f"Wrote {report} and {report.with_suffix('.csv')}.")
    raise Exit(bool(result.failures))
