"""The command that turns speech into text."""

import signal
from contextlib import ExitStack, closing
from typing import Annotated

from typer import Exit, Option

from kowairo.cli import documents
from kowairo.cli import options as o
from kowairo.cli.terminal import progress_bar
from kowairo.errors import UsageError

_ADAPTING = "Adapting Sphinx to each speaker"


def transcribe(
    sources: o.Sources,
    model: o.Recogniser = None,
    language: o.Language = None,
    library: o.NamingLibrary = None,
    speakers: o.Speakers = None,
    no_speakers: Annotated[bool, Option("--no-speakers", help="Leave the speakers out.")] = False,
    strangers: o.Strangers = 0.05,
    form: documents.FormatOption = None,
    out: documents.Out = None,
    force: documents.Force = False,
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
    from kowairo.cli.saving import check_free
    from kowairo.corpus import is_collection

    utterances = o.read(sources, channel, audio_track, run_commands, rate)
    form, files = documents.outputs(utterances, form, out)
    inputs = [*sources, library, dictionary, grammar, lm, *(u.recording for u in utterances)]
    check_free({*files.values()}, force, inputs)
    if speakers and no_speakers:
        raise UsageError("Give --speakers or --no-speakers, not both.")
    if remember and library and is_collection(library):
        raise UsageError(f"{library}: --remember needs a library's file. Make one with enroll.")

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
        status = documents.write(segments, form, files, utterances)
    raise Exit(status)
