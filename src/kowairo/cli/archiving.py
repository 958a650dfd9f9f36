"""The commands that index recordings, and find and correct their turns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

import kowairo
from kowairo.cli import documents
from kowairo.cli import options as o
from kowairo.cli.terminal import counted, progress_bar, say
from kowairo.cli.tracking import TurnFormat
from kowairo.errors import AudioError, LibraryError, UsageError
from kowairo.records.formats import Format, write_text
from kowairo.records.layouts import FOUND, INDEXED, RECORDING, SUGGESTION

if TYPE_CHECKING:
    from kowairo.library.results import IndexedTurn, Recording

app = Typer(help="List, write out or forget a library's recordings.", no_args_is_help=True)

_WHICH = "Its path, its file's name, or a folder of them."
Recordings = Annotated[list[Path] | None, Argument(metavar="[RECORDING]...", help=_WHICH)]


def index(
    library: o.Library,
    sources: o.Sources,
    transcribe: Annotated[bool, Option("--transcribe", help="Keep their words too.")] = False,
    model: o.Recogniser = None,
    language: o.Language = None,
    speakers: o.Speakers = None,
    min_speakers: o.MinSpeakers = None,
    max_speakers: o.MaxSpeakers = None,
    strangers: o.Strangers = 0.05,
    form: o.FormatOption = Format.table,
    segmenter: o.SegmenterOption = None,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
    channel: o.Channel = None,
    audio_track: o.Track = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Keep who spoke when in a library, so that each voice is named once for all recordings."""
    from kowairo.archive.indexing import indexed
    from kowairo.diarization.offline import Count

    def noted(results: Iterable[Recording]) -> Iterator[Recording]:
        for result in results:
            statuses[result.status or "failed"] += 1
            if result.status != "known" or form != Format.table:
                yield result

    utterances, statuses = o.read(sources, channel, audio_track, False), Counter[str]()
    count, chosen = (
        Count.of(speakers, min_speakers, max_speakers),
        o.chosen_encoder(encoder, conventions),
    )
    with kowairo.SpeakerLibrary(library, encoder=chosen) as opened:
        with progress_bar() as progress:
            results = indexed(
                opened,
                utterances,
                transcribe,
                model,
                language,
                count,
                segmenter,
                strangers,
                progress,
            )
            INDEXED.write(noted(results), form)
        labels = sum(not speaker.named for speaker in opened.speakers())
    say(f"Recordings: {', '.join(f'{n:,} {status}' for status, n in statuses.items())}.")
    if labels:
        say(f"{counted(labels, 'voice')} without a name. To hear and name them: kowairo serve")
    raise Exit("failed" in statuses)


def find(
    library: o.Library,
    speaker: Annotated[str | None, Option(metavar="NAME", help="A name or a label.")] = None,
    like: Annotated[Path | None, Option(metavar="CLIP", help="A sample of the voice.")] = None,
    text: Annotated[str | None, Option(metavar="WORDS", help="All of these, in one turn.")] = None,
    recording: Annotated[Path | None, Option(metavar="PATH", help=_WHICH)] = None,
    audio: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also write each turn's sound here.")
    ] = None,
    strangers: o.Strangers = 0.05,
    form: Annotated[
        TurnFormat, Option("--format", help="How to print the turns.")
    ] = TurnFormat.table,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
) -> None:
    """Print the indexed turns of a person, or with some words. With no filter, print them all."""

    def noted(found: Iterable[IndexedTurn]) -> Iterator[IndexedTurn]:
        for turn in found:
            failed.add(bool(turn.error))
            if turn.error:
                say(f"{turn.id}: {turn.error}")
            yield turn

    failed = set[bool]()
    with kowairo.SpeakerLibrary(library, encoder=o.chosen_encoder(encoder, conventions)) as opened:
        archive = kowairo.Archive(opened)
        turns = noted(
            archive.find(
                speaker, like=like, text=text, recording=recording, audio=audio, strangers=strangers
            )
        )
        if form == TurnFormat.rttm:
            write_text(_rttm(turns))
        else:
            (FOUND if audio else FOUND.without("audio")).write(turns, form)
    if not failed:
        say("No turn was found.")
    raise Exit(True in failed)


def _rttm(turns: Iterable[IndexedTurn]) -> Iterator[str]:
    """Where two recordings have one name, as in two folders, the later has its number too."""
    from kowairo.corpus import Utterance
    from kowairo.corpus.rttm import Label, file_ids, rttm_line

    owners = dict[str, str]()
    for (path, number), own in groupby(
        (t for t in turns if not t.error), lambda t: (t.id, t.recording)
    ):
        (name,) = file_ids([Utterance(path, Path(path))])
        name = name if owners.setdefault(name, path) == path else f"{name}-{number}"
        yield from (rttm_line(name, Label(t.start, t.end, str(t.speaker), t.channel)) for t in own)


