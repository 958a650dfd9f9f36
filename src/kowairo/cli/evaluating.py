"""The commands that measure."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from kowairo.cli import options as o
from kowairo.cli.terminal import progress_bar, say
from kowairo.records.formats import Format, print_table, write


def evaluate(
    enroll: Annotated[Path, Argument(metavar="ENROLL", help=o.LABELLED)],
    test: Annotated[Path, Argument(metavar="TEST", help="Other recordings with their speakers.")],
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with plots.")
    ] = None,
    strangers: o.Strangers = 0.05,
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
    """Measure how often speakers are confused, missed, or taken for strangers."""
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
