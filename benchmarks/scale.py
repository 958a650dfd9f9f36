"""Time and memory at ten times the size, and on a cluster."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import KOWAIRO, best_time, corpus, heading, row, run, watched
from kowairo.corpus import read_source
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
    """With a scheduler, the command's own CPU time is what a cluster cannot shorten."""
    from distributed import LocalCluster

    heading("CPU seconds an hour of audio", "Job", "In all", "On the calling machine")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with TemporaryDirectory() as folder, LocalCluster(n_workers=2, **options) as workers:
        for job, part in ("enroll", "crowd/enroll"), ("identify", "crowd/test"):
            hours = sum(u.end - u.start for u in read_source(corpus(part))) / 3600
            seconds = [
                run(*KOWAIRO, job, Path(folder, name), corpus(part), *extra, threads=1)[1]
                for name, extra in (("a", []), ("b", ["--scheduler", workers.scheduler_address]))
            ]
            row(f"`{job}`", *(each / hours for each in seconds))


TABLES = [hours, speakers, files, cluster, costs]
