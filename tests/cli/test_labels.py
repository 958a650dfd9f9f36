"""What `track` writes, given back to `enroll`."""

import pytest
from support.commands import kowairo
from support.examples import VOICES, samples_of
from support.sounds import write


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
