"""Every command and its Python call on the small examples, where start-up is most of the time."""

import os
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.timing import KOWAIRO, best_time, heading, row, run
from kowairo import SpeakerLibrary, adapt, evaluate, track, transcribe

EXAMPLES = Path(__file__).parents[1] / "examples"
CLIP = "clips/ada-1.ogg"


def small():
    heading("Seconds on the examples", "Command", "First run ever", "Later", "The Python call")
    with TemporaryDirectory() as folder, chdir(shutil.copytree(EXAMPLES, Path(folder, "examples"))):
        run(*KOWAIRO, "enroll", "team", "voices")
        library = SpeakerLibrary("team")
        calls = {
            "--help": None,
            "enroll new voices": lambda: SpeakerLibrary().enroll_all("voices"),
            f"identify team {CLIP}": lambda: library.identify(CLIP),
            f"verify team ada {CLIP}": lambda: library.verify("ada", CLIP),
            "speakers list team": library.speakers,
            "speakers refine team": library.refine,
            "evaluate team voices": lambda: evaluate(library, "voices"),
            "track talk.ogg --library team": lambda: list(track("talk.ogg", library)),
            f"transcribe {CLIP} --model sphinx --no-speakers": lambda: list(
                transcribe(CLIP, "sphinx", speakers=False)
            ),
            f"transcribe {CLIP} --adapt": lambda: list(transcribe(CLIP, adapt=True)),
            "adapt voices/ada --out m --force --no-check": lambda: adapt(
                "voices/ada", "m", check=False, overwrite=True
            ),
        }
        for n, (line, call) in enumerate(calls.items()):
            times = []
            with patch.dict(os.environ, NUMBA_CACHE_DIR=str(Path(folder, str(n)))):
                for _ in range(3):
                    Path("new").unlink(missing_ok=True)
                    times.append(run(*KOWAIRO, *line.split())[0])
            row(f"`{line}`", times[0], min(times[1:]), best_time(call, 5, 2)[0] if call else "")
        library.close()


TABLES = [small]
