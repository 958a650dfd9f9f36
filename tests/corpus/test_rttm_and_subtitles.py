from pathlib import Path

import pytest

from kowairo.corpus import Utterance
from kowairo.corpus.rttm import with_rttm
from kowairo.corpus.subtitles import SubtitleFile
from kowairo.errors import SourceError

RTTM = """\
;; a comment
SPKR-INFO talk 1 <NA> <NA> <NA> unknown ben <NA> <NA>
SPEAKER talk 1 4 6 <NA> <NA> ben <NA> <NA>
SPEAKER talk 1 0.0 5.0 <NA> <NA> ada <NA> <NA>
SPEAKER other 1 0.0 5.0 <NA> <NA> chiyo <NA>
"""


def stretches(tmp_path, text, *names):
    (tmp_path / "a.rttm").write_bytes(text.encode())
    utterances = [Utterance(name, Path(name)) for name in names]
    return [(u.speaker, u.start, u.end) for u in with_rttm(utterances, tmp_path / "a.rttm")]


@pytest.mark.parametrize(
    "text", [RTTM, "\ufeff" + RTTM.replace("\n", "\r\n\r\n"), RTTM.replace(" ", "\t")]
)
def test_only_speech_that_does_not_overlap_is_used(tmp_path, text):
    assert stretches(tmp_path, text, "x/talk.m4a") == [("ada", 0, 4), ("ben", 5, 10)]


@pytest.mark.parametrize(
    ("text", "names", "cause"),
    [
        (RTTM, ["third.wav"], "no lines for third"),
        (RTTM, ["a/talk.wav", "b/talk.wav"], "one id in RTTM"),
        (RTTM.replace("other", "talk"), ["third.wav"], "no lines for third"),
        (
            RTTM.replace("ada", "speaker-1").replace("chiyo", "speaker-1"),
            ["talk.wav", "other.wav"],
            "need not be",
        ),
        (RTTM.replace("ada <NA> <NA>", "Ada King <NA>"), ["talk.wav"], "line 4.*space"),
        (RTTM.replace("4 6", "4 nan"), ["talk.wav"], "line 3"),
        (RTTM.replace(" ", ","), ["talk.wav"], "line 2"),
        ("", ["talk.wav"], "no SPEAKER line"),
    ],
)
def test_doubtful_rttm_is_refused(tmp_path, text, names, cause):
    with pytest.raises(SourceError, match=cause):
        stretches(tmp_path, text, *names)


def test_touching_labels_join_and_enrolled_names_get_their_spaces_back(tmp_path):
    lines = (f"SPEAKER any 1 {0.4 * n:.1f} 0.4 <NA> <NA> Ben_O. <NA> <NA>\n" for n in range(12))
    (tmp_path / "a.rttm").write_text("".join(lines))
    (found,) = with_rttm([Utterance("a.wav", Path("a.wav"))], tmp_path / "a.rttm", ["Ben O."])
    assert (found.speaker, found.start, found.end) == ("Ben O.", 0, 4.8)


SRT = """\
1
00:00:01,000 --> 00:00:02,500  X1:40 X2:600
{\\an8}@ada<i>Good morning,</i>
all of you.

2
00:00:03,000 --> 00:00:04,000

3
01:00:05,000 --> 01:00:06,000
@ben<font color="red">5 --> 6</font>
"""
VTT = """\
WEBVTT - a title

STYLE
::cue { color: lime }

NOTE kept

first
00:01.000 --> 00:02.500 align:start line:0
@ada<c.loud>Tom &amp; Jerry</c>

00:03.000 --> 00:04.000
<v Host>Named already

01:00:05.000 --> 01:00:06.000
@benBye"""


@pytest.mark.parametrize(("marked", "form"), [(SRT, "[{}] "), (VTT, "<v {}>")])
def test_subtitles_gain_speakers_and_nothing_else(tmp_path, marked, form):
    bare = marked.replace("@ada", "").replace("@ben", "")
    (tmp_path / "cues").write_text(bare, "utf-8-sig", newline="\r\n")
    speakers = {(1, 2.5): "ada", (3, 4): "chiyo", (3605, 3606): "ben"}
    named = SubtitleFile.read(tmp_path / "cues").with_speakers(lambda *span: speakers[span])
    assert named == marked.replace("@ada", form.format("ada")).replace("@ben", form.format("ben"))
