"""Time and memory at ten times the size, and on a cluster."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from subprocess import DEVNULL, Popen
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import KOWAIRO, best_time, corpus, heading, row, watched
from kowairo import Archive, Encoder, Segmenter, SpeakerLibrary, on_cluster
from kowairo.corpus import read_source, stream
from tests.support.examples import samples_of
from tests.support.sounds import write


def _measured(*arguments):
    seconds, _, megabytes = watched(*KOWAIRO, *arguments)
    return seconds, megabytes


def _heading(title):
    heading(title, "Job", "Size", "Seconds", "MB")


def hours():
    _heading("A long recording")
    speech = np.rint(32767 * samples_of(corpus("programme/programme.ogg"))).astype("<i2")
    with TemporaryDirectory() as folder:
        _measured("enroll", library := Path(folder, "team"), corpus("chapters/enroll"))
        header = write(path := Path(folder, "long.wav"), np.zeros(2)).read_bytes()[8:-8]
        for count in 1, 10:
            with path.open("wb") as file:
                file.write(b"RIFF\xff\xff\xff\xff" + header + b"\xff" * 4)  # as from a pipe
                for start in range(0, count * 3600 * 16000, len(speech)):
                    file.write(speech[: count * 3600 * 16000 - start].data)
            row("`track`", f"{count} h", *_measured("track", path))
            row("`identify`", f"{count} h", *_measured("identify", library, path))


def speakers():
    """Each is 3.5 s of the programme."""
    _heading("Many speakers")
    with TemporaryDirectory() as folder:
        audio = write(Path(folder, "a.wav"), samples_of(corpus("programme/programme.ogg")))
        for count in 500, 5000:
            rows = (f"{audio},{n},{n / 5},{n / 5 + 3.5}\n" for n in range(count))
            (table := Path(folder, "a.csv")).write_text("path,speaker,start,end\n" + "".join(rows))
            library, clips = Path(folder, str(count)), corpus("chapters/test")
            row("`enroll`", count, *_measured("enroll", library, table))
            row("`identify`, 617 clips", count, *_measured("identify", library, clips))


def files():
    """Each is a link to one of a thousand half seconds."""
    _heading("Many files")
    speech = samples_of(corpus("programme/programme.ogg"))
    with TemporaryDirectory() as folder:
        _measured("enroll", library := Path(folder, "team"), corpus("chapters/enroll"))
        clips = [write(Path(folder, f"{n}.wav"), speech[16000 * n :][:8000]) for n in range(1000)]
        for count in 10_000, 100_000:
            (many := Path(folder, str(count))).mkdir()
            for n in range(count):
                (many / f"{n}.wav").hardlink_to(clips[n % len(clips)])
            row("`identify`", count, *_measured("identify", library, many, "--format", "jsonl"))


def cluster():
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    from kowairo import FactorMixture

    heading("Ten iterations on 4,000,000 × 39 rows, 64 components", "Workers", "Seconds")
    rng = da.random.default_rng(0)
    X = rng.standard_normal((4_000_000, 39), chunks=(250_000, 39), dtype=np.float32)
    model = FactorMixture(64, 6, tol=0, max_iter=10, random_state=0)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    for count in 1, 2:
        with LocalCluster(n_workers=count, **options) as workers, Client(workers):
            wait(held := X.persist())
            FactorMixture(2, 2, max_iter=1).fit(held)  # loads the compiled code
            row(count, best_time(lambda: model.fit(held), most=1)[0])


def costs():
    """The caller's own CPU time is what a cluster cannot shorten. Starting up is left out."""
    from distributed import Client

    heading("CPU seconds an hour of audio", "Job", "The workers", "The caller", "Its share, %")
    with TemporaryDirectory() as folder, ExitStack() as stack:
        dask, contact = [sys.executable, "-m", "dask"], Path(folder, "scheduler.json")
        for role in ["scheduler", "--port", "0"], ["worker", "--nworkers", "2", "--nthreads", "1"]:
            options = "--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", contact
            stack.callback(Popen([*dask, *role, *options], stderr=DEVNULL).terminate)
        (client := stack.enter_context(Client(scheduler_file=contact))).wait_for_workers(2)
        stack.enter_context(on_cluster(client))
        library = SpeakerLibrary(Path(folder, "a"), encoder=Encoder.find() or "none")
        segmenter = Segmenter.find() or "none"
        for job, part, work in [
            ("enroll", "crowd/enroll", stack.enter_context(library).enroll_all),
            ("identify", "crowd/test", lambda clips: list(library.identify_all(clips))),
            ("index", "panels", lambda files: Archive(library).index(files, segmenter=segmenter)),
        ]:
            source = read_source(corpus(part))
            hours = sum(len(piece.samples) for piece in stream(source, 8000)) / 8000 / 3600

            def clocks():
                return np.array([sum(client.run(time.process_time).values()), time.process_time()])

            if job == "index":  # the first one also makes a voiceprint of each enrolled speaker
                work(corpus("talks/ES2004a.ogg"))
            before = clocks()
            work(source)
            spent = clocks() - before
            row(f"`{job}`", *(spent / hours), 100 * spent[1] / spent.sum())


TABLES = [hours, speakers, files, cluster, costs]
