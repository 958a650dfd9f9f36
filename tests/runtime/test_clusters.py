"""On a real cluster of worker processes, on loopback."""

import os
import signal
import time

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support.commands import kowairo
from support.examples import CLIPS, TALK, VOICES
from support.sounds import RATE
from support.spoken import recordings

from kowairo import FactorMixture, GaussianMixture, SpeakerLibrary, on_cluster, train_background
from kowairo.adaptation.formats import open_model
from kowairo.corpus import read_source, stream

MEMORY = 600_000_000  # bytes a worker


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    GaussianMixture(2).fit(np.eye(4))  # compiles, so that the workers need not
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    folder = tmp_path_factory.mktemp("workers")
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            memory_limit=MEMORY,
            local_directory=folder,
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def kill_a_worker(client):
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


def test_a_fit_equals_the_local_one_though_a_worker_is_killed(client, rng, monkeypatch):
    X = rng.normal(size=(60_000, 6)) + 2 * rng.integers(4, size=(60_000, 1))
    model = FactorMixture(4, 2, tol=1e-7, max_iter=6, random_state=0)
    with pytest.warns(UserWarning, match="did not converge"):
        local = model.fit(X).covariances_
    before, chunked = set(client.run(os.getpid).values()), da.from_array(X, chunks=(4000, 6))
    monkeypatch.setattr(
        FactorMixture, "_report", lambda _, n, __: kill_a_worker(client) if n == 3 else None
    )
    with pytest.warns(UserWarning, match="did not converge"):
        np.testing.assert_allclose(model.fit(chunked).covariances_, local, atol=1e-5)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before


def test_data_larger_than_the_workers_memory_fits(client):
    before, n = set(client.run(os.getpid).values()), 12_000_000
    noise = da.random.default_rng(0).random((n, 16), chunks=(200_000, 16))
    X = noise + 5 * (da.arange(n, chunks=200_000) % 2)[:, None]
    assert X.nbytes > 2 * MEMORY
    model = GaussianMixture(2, covariance_type="diag", random_state=0).fit(X)
    np.testing.assert_allclose(np.sort(model.means_[:, 0]), [0.5, 5.5], atol=1e-3)
    np.testing.assert_allclose(model.covariances_, 1 / 12, atol=1e-3)
    assert set(client.run(os.getpid).values()) == before


def test_enroll_and_identify_give_the_local_results(client, tmp_path, monkeypatch):
    monkeypatch.chdir(VOICES.parent)  # which is not the workers' folder
    there, results = ["--scheduler", client.scheduler.address], []
    for name, extra in ("here", []), ("there", there):
        before = tasks_done(client)
        assert kowairo("enroll", tmp_path / name, "voices", *extra).status == 0
        results.append(kowairo("identify", tmp_path / name, "clips", "no.wav", "--top", 3, *extra))
        assert tasks_done(client) - before == (5 if extra else 0)
    assert results[0] == results[1]


def test_indexing_names_on_the_workers_as_it_does_here(client, tmp_path, monkeypatch):
    monkeypatch.setattr("kowairo.corpus.mapping._JOB_UTTERANCES", 1)
    results = []
    for name, extra in ("here", []), ("there", ["--scheduler", client.scheduler.address]):
        assert kowairo("enroll", tmp_path / name, VOICES / "ada", "--speaker", "ada").status == 0
        if extra:
            monkeypatch.setattr("kowairo.voices.gmm.scorer.GmmScorer._compared", None)
        assert kowairo("index", tmp_path / name, TALK, CLIPS, *extra).status == 0
        identified = kowairo("identify", tmp_path / name, CLIPS, *extra)
        results.append((kowairo("find", tmp_path / name), identified))
    assert results[0] == results[1]
    assert results[0][0].out.count(" ada\n") == 5


def test_identifying_survives_a_killed_worker(client):
    with SpeakerLibrary() as library:
        library.enroll_all(VOICES)
        clips = [(piece.samples, RATE) for piece in stream(read_source(CLIPS), RATE)] * 30
        local = [found.speaker for found in library.identify_all(clips)]
        with on_cluster(client):
            found = library.identify_all(clips)
            first = next(found)
            kill_a_worker(client)
            assert [each.speaker for each in (first, *found)] == local
    time.sleep(0.5)
    client.wait_for_workers(2)


def test_adapt_and_the_studies_give_the_local_results(client, tmp_path):
    source, runs = recordings(tmp_path), []
    (grammar := tmp_path / "g.gram").write_text("#JSGF V1.0; grammar g; public <g> = (the|we)+;")
    for name, extra in ("here", []), ("there", ["--scheduler", client.scheduler.address]):
        assert kowairo("adapt", source, "--no-check", "--out", tmp_path / name, *extra).status == 0
        report = "--report", tmp_path / f"{name}.html", "--quick", *extra
        runs.append(kowairo("study", "adaptation", source, source, "--grammar", grammar, *report))
    here, there = (open_model(tmp_path / name).model.means for name in ("here", "there"))
    np.testing.assert_allclose(there, here, atol=1e-4)
    assert runs[0].status == 0
    assert runs[0].out == runs[1].out


def test_a_background_of_ones_own_is_trained_and_enrolled_against(client, corpora, tmp_path):
    people = read_source(corpora / "crowd/enroll")
    others, enrolled = people[:200], people[200:300]
    with on_cluster(client.scheduler.address):
        report = train_background(others, tmp_path / "own.npz")
    assert (report.speakers, report.bands) == (40, ["wide", "narrow", "telephone"])
    names = {utterance.speaker for utterance in enrolled}
    tests = read_source(corpora / "crowd/test")[:640]
    with SpeakerLibrary(tmp_path / "team", background=tmp_path / "own.npz") as library:
        library.enroll_all(enrolled)
        pairs = list(zip(tests, library.identify_all(tests), strict=True))
    known = [found.candidates[0].speaker == u.speaker for u, found in pairs if u.speaker in names]
    assert np.mean(known) > 0.9
    assert np.mean([bool(found.speaker) for u, found in pairs[480:]]) < 0.08
    kowairo("enroll", tmp_path / "plain", VOICES)
    run = kowairo("enroll", tmp_path / "plain", VOICES, "--background", tmp_path / "own.npz")
    assert "cannot be compared" in run.err


def test_too_little_audio_or_a_wrong_file_is_no_background(tmp_path):
    run = kowairo("background", VOICES, "--out", tmp_path / "own.npz")
    assert run.status == 1
    assert "5 minutes of speech by 10 people" in run.err
    run = kowairo("enroll", tmp_path / "team", VOICES, "--background", CLIPS / "ada-1.ogg")
    assert "not a background model" in run.err


def test_a_cluster_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("kowairo.runtime.clusters._PATIENCE", 1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty:
        address = empty.scheduler_address
        assert "no worker" in kowairo("identify", VOICES, CLIPS, "--scheduler", address).err
    run = kowairo("identify", VOICES, CLIPS, "--scheduler", address)
    assert (run.status, run.out) == (1, "")
    assert address in run.err
