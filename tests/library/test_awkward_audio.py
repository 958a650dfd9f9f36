"""The same voice gets the same name, however it was recorded and stored."""

import numpy as np
import pytest
import soxr
from support import sounds
from support.examples import CLIPS, VOICES, samples_of
from support.sounds import telephone, write

from kowairo import SpeakerLibrary
from kowairo.errors import AudioError

NAMES = ["ada", "ben", "chiyo"]


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@pytest.fixture
def clip(name):
    return samples_of(CLIPS / f"{name}-1.ogg")


@pytest.mark.parametrize(
    ("file", "codec", "rate", "options"),
    [
        ("a.wav", "pcm_u8", 16000, {}),
        ("a.wav", "pcm_s16le", 8000, {}),
        ("a.wav", "pcm_s16le", 11025, {}),
        ("a.WAV", "pcm_s24le", 96000, {"container": "wav"}),
        ("a.wav", "pcm_s32le", 22050, {}),
        ("a.wav", "pcm_f32le", 44100, {}),
        ("a.wav", "pcm_mulaw", 8000, {}),
        ("a.flac", "flac", 48000, {}),
        ("a.mp3", "libmp3lame", 44100, {}),
        ("a.wav", "libmp3lame", 32000, {"container": "mp3"}),
        ("a.opus", "libopus", 48000, {}),
        ("a.webm", "libopus", 48000, {}),
        ("a.m4a", "aac", 44100, {}),
        ("a.mp4", "aac", 48000, {"video": True}),
    ],
)
def test_any_format(library, name, clip, tmp_path, file, codec, rate, options):
    path = write(tmp_path / file, soxr.resample(clip, 16000, rate), rate, codec, **options)
    assert library.identify(path, closed_set=codec == "pcm_u8").speaker == name


def test_vorbis_and_sphere(library, name, clip, tmp_path):
    vorbis = write(tmp_path / "a.ogg", [soxr.resample(clip, 16000, 44100)] * 2, 44100, "vorbis")
    fields = f"sample_count -i {len(clip)}\nsample_n_bytes -i 2\nchannel_count -i 1\n"
    header = (
        f"NIST_1A\n   1024\n{fields}sample_byte_format -s2 01\nsample_rate -i 16000\nend_head\n"
    )
    (tmp_path / "a.sph").write_bytes(
        header.encode().ljust(1024) + (32767 * clip).astype("<i2").tobytes()
    )
    assert [result.speaker for result in library.identify_all([vorbis, tmp_path / "a.sph"])] == [
        name
    ] * 2


@pytest.mark.parametrize(
    "change",
    [
        lambda x: np.stack([x, x]),
        lambda x: np.stack([0 * x, x]),
        lambda x: np.stack([x, -x]),
        lambda x: x * 10 ** (-30 / 20),
        lambda x: x + 0.2,
        lambda x: 0.05 * x + np.eye(1, len(x), 9000)[0],
        lambda x: np.pad(x, 40 * 16000),
    ],
    ids=[
        "stereo",
        "silent channel",
        "opposite phase",
        "quiet",
        "offset",
        "click",
        "silence around",
    ],
)
def test_any_level_and_layout(library, name, clip, change):
    assert library.identify(change(clip), sample_rate=16000).speaker == name


@pytest.mark.parametrize("closed_set", [False, True])
def test_other_sounds_never_get_a_name(library, rng, closed_set):
    clips = [(samples, 16000) for samples in sounds.not_speech(rng).values()]
    *others, last = library.identify_all([*clips, CLIPS / "ada-1.ogg"], closed_set=closed_set)
    assert {(result.speaker, result.score, result.error) for result in others} == {
        (None, None, "no speech")
    }
    assert last.speaker == "ada"


def test_one_clip_without_speech_is_an_error_that_names_it(library, tmp_path):
    with pytest.raises(AudioError, match=r"quiet\.wav: no speech"):
        library.identify(write(tmp_path / "quiet.wav", np.zeros(16000)))


def test_a_very_short_clip_gets_no_name(library, clip):
    assert next(library.identify_all((clip[6000:9200], 16000))).speaker is None


@pytest.mark.parametrize("band_pass", [False, True])
def test_telephone_clips_against_wide_band_voices(library, name, clip, band_pass):
    assert (
        library.identify(telephone(clip, band_pass), sample_rate=8000, closed_set=True).speaker
        == name
    )


@pytest.mark.parametrize("band_pass", [False, True])
def test_a_library_of_both_bands_is_not_sorted_by_band(name, band_pass):
    with SpeakerLibrary() as mixed:
        for other in NAMES:
            voice = samples_of(VOICES / other)
            mixed.enroll(
                other, (telephone(voice, band_pass), 8000) if other == name else (voice, 16000)
            )
        bands = {speaker.name: speaker.band for speaker in mixed.speakers()}
        assert bands.pop(name) == ("telephone" if band_pass else "narrow")
        assert set(bands.values()) == {"wide"}
        for other in NAMES:
            clip = samples_of(CLIPS / f"{other}-2.ogg")
            for version in (clip, 16000), (telephone(clip, band_pass), 8000):
                assert mixed.identify(version, closed_set=True).speaker == other
