"""The speaker commands with no encoder, beside the usual librosa and scikit-learn recipe."""

import json
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import KOWAIRO, best_time, corpus, heading, row, run
from kowairo import SpeakerLibrary
from kowairo.corpus import Utterance, read_source
from kowairo.corpus.utterance import Samples
from tests.support.examples import samples_of

PLAIN = "--encoder", "none"
USUAL = [sys.executable, Path(__file__).with_name("usual_recipe.py")]


def commands():
    enroll, test = corpus("crowd/enroll"), corpus("crowd/test")
    truth = {utterance.id: utterance.speaker for utterance in read_source(test)}
    heading(
        "crowd: 125 speakers, 1,000 test clips",
        "Command",
        "Seconds, one core",
        "Seconds, all cores",
        "Error",
    )

    def error(answers):
        return f"{sum(truth[key] != speaker for key, speaker in answers) / len(truth):.1%}"

    with TemporaryDirectory() as folder:
        library, models = Path(folder, "all.kowairo"), Path(folder, "models")
        cpu = run(*KOWAIRO, "enroll", Path(folder, "one.kowairo"), enroll, *PLAIN, threads=1)[1]
        row("`enroll`", cpu, run(*KOWAIRO, "enroll", library, enroll, *PLAIN)[0], "")
        command = [*USUAL, "enroll", models, enroll]
        wall = run(*command)[0]  # first, so that librosa has compiled its functions
        row(
            "The usual recipe, to enrol",
            run(*command, threads=1)[1],
            min(wall, run(*command)[0]),
            "",
        )

        command = [*KOWAIRO, "identify", library, test, "--closed-set", "--format", "jsonl"]
        _, cpu, output = run(*command, threads=1)
        answers = [(line["id"], line["speaker"]) for line in map(json.loads, output.splitlines())]
        row("`identify`", cpu, run(*command)[0], error(answers))
        command = [*USUAL, "identify", models, test]
        _, cpu, output = run(*command, threads=1)
        row(
            "The usual recipe, to identify",
            cpu,
            run(*command)[0],
            error(map(str.split, output.splitlines())),
        )

        clip = next(corpus("chapters/test").glob("*/*"))
        for name, arguments in (
            ("`identify`, one clip", ["identify", library, clip]),
            ("`--help`", ["--help"]),
        ):
            cpu = min(run(*KOWAIRO, *arguments, threads=1)[1] for _ in range(5))
            row(name, cpu, min(run(*KOWAIRO, *arguments)[0] for _ in range(5)), "")


def growth():
    heading("Adding a speaker of 30 s", "Speakers in the library", "Seconds", "MB of file")
    voice = samples_of(corpus("chapters/enroll/84"))
    with (
        TemporaryDirectory() as folder,
        SpeakerLibrary(path := Path(folder, "l"), encoder="none") as library,
    ):
        for size in 10, 1000:
            names = range(len(library.speakers()), size)
            library.enroll_all(
                [
                    Utterance(str(n), Samples(voice[None, 400 * n :][:, :64_000], 16000), str(n))
                    for n in names
                ]
            )
            times = [
                best_time(
                    partial(
                        library.enroll_all, (voice[size + i :], 16000), speaker=f"new {size} {i}"
                    ),
                    most=1,
                )[0]
                for i in range(5)
            ]
            row(len(library.speakers()), min(times), path.stat().st_size / 1e6)


TABLES = [commands, growth]
