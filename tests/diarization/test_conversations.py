"""The real networks, on kinds of conversation that users bring, each with many voices."""

import numpy as np
import pytest
from conversations import RATE, conversation
from support.commands import kowairo
from support.examples import TALK, VOICES, samples_of
from support.sounds import not_speech

from kowairo import SpeakerLibrary, Stream, track
from kowairo.corpus.rttm import read_rttm
from kowairo.diarization.models import Models
from kowairo.diarization.recordings import diarize
from kowairo.evaluation.diarization_error import Errors, diarization_errors
from kowairo.pretrained.encoder import Encoder

SEEDS = range(1000, 1008)  # no setting was chosen on these


@pytest.fixture(params=["both", "segmenter"])
def models(request, segmenter):
    return Models(
        segmenter, request.getfixturevalue("encoder") if request.param == "both" else None
    )


def errors(models, samples, turns):
    return diarization_errors(turns, diarize(samples, models, sample_rate=RATE).turns, 0.25)


@pytest.mark.parametrize(
    "kind",
    [
        {"count": 1, "seconds": 45, "pace": "slow", "scene": "room"},
        {"count": 1, "seconds": 45, "pace": "slow", "scene": "changing"},
        {"count": 2, "seconds": 15, "pace": "slow", "scene": "studio"},
        {"count": 2, "seconds": 40, "pace": "quick", "scene": "studio"},
        {"count": 2, "seconds": 40, "pace": "slow", "scene": "faint"},
        {"count": 2, "seconds": 40, "pace": "slow", "scene": "noise"},
    ],
    ids=["monologue", "noise comes on", "short dialogue", "quick turns", "faint", "loud noise"],
)
def test_a_kind_of_conversation(corpora, models, kind):
    made = (conversation(corpora, seed, pool="reading", **kind) for seed in SEEDS)
    found = [errors(models, each.samples, each.turns) for each in made]
    assert sum(each.found == kind["count"] for each in found) >= (7 if models.encoder else 5)
    assert np.median([each.error / each.speech for each in found]) < 0.1


def test_the_example_is_right_with_either(models):
    assert [turn.speaker for turn in diarize(TALK, models).turns] == [0, 1, 0, 2, 1, 2, 0]


def test_music_and_tones_give_no_turns(corpora, models, rng):
    music = samples_of(corpora / "rooms/music")[: 20 * RATE]
    sounds = np.concatenate(
        [music, *(0.1 * s / np.abs(s).max(initial=1e-9) for s in not_speech(rng, 3).values())]
    )
    turns = diarize(np.concatenate([sounds, samples_of(TALK)]), models, sample_rate=RATE).turns
    assert turns[0].start > len(sounds) / RATE - 0.5


@pytest.mark.parametrize("live", [False, True])
def test_turns_overlap_where_two_speak(corpora, segmenter, encoder, live):
    total, overlaps = Errors(), 0
    for seed in SEEDS[:3]:
        options = {"count": 2, "seconds": 40, "pace": "lively", "scene": "studio"}
        made = conversation(corpora, seed, pool="reading", **options)
        if live:
            stream = Stream(RATE, text=False, segmenter=segmenter, encoder=encoder)
            turns = stream.feed(made.samples) + stream.finish()
        else:
            turns = list(track((made.samples, RATE), segmenter=segmenter, encoder=encoder))
        total += diarization_errors(made.turns, [(t.start, t.end, t.speaker) for t in turns], 0.25)
        overlaps += sum(a.start < b.start < a.end - 0.3 for a in turns for b in turns)
    assert overlaps > 3
    assert total.error < 0.1 * total.speech


def test_a_live_line_comes_within_three_seconds_of_its_turns_end(segmenter):
    samples, stream = samples_of(TALK), Stream(RATE, text=False, segmenter=segmenter)
    delays = [
        (start + 1600) / RATE - turn.end
        for start in range(0, len(samples), 1600)
        for turn in stream.feed(samples[start : start + 1600])
    ]
    assert len(delays) >= 4
    assert max(delays) < 3


def test_the_encoder_hears_part_of_a_long_recording(corpora, segmenter, encoder, monkeypatch):
    heard, embed = [], Encoder.embed
    monkeypatch.setattr(
        Encoder, "embed", lambda *a, **k: heard.extend(map(len, a[1])) or embed(*a, **k)
    )
    samples = samples_of(corpora / "programme/programme.ogg")[: 600 * RATE]
    (labels,) = read_rttm(corpora / "programme/programme.rttm").values()
    truth = [(start, min(end, 600), who) for start, end, who, _ in labels if start < 600]
    found = errors(Models(segmenter, encoder), samples, truth)
    assert sum(heard) < len(samples) / 3
    assert found.confused < 0.1 * found.speech


def test_each_voice_comes_with_clean_speech(segmenter, encoder):
    found = diarize(TALK, Models(segmenter, encoder), kept=60)
    with SpeakerLibrary() as library:
        library.enroll_all(VOICES)
        names = [library.identify((np.hstack(clips), RATE)).speaker for clips in found.clips]
    assert names == ["ada", "ben", None]


def test_the_environment_gives_the_networks_to_track_and_to_a_new_library(
    segmenter, encoder, tmp_path, monkeypatch
):
    assert kowairo("enroll", tmp_path / "old", VOICES).status == 0
    monkeypatch.setenv("KOWAIRO_SEGMENTER", str(segmenter.path))
    monkeypatch.setenv("KOWAIRO_ENCODER", str(encoder.path))
    assert kowairo("enroll", tmp_path / "new", VOICES).status == 0
    assert kowairo("enroll", tmp_path / "bare", VOICES, "--encoder", "none").status == 0
    for name, own in ("old", None), ("new", encoder), ("bare", None):
        with SpeakerLibrary(tmp_path / name) as library:
            assert library.encoder == own
            assert [turn.speaker for turn in track(TALK, library)][:3] == ["ada", "ben", "ada"]
    chosen = kowairo("track", TALK, "--segmenter", segmenter.path, "--encoder", encoder.path)
    assert kowairo("track", TALK) == chosen != kowairo("track", TALK, "--segmenter", "none")
