"""The index: how well it links and names, what it costs, and how it does at a thousand hours."""

import shutil
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import KOWAIRO, best_time, corpus, heading, row, run
from kowairo import Archive, SpeakerLibrary
from kowairo.corpus import read_source
from kowairo.corpus.rttm import read_rttm
from kowairo.diarization.sampling import Heard, Sampled, sampled
from kowairo.diarization.turns import Span
from kowairo.evaluation.diarization_error import diarization_errors
from kowairo.library.index.files import File
from kowairo.library.index.filing import Filer, Wording, verdicts_on
from kowairo.library.speaker_library import has_speakers, identifier_of, index_of, prepare
from kowairo.library.tracking import models_for
from kowairo.voices.linking import Voiceprint
from tests.support.examples import samples_of
from tests.support.sounds import write

ORDERS, SYSTEMS = 10, {"Both networks": None, "No encoder": "none"}


def _panels(encoder):
    """Each one's file and what is heard in it, once for all the orders."""
    paths = sorted(corpus("panels").glob("*.ogg"))
    pieces = sampled(models_for(None, None, encoder), None, read_source(paths))
    return [
        (File(paths[piece.index]).stamped().hashed(), heard) for piece, heard in pieces if heard
    ]


def _file(library, recordings):
    prepare(library)
    filer = Filer(index_of(library), 0.05)
    for file, heard in recordings:
        identifier = identifier_of(library) if has_speakers(library) else None
        filer.put(file, heard, verdicts_on(identifier, heard.speakers), None)


def _scored(library):
    """The errors under one set of labels, and how long each voice is each reader."""
    reference, found, shares = [], [], defaultdict(Counter)
    for n, recording in enumerate((archive := Archive(library)).recordings()):
        (labels,) = read_rttm(Path(recording.id).with_suffix(".rttm")).values()
        reference += [(a + 1000 * n, b + 1000 * n, name) for a, b, name, _ in labels]
        own = defaultdict(Counter)
        for turn in archive.find(recording=recording):
            found.append((turn.start + 1000 * n, turn.end + 1000 * n, turn.speaker))
            for a, b, name, _ in labels:
                own[turn.speaker][name] += max(min(b, turn.end) - max(a, turn.start), 0)
        for voice, seconds in own.items():
            shares[voice][seconds.most_common(1)[0][0]] += 1
    return diarization_errors(reference, found, 0.25), shares


def _range(values, form):
    return " to ".join(dict.fromkeys(format(value, form) for value in (min(values), max(values))))


def linking():
    readers = read_source(corpus("chapters/enroll"))
    linked, named = [], []
    for system, encoder in SYSTEMS.items():
        panels, results = _panels(encoder), []
        for seed in range(ORDERS):
            with SpeakerLibrary(encoder=encoder) as library:
                _file(library, [panels[n] for n in np.random.default_rng(seed).permutation(10)])
                errors, shares = _scored(library)
                joined = sum(len(own) > 1 for own in shares.values())
                results.append((100 * errors.error / errors.speech, errors.found, joined))
        linked.append(
            (system, *map(_range, zip(*results, strict=True), (".1f", "d", "d"), strict=True))
        )

        present = sorted({reader for own in shares.values() for reader in own})
        enrolled = {*present[::2], *sorted({u.speaker for u in readers} - {*present})[::2]}
        for when in "before", "after":
            with SpeakerLibrary(encoder=encoder) as library:
                _file(library, panels if when == "after" else [])
                library.enroll_all([u for u in readers if u.speaker in enrolled])
                _file(library, panels if when == "before" else [])
                cases = Counter()
                for voice, own in _scored(library)[1].items():
                    for reader, count in own.items():
                        cases[reader in enrolled, voice in enrolled, voice == reader] += count
            right, missed = cases[True, True, True], cases[True, False, False]
            wrong, strangers = cases[True, True, False], cases[False, True, False]
            named.append(
                (
                    system,
                    when,
                    right,
                    missed,
                    wrong,
                    f"{strangers} of {strangers + cases[False, False, False]}",
                )
            )
    heading(
        f"Panels under one set of labels, in {ORDERS} orders",
        "",
        "Error, %",
        "Voices",
        "Joining two",
    )
    for cells in linked:
        row(*cells)
    heading(
        "Their speakers, with half enrolled",
        "",
        "Enrolled",
        "Named",
        "Not",
        "Wrongly",
        "Strangers named",
    )
    for cells in named:
        row(*cells)


def cost():
    heading("Beside `track`, on panels", "", "`track`, CPU s", "`index`", "Ratio", "MB")
    with TemporaryDirectory() as folder:
        for system, encoder in SYSTEMS.items():
            library, options = Path(folder, system), ["--encoder", encoder] * bool(encoder)
            tracking, indexing = (
                run(*KOWAIRO, *command, corpus("panels"), *options)[1]
                for command in (["track"], ["index", library])
            )
            row(system, tracking, indexing, indexing / tracking, library.stat().st_size / 1e6)
        speech = samples_of(corpus("programme/programme.ogg"))
        for n in range(100):
            write(Path(folder, f"many/{n}.wav"), speech[16000 * 5 * n :][:32000])
        command = *KOWAIRO, "index", library, Path(folder, "many"), *options
        run(*command)
        print(f"\nA second run on 100 files: {min(run(*command)[0] for _ in range(3)):.2f} s")


