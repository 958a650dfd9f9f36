"""The share of strangers who are named, with the built-in calibration and with a library's own."""

import numpy as np
import pytest
from support.commands import kowairo
from support.encoders import write_encoder
from support.examples import CLIPS, VOICES

from kowairo import SpeakerLibrary
from kowairo.corpus import read_source
from kowairo.errors import UsageError
from kowairo.library.speaker_library import identifier_of
from kowairo.runtime.progress import silent


def test_the_command_calibrates_and_resets(tmp_path):
    def scores():
        return [
            line["score"] for line in kowairo("identify", library, CLIPS, "--format", "jsonl").lines
        ]

    library, others = tmp_path / "team.kowairo", [VOICES / "ben", VOICES / "chiyo"]
    kowairo("enroll", library, VOICES / "ada", "--speaker", "ada")
    before = scores()
    assert "needs 20 clips" in kowairo("speakers", "calibrate", library, *others).err
    assert "64 clips" in kowairo("speakers", "calibrate", library, *others * 8).err
    assert min(scores()[:2]) > 0.95
    assert scores() != before
    kowairo("speakers", "calibrate", library, "--reset")
    assert scores() == before


def rates(library, test, size, rng):
    """Closed-set error, and in random libraries the speakers missed and the strangers named."""
    identifier = identifier_of(library)
    rule, n, wrong, missed, named = identifier.rule, len(identifier.names), [], [], []
    for utterance, evidence in identifier.weigh(test, silent):
        own = identifier.names.index(utterance.speaker)
        wrong.append(rule.scores(evidence).best != own)
        for _ in range(4):
            voices = np.r_[own, rng.permutation(np.delete(np.arange(n), own))]
            known, unknown = (rule.scores(evidence.among(voices[i : i + size])) for i in (0, 1))
            missed.append(known.best != 0 or known.names[0] < rule.threshold)
            named.append(unknown.names[unknown.best] >= rule.threshold)
    return np.mean(wrong), np.mean(missed), np.mean(named)


@pytest.mark.parametrize(
    ("enrol", "test", "error", "misses"),
    [
        ("crowd", "crowd", 0.05, 0.2),
        ("chapters", "chapters", 0.13, 0.35),
        ("chapters", "distant", 0.3, 0.85),
    ],
)
def test_mixtures_name_real_speakers_and_not_real_strangers(
    corpora, enrol, test, error, misses, rng
):
    with SpeakerLibrary() as library:
        library.enroll_all(corpora / enrol / "enroll", force=True)
        found = rates(library, read_source(corpora / test / "test")[::2], 4, rng)
    assert np.less(found, (error, misses, 0.05)).all(), found


def test_with_the_encoder_a_household_is_named_across_a_room(corpora, encoder, rng):
    with SpeakerLibrary(encoder=encoder) as library:
        library.enroll_all(corpora / "chapters/enroll", force=True)
        found = rates(library, read_source(corpora / "distant/test")[::2], 4, rng)
    assert np.less(found, (0.06, 0.15, 0.05)).all(), found


@pytest.mark.parametrize("size", [1, 4, 12])
def test_an_encoder_that_we_have_not_calibrated_is_safe(corpora, tmp_path, size):
    people = read_source(corpora / "crowd/enroll")[:300]
    with SpeakerLibrary(encoder=write_encoder(tmp_path / "untrained.onnx")) as library:
        library.enroll_all(people[: 5 * size])
        assert np.mean([bool(found.speaker) for found in library.identify_all(people[60:])]) <= 0.05


def test_calibrating_refuses_clips_of_the_enrolled(library):
    with pytest.raises(UsageError, match="clips of ada, who is enrolled"):
        library.calibrate([VOICES, CLIPS, CLIPS])
