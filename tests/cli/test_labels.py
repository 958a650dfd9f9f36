"""What `track` writes, given back to `enroll`."""

import numpy as np
import pytest
from support.commands import kowairo
from support.examples import VOICES, samples_of
from support.sounds import RATE, write

from kowairo.corpus import read_source


@pytest.mark.parametrize("form", ["rttm", "csv"])
def test_one_numbered_label_never_joins_two_recordings(tmp_path, form):
    def enroll(name):
        audio = write(tmp_path / "talk.wav", samples_of(VOICES / name))
        (labels := tmp_path / f"talk.{form}").write_text(
            kowairo("track", audio, "--format", form).out
        )
        return kowairo(
            "enroll", tmp_path / "team", *([labels] if form == "csv" else [audio, "--rttm", labels])
        )

    assert enroll("ada").status == 0
    before = kowairo("speakers", "list", tmp_path / "team")
    assert enroll("ada").status == 0
    refused = enroll("ben")
    assert refused.status == 1
    assert "need not be the speaker-1" in refused.err
    assert kowairo("speakers", "list", tmp_path / "team") == before


def test_the_turns_of_one_channel_are_enrolled_from_that_channel(tmp_path):
    sides = [samples_of(VOICES / name)[: 12 * RATE] for name in ("ada", "ben")]
    call, turns = write(tmp_path / "call.wav", np.stack(sides)), tmp_path / "turns.csv"
    turns.write_text(kowairo("track", call, "--channel", 2, "--speakers", 1, "--format", "csv").out)
    assert {turn.channel for turn in read_source(turns)} == {2}
    assert kowairo("enroll", tmp_path / "team", turns).status == 0
    again = kowairo("enroll", tmp_path / "team", turns, "--channel", 2)
    assert "enrolled already" in again.err


def test_the_csv_of_a_kaldi_directory_enrols(tmp_path):
    write(tmp_path / "data" / "a.wav", samples_of(VOICES / "ada"))
    (tmp_path / "data" / "wav.scp").write_text("first a.wav\nsecond gone.wav\n")
    run = kowairo("track", tmp_path / "data", "--track", 1, "--format", "csv")
    assert run.out.splitlines()[0].endswith("channel,track,path")
    (tmp_path / "turns.csv").write_text(run.out)
    run = kowairo("enroll", tmp_path / "team", tmp_path / "turns.csv", "--format", "jsonl")
    assert (run.status, run.lines[0]["speaker"]) == (0, "speaker-1")