def simulate(path, hours=1000, voices=2000):
    """Hours of six speakers, 500 turns and 10,000 words, filed by `index`'s own code.

    The prints are random. A few voices, like hosts, are in many recordings. Only the first
    recording's samples are real.
    """
    rng = np.random.default_rng(0)
    vocabulary, odds = np.array([f"word{n}" for n in range(20_000)]), 1 / np.arange(1, 20_001)
    with SpeakerLibrary(path) as library:
        Archive(library).index(corpus("panels/0-studio.ogg"))
        filer = Filer(index_of(library), 0.05)
        centres = rng.normal(size=(voices, 752 + 192)).astype("f4")
        for hour in range(hours):
            regulars = rng.choice(min(voices, 40), 4, replace=False, p=odds[:40] / odds[:40].sum())
            cast = centres[[*regulars, *np.arange(2 * hour, 2 * hour + 2) % voices]]
            cast = (cast + 0.3 * rng.normal(size=cast.shape)) / 2
            speakers = [Sampled([], None, Voiceprint(10.0, *np.split(own, [752]))) for own in cast]
            turns = [
                Span(7.2 * n, 7.2 * n + 7, int(k)) for n, k in enumerate(rng.integers(6, size=500))
            ]
            said = rng.choice(vocabulary, (500, 20), p=odds / odds.sum()).tolist()
            words = {
                n: (
                    " ".join(own),
                    [
                        (w, round(7.2 * n + i / 3, 2), round(7.2 * n + i / 3 + 0.3, 2), 0.912, True)
                        for i, w in enumerate(own)
                    ],
                )
                for n, own in enumerate(said)
            }
            file = File(Path(path).with_name(f"{hour}.mp3"), hash=hour.to_bytes(4))
            filer.put(
                file,
                Heard(3600, turns, speakers, np.zeros(90_000, "f2")),
                [None] * 6,
                Wording("en", words),
            )


@contextmanager
def _served(library):
    import httpx

    command = [*KOWAIRO, "serve", library, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield httpx.Client(base_url=server.stderr.readline().split()[1], trust_env=False)
        finally:
            server.terminate()


def large(library=None):
    from playwright.sync_api import sync_playwright

    with TemporaryDirectory() as folder:
        if library is None:
            simulate(library := Path(folder, "large"))
        (labels,) = read_rttm(corpus("panels/0-studio.rttm")).values()
        clip = min(corpus(f"chapters/test/{labels[0].speaker}").iterdir())
        heading(
            f"1,000 hours, in {Path(library).stat().st_size / 1e6:.0f} MB", "", "Lines", "Seconds"
        )
        row("`kowairo --help`", "", min(run(*KOWAIRO, "--help")[0] for _ in range(3)))
        for option, value in (
            ("--speaker", "speaker-1500"),
            ("--text", "word5000"),
            ("--like", clip),
        ):
            runs = [
                run(*KOWAIRO, "find", library, option, value, "--format", "jsonl") for _ in range(3)
            ]
            row(f"`find {option}`", runs[0][2].count("\n"), min(runs)[0])
        with SpeakerLibrary(library) as opened:
            row(
                "`like`, in Python", "", best_time(lambda: list(Archive(opened).find(like=clip)))[0]
            )

        with _served(library) as client, sync_playwright() as driver:
            page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(str(client.base_url))
            for view in (
                "recordings",
                "voices",
                "recording?recording=500",
                "search?text=word0",
                "search?speaker=speaker-5",
            ):
                times = []
                for _ in range(3):
                    page.evaluate("location.hash = '/search?text=!'")
                    page.get_by_text("Search for “!”").wait_for()
                    page.wait_for_load_state("networkidle")
                    times.append(page.evaluate(_SHOWN, view))
                row(f"The page's {view}", "", median(times) / 1000)

        for name, path in ("a new library", Path(folder, "small")), ("this one", library):
            panels = [corpus(f"panels/{name}.ogg") for name in ("1-room", "2-studio", "3-room")]
            row(f"CPU to add 12 minutes to {name}", "", run(*KOWAIRO, "index", path, *panels)[1])


_SHOWN = """async (view) => {
    const began = performance.now(), main = document.querySelector("main");
    location.hash = `/${view}`;
    await new Promise((go) => new MutationObserver(go).observe(main, { childList: true }));
    await new Promise((go) => requestAnimationFrame(() => setTimeout(go)));
    return performance.now() - began;
}"""


def http():
    heading("`identify` of a 2 s clip among 31 speakers: median ms", "Python", "Over HTTP")
    with TemporaryDirectory() as folder:
        run(*KOWAIRO, "enroll", path := Path(folder, "team"), corpus("chapters/enroll"))
        clips = [
            write(Path(folder, "clip.wav"), samples_of(utterance)[:32000]).read_bytes()
            for utterance in read_source(corpus("chapters/test"))[::6]
        ]
        with SpeakerLibrary(path) as library, _served(path) as client:
            calls = (
                library.identify,
                lambda clip: client.post("/api/identify", files={"file": clip}),
            )
            times = [[_timed(call, clip) for call in calls] for clip in clips]
        row(*(1000 * np.median(times, axis=0)))


def _timed(call, clip):
    began = time.perf_counter()
    call(clip)
    return time.perf_counter() - began


TABLES = [linking, cost, large, http]