def give(
    library: o.Library,
    recording: Annotated[Path, Argument(metavar="RECORDING", help="Its path, or its file's name.")],
    name: Annotated[str, Argument(metavar="NAME", help="A name or a label, or a new name.")],
    speaker: Annotated[
        str | None, Option(metavar="OLD", help="All the turns that this speaker has in it.")
    ] = None,
    at: Annotated[
        str | None, Option(metavar="TIME", help="The turn at these seconds, or at h:mm:ss.")
    ] = None,
) -> None:
    """Give a turn, or a recording's speaker, to somebody else."""
    from kowairo.corpus.table import seconds_of

    if speaker is None and at is None:
        raise UsageError("Say which: --at TIME for one turn, or --speaker for all of somebody's.")
    with kowairo.SpeakerLibrary(library) as opened:
        archive = kowairo.Archive(opened)
        turns = list(archive.find(speaker, recording=archive.recording(recording)))
        if at is not None:
            try:
                time = seconds_of(at)
            except ValueError as error:
                raise UsageError(str(error)) from None
            turns = [t for t in turns if t.start == time] or [
                t for t in turns if t.start <= time <= t.end
            ]
            if len(names := [str(turn.speaker) for turn in turns]) > 1:
                raise UsageError(f"{' and '.join(names)} both speak at {at}. Add --speaker.")
        if not turns:
            who = f"{speaker} does not speak" if speaker else "nobody speaks"
            raise LibraryError(f"{recording}: {who} {f'at {at}' if at else 'in it'}")
        archive.give(turns, name)
    say(f"Gave {counted(len(turns), 'turn')} to {name}.")


def suggest(library: o.Library, form: o.FormatOption = Format.table) -> None:
    """List the labels that may be the same person as another voice."""
    with kowairo.SpeakerLibrary(library) as opened:
        SUGGESTION.write(found := kowairo.Archive(opened).suggestions(), form)
    if not found:
        say("No two voices sound alike.")


@app.command("list")
def list_(library: o.Library, form: o.FormatOption = Format.table) -> None:
    """List the indexed recordings, with their speakers."""
    with kowairo.SpeakerLibrary(library) as opened:
        RECORDING.write(found := kowairo.Archive(opened).recordings(), form)
    if not found:
        say(f"Nothing is indexed in {library}.")


@app.command()
def transcripts(
    library: o.Library,
    recordings: Recordings = None,
    form: documents.FormatOption = None,
    out: documents.Out = None,
    force: documents.Force = False,
) -> None:
    """Write out who said what, with today's names. By default, of all that have words."""
    from kowairo.cli.saving import check_free
    from kowairo.transcription.segments import Segment

    def lines() -> Iterator[Segment]:
        for own in found.values():
            try:
                if form == "html":
                    archive.source(own, checked=True)
                yield from archive.transcript(own)
            except (AudioError, LibraryError) as error:
                yield Segment(own.id, error=str(error).removeprefix(f"{own.id}: "))

    with kowairo.SpeakerLibrary(library) as opened:
        archive = kowairo.Archive(opened)
        found = {own.number: own for which in recordings or () for own in archive.recordings(which)}
        found = found or {own.number: own for own in archive.recordings() if own.transcribed}
        if not found:
            raise LibraryError(
                f"{library}: it has no words. Run `kowairo index --transcribe` first."
            )
        sources = [archive.source(own) for own in found.values()]
        form, files = documents.outputs(sources, form, out)
        check_free({*files.values()}, force, [library, *(source.recording for source in sources)])
        raise Exit(documents.write(lines(), form, files, sources))


@app.command()
def forget(
    library: o.Library,
    recordings: Annotated[list[Path], Argument(metavar="RECORDING...", help=_WHICH)],
) -> None:
    """Erase recordings' turns, words and samples from the library. Their files stay."""
    with kowairo.SpeakerLibrary(library) as opened:
        enrolled = {speaker.name for speaker in opened.speakers() if speaker.clips}
        for each in kowairo.Archive(opened).forget(*recordings):
            say(f"Forgot {each.id}.")
        for name in (s.name for s in opened.speakers() if s.name in enrolled and not s.clips):
            say(f"`identify` no longer knows {name}. Confirm a turn of theirs by `speakers give`.")
