"""The commands that adapt a recogniser."""

import shlex
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from kowairo.cli import options as o
from kowairo.cli.terminal import counted, progress_bar, say
from kowairo.records.formats import Format, write
from kowairo.records.layouts import failures

if TYPE_CHECKING:
    from kowairo.transcription.adapting import Adaptation
    from kowairo.transcription.checking import Comparison

_METHOD = "Method"


def prompts(
    count: Annotated[int, Option(min=1, metavar="N", help="How many sentences.")] = 100,
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Also write each as a .txt file, in a new folder."),
    ] = None,
    text: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own sentences to choose from, one a line."),
    ] = None,
    model: o.Model = None,
    dictionary: o.Dictionary = None,
) -> None:
    """Print sentences to read aloud for adapt, which cover the model's phones."""
    from kowairo.adaptation import prompts

    chosen = prompts.prompts(count, out, model=model, dictionary=dictionary, text=text)
    for name, sentence in chosen.items():
        print(name, sentence)
    if len(chosen) < count:
        say(f"There are only {len(chosen)}. Give more with --text.")
    if out:
        say(f"Record each beside its text, as {out / '001.wav'} and so on. Stop wherever you like.")
        say(f"Then: kowairo adapt {shlex.quote(str(out))} --out my-model")


def adapt(
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE",
            help="One speaker's recordings, each with a .txt beside it; or a Kaldi "
            "directory, a table, or a Sphinx or HTK list.",
        ),
    ],
    out: Annotated[Path, Option(metavar="MODEL", help="Where to write the adapted model.")],
    model: o.Model = None,
    dictionary: o.Dictionary = None,
    transcripts: Annotated[
        Path | None,
        Option(help="A master label file, a Sphinx transcription, or lines of an id and its text."),
    ] = None,
    hmm_list: Annotated[Path | None, Option(help="An HTK model's tiedlist.")] = None,
    speaker: o.Speaker = None,
    limit: Annotated[
        int | None, Option(min=1, metavar="N", help="Use the first N utterances.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace a model that is at --out.")] = False,
    check: Annotated[
        bool, Option(help="Measure word error before and after, on held-out utterances.")
    ] = True,
    classes: Annotated[
        str,
        Option(
            help="The MLLR classes: mdl, heldout, textbook, or a number.", rich_help_panel=_METHOD
        ),
    ] = "mdl",
    alpha: Annotated[
        float | None,
        Option(
            help="α of mdl.",
            show_default="1000, or 30 for a small vocabulary",
            rich_help_panel=_METHOD,
        ),
    ] = None,
    transform: Annotated[
        str, Option(help="full, block or diagonal.", rich_help_panel=_METHOD)
    ] = "block",
    stages: Annotated[
        str | None,
        Option(help="Those to use, of mllr,vfs,map,weights.", rich_help_panel=_METHOD),
    ] = None,
    estimator: Annotated[
        str,
        Option(
            help="Of the transforms: map draws each class towards its parent; ml, the paper's, "
            "has no prior.",
            rich_help_panel=_METHOD,
        ),
    ] = "map",
    unsupervised: Annotated[
        bool,
        Option(
            "--unsupervised",
            help="Learn from what the recogniser hears, with no transcripts.",
            rich_help_panel=_METHOD,
        ),
    ] = False,
    grammar: o.Grammar = None,
    lm: o.Lm = None,
    form: o.FormatOption = Format.table,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Adapt a Sphinx or HTK acoustic model to one speaker."""
    from kowairo.adaptation.choice import Method
    from kowairo.corpus import read_source
    from kowairo.transcription import adapting

    method = Method(
        o.class_count(classes),
        alpha,
        transform,
        None if stages is None else stages.replace(",", " ").split(),
        estimator,
    )
    with progress_bar() as progress:
        report = adapting.adapt(
            read_source(
                source, channel=channel, track=audio_track, run_commands=run_commands, features=True
            ),
            out,
            model,
            method=method,
            dictionary=dictionary,
            transcripts=transcripts,
            hmm_list=hmm_list,
            speaker=speaker,
            limit=limit,
            unsupervised=unsupervised,
            grammar=grammar,
            lm=lm,
            check=check,
            overwrite=force,
            progress=progress,
        )
    tell(report)
    record: dict[str, object] = {
        "model": str(out),
        "utterances": report.utterances,
        "seconds": report.seconds,
        "left_out": len(report.left_out),
        "classes": report.classes,
        "stages": " ".join(report.priors) or "none",
    }
    compared = report.word_error
    if form != Format.table:
        record["held_out_gain"] = report.gain
        record["words_checked"] = compared.before.total if compared else 0
        record["error_before"] = compared and compared.before.value
        record["error_after"] = compared and compared.after.value
        record["change_low"] = compared and compared.low
        record["change_high"] = compared and compared.high
    write([record, *failures(report.left_out, form)], form, list(record))
    if not report.priors:
        left = "suited to the telephone, and no more" if report.telephone else "unadapted"
        say(f"Nothing showed that adapting helps, so {out} is {left}. More speech may.")
    elif report.unchecked:
        say(f"Word error was not checked: {report.unchecked}.")
    elif compared and form == Format.table:
        print(_verdict(compared))
    raise Exit(bool(report.left_out))


def _verdict(compared: Comparison) -> str:
    verdict = "These are too few words to be sure of a change."
    if compared.high < 0:
        verdict = "Adapting helped."
    elif compared.low > 0:
        verdict = "Adapting did harm. Check the transcripts, or keep the old model."
    change, low, high = (f"{100 * x:+.1f}" for x in (compared.change, compared.low, compared.high))
    return (
        f"\nWord error on {compared.before.total} held-out words, with 95% intervals:\n"
        f"  before  {compared.before}\n"
        f"  after   {compared.after}\n"
        f"  change  {change} points ({low} to {high})\n{verdict}"
    )


def tell(report: Adaptation) -> None:
    by_cause = defaultdict(list)
    for name, cause in report.left_out:
        by_cause[cause].append(name)
    for cause, names in by_cause.items():
        say(f"Left out {_some(names)}: {cause}")
    if unknown := report.unknown_words:
        listed = _some([f"{word} ({n})" for word, n in unknown.most_common()])
        say(f"The dictionary lacks {counted(len(unknown), 'word')}: {listed}")
        say(
            "The speech around them was used. To add them, give --dict a file of lines such as "
            '"sphinx S F IH NG K S".'
        )
    if report.telephone:
        say("This is telephone speech, so the new model is for such speech.")
    if report.trusted is not None:
        say(f"The recogniser was sure of {report.trusted:.0%} of the words.")


def _some(names: list[str]) -> str:
    return ", ".join(names[:30]) + f" and {len(names) - 30} more" * (len(names) > 30)
