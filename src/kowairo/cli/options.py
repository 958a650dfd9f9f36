"""The arguments and options that several commands share."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from kowairo.cli.terminal import progress_bar, say
from kowairo.errors import LibraryError, UsageError
from kowairo.records.formats import Format

if TYPE_CHECKING:
    from kowairo import Encoder, SpeakerLibrary
    from kowairo.corpus import Utterance
    from kowairo.library.results import Enrolment
    from kowairo.voices.gmm.protocols import Recipe

SOURCE = "An audio file, a folder, a Kaldi data directory, a CSV or TSV table, or a list."
LABELLED = "A library file, or recordings with their speakers, to be enrolled in memory."
_INPUT, _MODEL = "Input", "Model, for a new library"
_ENCODER, _HEARING = "Pretrained networks", "What Sphinx may hear"


Library = Annotated[Path, Argument(metavar="LIBRARY", help="The library's file.")]
ReadLibrary = Annotated[Path, Argument(metavar="LIBRARY", help=LABELLED)]
Sources = Annotated[list[Path], Argument(metavar="SOURCE...", help=SOURCE)]
FormatOption = Annotated[Format, Option("--format", help="How to print the results.")]
Strangers = Annotated[
    float, Option(metavar="SHARE", help="The share of strangers that may be given a name.")
]
Speakers = Annotated[
    int | None, Option(min=1, metavar="N", help="How many speak.", show_default="found")
]
MinSpeakers = Annotated[int | None, Option(min=1, metavar="N", help="The fewest.")]
MaxSpeakers = Annotated[int | None, Option(min=1, metavar="N", help="The most.")]
Channel = Annotated[
    int | None,
    Option(min=1, help="Use only this channel, counted from 1.", rich_help_panel=_INPUT),
]
Track = Annotated[
    int | None,
    Option("--track", min=1, help="Use only this audio track, from 1.", rich_help_panel=_INPUT),
]
Rate = Annotated[
    int | None,
    Option(
        metavar="HZ",
        help="Standard input is raw samples: mono, 16-bit, little-endian.",
        rich_help_panel=_INPUT,
    ),
]
RunCommands = Annotated[
    bool,
    Option("--run-commands", help="Run the shell commands in a wav.scp.", rich_help_panel=_INPUT),
]


def _join_cluster(context: Context, address: str | None) -> None:
    if address is not None:
        from kowairo.runtime.clusters import on_cluster

        with ExitStack() as joined:  # the context is not closed if joining fails
            logging.disable()  # Dask logs tracebacks of the faults that it also raises
            joined.callback(logging.disable, logging.NOTSET)
            joined.enter_context(on_cluster(address))
            context.with_resource(joined.pop_all())


Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS", help="Spread the work over this Dask cluster.", callback=_join_cluster
    ),
]
BackgroundOption = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="One that `kowairo background` has trained.", rich_help_panel=_MODEL
    ),
]
RecipeOption = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="default (MAP from a background model), or paper.",
        rich_help_panel=_MODEL,
    ),
]
Structure = Annotated[
    str | None,
    Option(
        "--structure",
        "--tie",
        help="For paper: what is shared (none, noise, loadings, both), a pgmm family such as "
        "UCC, or diag or full.",
        show_default="noise",
        rich_help_panel=_MODEL,
    ),
]
Components = Annotated[
    int | None, Option(help="For paper: M.", show_default="64", rich_help_panel=_MODEL)
]
Factors = Annotated[
    int | None, Option(help="For paper: q.", show_default="6", rich_help_panel=_MODEL)
]
Bayesian = Annotated[
    bool,
    Option("--bayesian", help="For paper: choose each speaker's M and q.", rich_help_panel=_MODEL),
]
NamingLibrary = Annotated[
    Path | None, Option("--library", metavar="LIBRARY", help=f"Names for the voices. {LABELLED}")
]
EncoderOption = Annotated[
    str | None,
    Option(
        "--encoder",
        metavar="FILE.onnx",
        help="The network that tells voices apart: a file, hf://OWNER/REPOSITORY/FILE or none. For "
        "a library that has one: where it now is.",
        show_default="$KOWAIRO_ENCODER, or fetched",
        rich_help_panel=_ENCODER,
    ),
]
SegmenterOption = Annotated[
    str | None,
    Option(
        "--segmenter",
        metavar="FILE.onnx",
        help="The network that finds speech, changes and overlap: a file, hf://… or none.",
        show_default="$KOWAIRO_SEGMENTER, or fetched",
        rich_help_panel=_ENCODER,
    ),
]
Conventions = Annotated[
    str | None,
    Option(
        "--encoder-conventions",
        metavar="NAME",
        help="3d-speaker or wespeaker.",
        show_default="as the file shows",
        rich_help_panel=_ENCODER,
    ),
]
Model = Annotated[
    Path | None, Option(help="The acoustic model.", show_default="PocketSphinx's English")
]
Recogniser = Annotated[
    str | None,
    Option(
        "--model",
        metavar="NAME",
        help="A Whisper on Hugging Face, such as openai/whisper-small, or its folder; sphinx, or "
        "the folder of a Sphinx model.",
        show_default="$KOWAIRO_MODEL, or openai/whisper-base",
    ),
]
Language = Annotated[
    str | None, Option(metavar="CODE", help="Such as en, de or ja.", show_default="detected")
]
Grammar = Annotated[Path | None, Option(help="A JSGF grammar.", rich_help_panel=_HEARING)]
Lm = Annotated[Path | None, Option(help="A language model.", rich_help_panel=_HEARING)]
Speaker = Annotated[str | None, Option(metavar="NAME", help="Use only this speaker's utterances.")]
Dictionary = Annotated[Path | None, Option("--dict", help="A pronouncing dictionary.")]


def class_count(classes: str) -> int | str:
    return int(classes) if classes.isdecimal() else classes


def chosen_encoder(name: str | None, conventions: str | None) -> Encoder | str | None:
    from kowairo import Encoder

    if conventions and name in (None, "none"):
        raise UsageError("--encoder-conventions goes with --encoder.")
    return name if name is None or name == "none" else Encoder.open(name, conventions)


def read(
    sources: list[Path],
    channel: int | None,
    audio_track: int | None,
    run_commands: bool,
    rate: int | None = None,
) -> list[Utterance]:
    from kowairo.corpus import read_source

    if rate is not None and list(map(str, sources)) != ["-"]:
        raise UsageError("--rate is for raw samples on standard input, which is the source -.")
    return read_source(
        sources, sample_rate=rate, channel=channel, track=audio_track, run_commands=run_commands
    )


def chosen_recipe(
    name: str | None,
    structure: str | None,
    components: int | None,
    factors: int | None,
    bayesian: bool,
    background: Path | None,
) -> str | Recipe | None:
    from kowairo import PaperRecipe
    from kowairo.voices.gmm.recipes import background_recipe

    if background and name not in (None, "default"):
        raise UsageError("--background goes with the default recipe.")
    options = {"structure": structure, "n_components": components, "n_factors": factors}
    given = {key: value for key, value in options.items() if value is not None}
    given |= {"bayesian": True} if bayesian else {}
    if given and name != "paper":
        raise UsageError(
            "--structure, --components, --factors and --bayesian go with --recipe paper."
        )
    if background:
        return background_recipe(background)
    return PaperRecipe(**given) if given else name  # type: ignore[arg-type]


@contextmanager
def library_to_read(
    path: Path,
    run_commands: bool,
    encoder: Encoder | str | None = None,
    recipe: str | Recipe | None = None,
    channel: int | None = None,
    audio_track: int | None = None,
) -> Iterator[SpeakerLibrary]:
    """A library, or a source enrolled in memory. If some of that fails, so does the command."""
    from kowairo import SpeakerLibrary
    from kowairo.corpus import is_collection

    in_memory, failed = is_collection(path), False
    with SpeakerLibrary(None if in_memory else path, recipe, encoder=encoder) as library:
        if in_memory:
            with progress_bar() as progress:
                report = library.enroll_all(
                    read([path], channel, audio_track, run_commands), progress=progress
                )
            failed = tell(report)
        elif not path.exists():
            raise LibraryError(f"{path}: there is no such library or folder")
        yield library
    if failed:
        raise Exit(1)


def naming_library(
    path: Path | None, run_commands: bool, encoder: Encoder | str | None
) -> AbstractContextManager[SpeakerLibrary | None]:
    return library_to_read(path, run_commands, encoder) if path else nullcontext()


def tell(report: Enrolment) -> bool:
    """Say what was left out or is worth a look, and return whether anything failed."""
    for what, cause in report.failures:
        say(f"Left out {what}: {cause}")
    for note in report.notes:
        say(f"Note: {note}")
    return bool(report.failures)
