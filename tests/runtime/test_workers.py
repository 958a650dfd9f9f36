import multiprocessing
import os
import subprocess
import sys

import pytest
from support.examples import CLIPS, VOICES
from threadpoolctl import threadpool_info, threadpool_limits

from kowairo import SpeakerLibrary, track, transcribe
from kowairo.runtime import workers


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    with threadpool_limits(2):
        if blas_threads() != {2}:
            pytest.skip("needs a BLAS with threads")
        yield


@pytest.fixture
def long_jobs(monkeypatch, two_threads):
    monkeypatch.setattr(workers, "_TRIAL_SECONDS", -1)
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", -1)


def test_jobs_have_one_thread_and_the_caller_keeps_its_own(long_jobs):
    for libraries in workers.spread(lambda job: [threadpool_info()], range(4)):
        assert min(each["num_threads"] for each in libraries) == 1
        assert blas_threads() == {2}


def test_so_it_is_in_the_loop_over_each_generator(two_threads):
    library, clips = SpeakerLibrary(), [CLIPS / "ada-1.ogg", CLIPS / "ben-1.ogg"]
    library.enroll_all(VOICES)
    for results in library.identify_all(clips), track(clips, library), transcribe(clips[0]):
        assert {n for _ in results for n in blas_threads()} == {2}


def test_leaving_one_loop_does_not_end_another(long_jobs):
    first, second = (workers.spread(range, [1] * 20) for _ in range(2))
    for loop in first, first, second, second:
        next(loop)
    first.close()
    assert len(list(second)) == 18


def processes_used():
    return set(workers.spread(lambda job: [os.getpid()], range(4))) - {os.getpid()}


def report(queue):
    try:
        queue.put(processes_used())
    except AssertionError as error:
        queue.put(error)


@pytest.mark.skipif(sys.platform != "linux", reason="the child inherits the test's settings")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_daemon_such_as_a_pools_worker_does_long_jobs_itself(long_jobs):
    context = multiprocessing.get_context("fork")
    context.Process(target=report, args=[queue := context.Queue()], daemon=True).start()
    assert queue.get(timeout=60) == set()
    assert processes_used()


def test_numba_needs_no_place_for_its_cache(tmp_path):
    """Files stand where its folders would go, which stops root too."""
    (blocked := tmp_path / "__pycache__").touch()
    (tmp_path / "job.py").write_text(
        "from kowairo.runtime.compiling import compiled\n"
        "double = compiled()(lambda x: 2 * x)\n"
        "print(double(21), len(double.signatures))"
    )
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    command = [sys.executable, tmp_path / "job.py"]
    assert subprocess.check_output(command, env=os.environ | homes).split() == [b"42", b"1"]
