"""The command that turns speech into text."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from kowairo.cli import options as o
from kowairo.cli.terminal import progress_bar, say
from kowairo.errors import UsageError
from kowairo.records.formats import Format, write_text
from kowairo.records.layouts import SEGMENT
from kowairo.runtime.text import printable

if TYPE_CHECKING:
    from kowairo.transcription import Segment

_ADAPTING = "Adapting to each speaker"


class TextFormat(StrEnum):
    table = "table"
    txt = "txt"
    jsonl = "jsonl"
    csv = "csv"
    srt = "srt"
    vtt = "vtt"


def transcribe(
    sources: o.Sources,
    model: o.Model = None,
    library: o.NamingLibrary = None,
    strangers: o.Strangers = 0.05,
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
    form: Annotated[
        TextFormat, Option("--format", help="How to print the text.")
    ] = TextFormat.table,
    segmenter: o.SegmenterOption = None,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    rate: o.Rate = None,
    run_commands: o.RunCommands = False,
) -> None:
    """Turn speech into text with PocketSphinx. The source - is standard input."""
    from kowairo import transcription
    from kowairo.corpus import is_collection
    from kowairo.corpus.subtitles import subtitles

    utterances, failed = o.read(sources, channel, audio_track, run_commands, rate), list[str]()
    if form in ("srt", "vtt") and len({utterance.recording for utterance in utterances}) > 1:
        raise UsageError("Subtitles are for one recording at a time.")
    if remember and library and is_collection(library):
        raise UsageError(f"{library}: --remember needs a library's file. Make one with enroll.")
    with_speakers = bool(library or adapt or two_pass)

    def heard(segments: "Iterable[Segment]") -> "Iterator[Segment]":
        for segment in segments:
            if segment.error:
                failed.append(segment.id)
                say(f"{segment.id}: {segment.error}")
            else:
                yield segment if with_speakers else replace(segment, speaker=None)

    with ExitStack() as stack:
        if remember:  # a service is stopped by this signal, and should save what it has learned
            usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, usual)
        chosen = o.chosen_encoder(encoder, conventions)
        segments = transcription.transcribe(
            utterances,
            model,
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
            raise Exit(not SEGMENT.write(segments, form, live=utterances[0].is_live))
        if form == TextFormat.txt:
            write_text(map(_line, heard(segments)))
        else:
            write_text(subtitles((cue for s in heard(segments) for cue in s.cues()), form))
    raise Exit(bool(failed))


def _line(segment: "Segment") -> str:
    return printable(f"{segment.speaker}: " * bool(segment.speaker) + segment.text) + "\n"
