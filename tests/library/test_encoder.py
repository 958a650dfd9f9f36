import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from support.commands import kowairo
from support.encoders import by_hand, write_encoder
from support.examples import CLIPS, TALK, VOICES, samples_of

from kowairo import Encoder, SpeakerLibrary, evaluate
from kowairo.corpus import Utterance, read_source
from kowairo.errors import UsageError
from kowairo.library.speaker_library import identifier_of


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoded")
    run = kowairo("enroll", folder / "team", VOICES, "--encoder", write_encoder(folder / "a.onnx"))
    assert run.status == 0, run.err
    return folder


@pytest.fixture
def team(made, tmp_path):
    """A library whose encoder is its own to move."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    assert kowairo("speakers", "encoder", tmp_path / "team", tmp_path / "a.onnx").status == 0
    return tmp_path / "team"


def kaldi_filterbanks(samples, window):
    """Kaldi's recipe, written out."""
    frames = np.array([samples[t : t + 400] for t in range(0, len(samples) - 399, 160)], float)
    frames -= frames.mean(axis=1, keepdims=True)
    frames -= 0.97 * np.hstack([frames[:, :1], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * window, 512)) ** 2
    mels = 1127 * np.log1p(np.fft.rfftfreq(512, 1 / 16000) / 700)
    edges = np.linspace(1127 * np.log1p(20 / 700), mels[-1], 82)
    bank = np.array([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(80)])
    logs = np.log(np.maximum(power @ bank.T, np.finfo(np.float32).eps))
    return logs - logs.mean(axis=0)


@pytest.mark.parametrize(
    ("metadata", "option", "scale", "window"),
    [
        ({}, None, 1, np.hanning(400) ** 0.85),
        ({"framework": "3d-speaker", "sample_rate": "16000"}, None, 1, np.hanning(400) ** 0.85),
        ({"framework": "wespeaker"}, None, 32768, np.hamming(400)),
        ({}, "wespeaker", 32768, np.hamming(400)),
        ({"entry": "feats"}, None, 32768, np.hamming(400)),
        ({"entry": "feats", "framework": "3d-speaker"}, None, 1, np.hanning(400) ** 0.85),
    ],
)
def test_embeddings_follow_each_toolkits_conventions(tmp_path, metadata, option, scale, window):
    encoder = Encoder.open(write_encoder(tmp_path / "e.onnx", **metadata), option)
    samples = samples_of(CLIPS / "ada-1.ogg")
    frames = kaldi_filterbanks(scale * samples, window)
    assert np.abs(encoder.frames(samples, 16000) - frames).mean() < 1e-3
    assert encoder.embed([samples], 16000)[0] @ by_hand(frames) > 0.99999


@pytest.mark.parametrize("batch", ["N", 1])
def test_batches_do_not_change_embeddings(tmp_path, batch):
    encoder = Encoder.open(write_encoder(tmp_path / "e.onnx", shape=(batch, "T", 80)))
    samples = samples_of(CLIPS / "ben-1.ogg")
    clips = [samples[:9000], samples, samples[9000:18000], samples[20000:20200]]
    alone = [encoder.embed([clip], 16000)[0] for clip in clips]
    np.testing.assert_allclose(encoder.embed(clips, 16000), alone, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": ("N", 80)}, "not one array of"),
        ({"shape": ("N", 200, 80)}, "any number of frames"),
        ({"pooled": False}, "an output for each frame"),
        ({"framework": "nemo"}, "a model of nemo"),
        ({"sample_rate": "x"}, "its sample rate"),
        (b"", "no ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1", "no ONNX model"),
        (None, "No such file"),
    ],
)
def test_a_file_that_is_no_encoder_is_named_with_the_cause(tmp_path, options, cause):
    if isinstance(options, dict):
        write_encoder(tmp_path / "e.onnx", **options)
    elif options is not None:
        (tmp_path / "e.onnx").write_bytes(options)
    run = kowairo("enroll", tmp_path / "team", VOICES, "--encoder", tmp_path / "e.onnx")
    assert run.status == 1
    assert "e.onnx" in run.err
    assert cause in run.err
    assert not (tmp_path / "team").exists()


def test_every_command_uses_the_librarys_encoder(team, monkeypatch):
    calls, embed = [], Encoder.embed_frames
    monkeypatch.setattr(Encoder, "embed_frames", lambda *a: calls.append(1) or embed(*a))
    stranger = CLIPS / "stranger-1.ogg"
    for command in (
        ["identify", team, stranger],
        ["verify", team, "ada", CLIPS / "ada-1.ogg"],
        ["track", stranger, "--library", team],
        ["transcribe", stranger, "--library", team],
    ):
        calls.clear()
        assert kowairo(*command).status == 0
        assert calls, command


def test_speakers_are_named_and_a_stranger_is_not(team):
    lines = kowairo("identify", team, CLIPS, "--format", "jsonl", "--strangers", "0.04").lines
    assert [line["speaker"] for line in lines] == [*sorted(["ada", "ben", "chiyo"] * 2), None]


def test_an_untrained_encoder_lets_no_more_strangers_in(made, corpora):
    people = read_source(corpora / "crowd/enroll")[:120]
    named = []
    for encoder in None, made / "a.onnx":
        with SpeakerLibrary(encoder=encoder) as library:
            library.enroll_all(people[:5])
            named.append(sum(bool(found.speaker) for found in library.identify_all(people[5:])))
    assert named[1] <= named[0]


