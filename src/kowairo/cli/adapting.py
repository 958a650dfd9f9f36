"""The command that adapts a recogniser."""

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

_METHOD = "Method"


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
    classes: Annotated[
        str,
        Option(
            help="The MLLR classes: mdl, heldout, textbook, or a number.", rich_help_panel=_METHOD
        ),
    ] = "mdl",
    alpha: Annotated[float | None, Option(help="α of mdl.", rich_help_panel=_METHOD)] = None,
    transform: Annotated[
        str, Option(help="full, block or diagonal.", rich_help_panel=_METHOD)
    ] = "block",
    stages: Annotated[
        str | None,
        Option(help="Those that may be used, of mllr,vfs,map,weights.", rich_help_panel=_METHOD),
    ] = None,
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
    from kowairo.adaptation.choice import ALPHA, Method
    from kowairo.corpus import read_source
    from kowairo.transcription import adapting

    method = Method(
        o.class_count(classes),
        ALPHA if alpha is None else alpha,
        transform,
        None if stages is None else stages.replace(",", " ").split(),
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
            overwrite=force,
            progress=progress,
        )
    tell(report)
    record = {
        "model": str(out),
        "utterances": report.utterances,
        "seconds": report.seconds,
        "left_out": len(report.left_out),
        "classes": report.classes,
        "stages": " ".join(report.priors) or "none",
        "held_out_gain": report.gain,
    }
    write([record, *failures(report.left_out, form)], form, list(record))
    if not report.priors:
        say(f"Nothing showed that adapting helps, so {out} is unadapted. More speech may.")
    raise Exit(bool(report.left_out))


def tell(report: "Adaptation") -> None:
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
    if report.trusted is not None:
        say(f"The recogniser was sure of {report.trusted:.0%} of the words.")


def _some(names: list[str]) -> str:
    return ", ".join(names[:30]) + f" and {len(names) - 30} more" * (len(names) > 30)
