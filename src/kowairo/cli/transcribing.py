"""The command that turns speech into text."""

import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from kowairo.cli import options as o
from kowairo.cli.terminal import progress_bar, say
from kowairo.errors import UsageError
from kowairo.records.formats import Format, write_text
from kowairo.records.layouts import SEGMENT

if TYPE_CHECKING:
    from kowairo.corpus import Utterance
    from kowairo.transcription import Segment

_ADAPTING, _OUTPUT = "Adapting Sphinx to each speaker", "Output"
_INTERRUPTED = 130


class TextFormat(StrEnum):
    table = "table"
    txt = "txt"
    lines = "lines"
    jsonl = "jsonl"
    csv = "csv"
    srt = "srt"
    vtt = "vtt"
    json = "json"
    html = "html"


def transcribe(
    sources: o.Sources,
    model: o.Recogniser = None,
    language: o.Language = None,
    library: o.NamingLibrary = None,
    speakers: Annotated[
        int | None, Option(min=1, metavar="N", help="How many speak.", show_default="found")
    ] = None,
    no_speakers: Annotated[bool, Option("--no-speakers", help="Leave the speakers out.")] = False,
    strangers: o.Strangers = 0.05,
    form: Annotated[
        TextFormat | None,
        Option(
            "--format",
            help="txt is paragraphs to read, and json is Whisper's.",
            show_default="table, or as --out says",
            rich_help_panel=_OUTPUT,
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="PATH",
            help="Write a file, such as talk.html, or a folder with one for each recording.",
            rich_help_panel=_OUTPUT,
        ),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Replace files that exist.", rich_help_panel=_OUTPUT)
    ] = False,
    adapt: Annotated[
        bool,
        Option("--adapt", help="As they go, from past audio alone.", rich_help_panel=_ADAPTING),
    ] = False,
    two_pass: Annotated[
        bool,
        Option("--two-pass", help="On all the audio, and decode again.", rich_help_panel=_ADAPTING),
    ] = False,
    remember: Annotated[
        bool,
        Option(
            "--remember",
            help="Keep what is learned of named speakers in the library.",
            rich_help_panel=_ADAPTING,
        ),
    ] = False,
    classes: Annotated[
        str, Option(help="The MLLR classes: mdl, or a number.", rich_help_panel=_ADAPTING)
    ] = "mdl",
    dictionary: o.Dictionary = None,
    grammar: o.Grammar = None,
    lm: o.Lm = None,
    segmenter: o.SegmenterOption = None,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    rate: o.Rate = None,
    run_commands: o.RunCommands = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Write down who said what. The source - is standard input."""
    from kowairo import transcription
    from kowairo.cli.saving import check_free, save
    from kowairo.corpus import is_collection
    from kowairo.transcription.formats import render

    utterances, status = o.read(sources, channel, audio_track, run_commands, rate), 0
    form, files = _outputs(utterances, form, out)
    inputs = [*sources, library, dictionary, grammar, lm, *(u.recording for u in utterances)]
    check_free({*files.values()}, force, inputs)
    if speakers and no_speakers:
        raise UsageError("Give --speakers or --no-speakers, not both.")
    if remember and library and is_collection(library):
        raise UsageError(f"{library}: --remember needs a library's file. Make one with enroll.")

    def heard(segments: "Iterable[Segment]") -> "Iterator[Segment]":
        """Ctrl-C ends them, so that what was finished makes a whole document."""
        nonlocal status
        try:
            for segment in segments:
                if segment.error:
                    status = 1
                    say(f"{segment.id}: {segment.error}")
                else:
                    yield segment
        except KeyboardInterrupt:
            status = _INTERRUPTED

    with ExitStack() as stack:
        if remember:  # a service is stopped by this signal, and should save what it has learned
            usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, usual)
        chosen = o.chosen_encoder(encoder, conventions)
        segments = transcription.transcribe(
            utterances,
            model,
            language=language,
            speakers=speakers or not no_speakers,
            library=stack.enter_context(o.naming_library(library, run_commands, chosen)),
            adapt=adapt,
            two_pass=two_pass,
            remember=remember,
            classes=o.class_count(classes),
            strangers=strangers,
            segmenter=segmenter,
            encoder=chosen,
            grammar=grammar,
            lm=lm,
            dictionary=dictionary,
            progress=stack.enter_context(progress_bar()),
        )
        stack.enter_context(closing(segments))  # what is to be remembered needs the library open
        if form.name in Format.__members__:
            raise Exit(not SEGMENT.write(segments, form, utterances))
        if files:
            parts = defaultdict[Path, list["Utterance"]](list)
            for utterance in utterances:
                parts[files[utterance.id]].append(utterance)
            for file, own in groupby(heard(segments), lambda segment: files[segment.id]):
                save(file, render(own, form, parts[file]))
                say(f"Wrote {file}.")
        else:
            write_text(render(heard(segments), form, utterances))
    raise Exit(status)


def _outputs(
    utterances: "list[Utterance]", form: TextFormat | None, out: Path | None
) -> tuple[TextFormat, dict[str, Path]]:
    """The format, and the file of each utterance if they are to be written to files."""
    from kowairo.cli.saving import places
    from kowairo.transcription.formats import SINGLE

    named = TextFormat.__members__.get(out.suffix[1:].lower()) if out and not out.is_dir() else None
    form = form or named or (TextFormat.txt if out else TextFormat.table)
    recordings = list(dict.fromkeys(str(utterance.recording) for utterance in utterances))
    if form in SINGLE and len(recordings) > 1 and (named or not out):
        raise UsageError(f"A file of {form} is for one recording. Add --out FOLDER for several.")
    if form == TextFormat.html and utterances[0].is_live:
        raise UsageError("A page holds its recording, and a live stream leaves none.")
    if out is None:
        return form, {}
    if form.name in Format.__members__:
        raise UsageError(f"--out is for documents. To keep {form}, end the command with > FILE.")
    suffix = ".txt" if form == TextFormat.lines else f".{form}"
    files = [out] * len(recordings) if named else places(recordings, out, suffix)
    homes = dict(zip(recordings, files, strict=True))
    return form, {utterance.id: homes[str(utterance.recording)] for utterance in utterances}