def test_the_encoder_is_spared_where_the_mixtures_are_sure(team, monkeypatch):
    monkeypatch.setattr(Encoder, "embed_frames", None)
    with SpeakerLibrary(team) as library:
        assert library.identify(CLIPS / "ben-1.ogg").speaker == "ben"
        with pytest.raises(TypeError):
            library.identify(CLIPS / "ben-1.ogg", strangers=1e-6)


def test_level_and_silence_do_not_change_the_evidence(team):
    samples = samples_of(CLIPS / "ada-1.ogg")
    with SpeakerLibrary(team) as library:
        scorer = identifier_of(library)
        usual, other = (
            scorer.evidence(scorer.tally([clip], 16000)).cosines
            for clip in (samples, np.pad(samples / 30, 80_000))
        )
    np.testing.assert_allclose(other, usual, atol=0.15)


def test_a_moved_or_changed_encoder_never_gives_scores(team, tmp_path):
    command = ["verify", team, "ada", CLIPS / "ada-1.ogg"]
    before, moved = kowairo(*command), (tmp_path / "a.onnx").rename(tmp_path / "moved.onnx")
    run = kowairo(*command)
    assert (run.status, run.out) == (1, "")
    assert "is missing" in run.err
    assert kowairo("speakers", "list", team).status == 0
    write_encoder(tmp_path / "a.onnx", seed=1)
    for extra in [], ["--encoder", tmp_path / "a.onnx"]:
        run = kowairo(*command, *extra)
        assert (run.status, run.out) == (1, "")
        assert "is another model" in run.err
    assert kowairo(*command, "--encoder", moved) == before
    assert kowairo("speakers", "encoder", team, moved).status == 0
    assert kowairo(*command) == before


def test_an_encoder_that_moved_with_its_library_is_found(team, tmp_path):
    (folder := tmp_path / "elsewhere").mkdir()
    for file in team, tmp_path / "a.onnx":
        file.rename(folder / file.name)
    assert kowairo("verify", folder / "team", "ada", CLIPS / "ada-1.ogg").status == 0


def test_an_encoder_recorded_on_windows_is_found_beside_its_library(made):
    settings = Encoder.open(made / "a.onnx").settings | {"path": r"C:\Users\ada\a.onnx"}
    assert Encoder.recorded(settings, made / "team", None).path == made / "a.onnx"


def test_a_library_keeps_the_conventions_that_it_recorded(tmp_path):
    file, team = write_encoder(tmp_path / "e.onnx", entry="feats"), tmp_path / "team"
    with SpeakerLibrary(team, encoder=Encoder.open(file, "3d-speaker")) as library:
        library.enroll("ada", VOICES / "ada")
    for given in None, file:
        with SpeakerLibrary(team, encoder=given) as library:
            assert library.encoder.conventions == "3d-speaker"
    with pytest.raises(UsageError, match="3d-speaker's conventions"):
        SpeakerLibrary(team, encoder=Encoder.open(file, "wespeaker"))


def test_a_library_without_an_encoder_refuses_one(made, tmp_path):
    kowairo("enroll", tmp_path / "plain", VOICES / "ada", "--speaker", "ada")
    run = kowairo("enroll", tmp_path / "plain", VOICES, "--encoder", made / "a.onnx")
    assert run.status == 1
    assert "speakers encoder" in run.err


def test_a_failed_first_enrolment_does_not_rule_out_an_encoder(made, tmp_path):
    assert kowairo("enroll", tmp_path / "team", tmp_path / "no.wav", "--speaker", "ada").status == 1
    assert kowairo("enroll", tmp_path / "team", VOICES, "--encoder", made / "a.onnx").status == 0
    with SpeakerLibrary(tmp_path / "team") as library:
        assert library.encoder.path == made / "a.onnx"


def test_embeddings_are_kept_for_each_clip_and_go_with_their_speaker(team):
    def kept():
        with closing(sqlite3.connect(team)) as sql:
            query = """
                SELECT s.name, windows FROM embeddings
                JOIN clips ON clips.id = clip JOIN speakers AS s ON s.id = speaker
            """
            return sql.execute(query).fetchall()

    assert kowairo("enroll", team, CLIPS / "ada-1.ogg", "--speaker", "ada").status == 0
    own = [blob[200:260] for speaker, blob in kept() if speaker == "ada"]
    assert len(own) == 5
    assert all(blob in team.read_bytes() for blob in own)
    kowairo("speakers", "remove", team, "ada")
    assert len(kept()) == 8
    assert not any(blob in team.read_bytes() for blob in own)


def test_evaluate_shows_each_part(team, tmp_path):
    clips = [Utterance(f.name, f, f.stem[:-2]) for f in sorted(CLIPS.iterdir())]
    with SpeakerLibrary(team) as library:
        result = evaluate(library, clips)
    assert result.comparison()[0] == ["measure", "mixtures", "encoder", "fusion"]
    plain = evaluate(VOICES, clips)
    assert [c.score for c in result.parts["mixtures"].known] == pytest.approx(
        [c.score for c in plain.known], abs=1e-4
    )
    result.write_report(tmp_path / "page.html")
    assert "Mixtures and encoder" in (tmp_path / "page.html").read_text()


def test_track_takes_an_encoder_without_a_library(made):
    lines = kowairo("track", TALK, "--encoder", made / "a.onnx", "--format", "jsonl").lines
    assert [line["speaker"][-1] for line in lines] == list("1213231")


def test_nothing_heavy_loads_without_networks():
    code = "import kowairo, sys; list(kowairo.track(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, TALK], text=True).split()
    assert not {"onnxruntime", "kaldi_native_fbank", "numba", "scipy", "dask"} & set(loaded)
