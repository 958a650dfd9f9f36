"""The commands that measure."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from kowairo.cli import options as o
from kowairo.cli.terminal import progress_bar, say
from kowairo.errors import UsageError
from kowairo.records.formats import Format, print_table, write

if TYPE_CHECKING:
    from kowairo.evaluation.diarization import TrackingEvaluation
    from kowairo.evaluation.transcripts import TranscriptionEvaluation

_TRACKING, _WORDS = "Who spoke when", "Who said what"


def evaluate(
    enroll: Annotated[
        Path, Argument(metavar="ENROLL", help=f"{o.LABELLED} Or, alone: conversations to track.")
    ],
    test: Annotated[
        Path | None, Argument(metavar="[TEST]", help="Other recordings with their speakers.")
    ] = None,
    rttm: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The right turns of the conversations, or a folder of such files.",
            show_default="beside each",
            rich_help_panel=_TRACKING,
        ),
    ] = None,
    collar: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="Left out on each side of a right turn's start and end.",
            show_default="0.25",
            rich_help_panel=_TRACKING,
        ),
    ] = None,
    words: Annotated[
        bool, Option("--words", help="Score transcribe's words.", rich_help_panel=_WORDS)
    ] = False,
    transcripts: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The right words: STM, or ids and texts, or a folder of .stm or .txt files.",
            show_default="the source's, or beside each",
            rich_help_panel=_WORDS,
        ),
    ] = None,
    model: o.Recogniser = None,
    language: o.Language = None,
    grammar: o.Grammar = None,
    lm: o.Lm = None,
    dictionary: o.Dictionary = None,
    speaker: o.Speaker = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with plots.")
    ] = None,
    strangers: o.Strangers = 0.05,
    form: o.FormatOption = Format.table,
    segmenter: o.SegmenterOption = None,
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
    """Measure how often speakers are confused, missed, or taken for strangers.

    With one source or with --rttm, measure the diarization error of track.

    With --words or an STM file, measure the word error and cpWER of transcribe, with any
    --model, such as one that adapt wrote.
    """
    if test and test.suffix.lower() == ".stm" and not transcripts:
        test, transcripts = None, test
    if words or transcripts or any((model, language, grammar, lm, dictionary, speaker)):
        from kowairo.evaluation.transcripts import evaluate_transcription

        if collar is not None or any(
            (rttm, report, recipe, background, structure, components, factors, bayesian)
        ):
            raise UsageError("Words are scored with no RTTM, --report or options of a library.")
        network = o.chosen_encoder(encoder, conventions)
        with (
            o.naming_library(test and enroll, run_commands, network) as names,
            progress_bar() as bar,
        ):
            heard = evaluate_transcription(
                o.read([test or enroll], channel, audio_track, run_commands),
                transcripts,
                model=model,
                language=language,
                grammar=grammar,
                lm=lm,
                dictionary=dictionary,
                speaker=speaker,
                library=names,
                segmenter=segmenter,
                encoder=network,
                progress=bar,
            )
        _print_words(heard, form)
        raise Exit(bool(heard.failures))

    if test and test.suffix.lower() == ".rttm" and not rttm:
        test, rttm = None, test
    if test is None or rttm or collar is not None:
        from kowairo.evaluation.diarization import COLLAR, evaluate_tracking

        if any((report, recipe, background, structure, components, factors, bayesian)):
            raise UsageError("--report and the model's options are not for scoring turns.")
        utterances = o.read([test or enroll], channel, audio_track, run_commands)
        network = o.chosen_encoder(encoder, conventions)
        with (
            o.naming_library(test and enroll, run_commands, network) as names,
            progress_bar() as bar,
        ):
            scored = evaluate_tracking(
                utterances,
                rttm,
                names,
                collar=COLLAR if collar is None else collar,
                segmenter=segmenter,
                encoder=network,
                progress=bar,
            )
        _print_tracking(scored, form)
        raise Exit(bool(scored.failures))

    from kowairo.evaluation import identification
    from kowairo.runtime.outputs import check_output

    if report:
        from kowairo.evaluation.page import PAGE

        check_output(report, PAGE, [enroll, test])
    utterances = o.read([test], channel, audio_track, run_commands)
    chosen = o.chosen_recipe(recipe, structure, components, factors, bayesian, background)
    network = o.chosen_encoder(encoder, conventions)
    with o.library_to_read(enroll, run_commands, network, chosen, channel, audio_track) as library:
        with progress_bar() as progress:
            result = identification.evaluate(
                library, utterances, strangers=strangers, progress=progress
            )
        for what, cause in result.failures:
            say(f"Counted as an error, {what}: {cause}")
        if form == Format.table:
            print_table(["measure", "value", "95% interval", "clips"], result.summary())
            if result.parts:
                print()
                print_table(*result.comparison())
            if pairs := result.confusions[:10]:
                print()
                print_table(["speaker", "taken for", "clips"], pairs)
        else:
            record = result.record()
            write([record], form, [name for name in record if name != "confusions"])
        if report:
            result.write_report(report)
            say(f"Wrote {report}.")
    raise Exit(bool(result.failures))


def _print_words(result: TranscriptionEvaluation, form: Format) -> None:
    from kowairo.evaluation.transcripts import COLUMNS

    for what, cause in result.failures:
        say(f"Counted as deleted, {what}: {cause}")
    records = result.records()
    if form == Format.table:
        rates = COLUMNS[1:3]
        records = [{**r} | {k: f"{r[k]:.1%}" for k in rates if r[k] is not None} for r in records]
    write(records, form, COLUMNS)
    if form == Format.table and len(result.recordings) > 1:
        say(f"Word error, with its 95% interval: {result.word_error}")


def _print_tracking(result: TrackingEvaluation, form: Format) -> None:
    from kowairo.evaluation.diarization import COLUMNS

    for what, cause in result.failures:
        say(f"Counted as missed, {what}: {cause}")
    records = result.records()
    if form == Format.table:
        shown = dict.fromkeys(COLUMNS[1:5], "{:.1%}") | {"speech": "{:.1f}"}
        records = [{**r} | {k: shown[k].format(r[k]) for k in shown if k in r} for r in records]
    write(records, form, COLUMNS)
