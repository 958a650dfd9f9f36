from pathlib import Path

import numpy as np
import pytest
from support.sounds import write

from kowairo.corpus import Utterance, read_source
from kowairo.corpus.rttm import Label, file_ids, rttm_line, with_rttm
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
    named = SubtitleFile.read(tmp_path / "cues").with_speakers(lambda *span: [speakers[span]])
    assert named == marked.replace("@ada", form.format("ada")).replace("@ben", form.format("ben"))


def renamed(text, *speakers):
    return SubtitleFile(text).with_speakers(lambda t, _: [*filter(None, [speakers[int(t)]])])


def cues(form, *texts):
    blocks = (f"{n + 1}\n00:00:0{n}.000 --> 00:00:0{n}.900\n{t}\n\n" for n, t in enumerate(texts))
    return "WEBVTT\n\n" * (form == "vtt") + "".join(blocks)


@pytest.mark.parametrize("form", ["srt", "vtt"])
@pytest.mark.parametrize("first", [("ada", "b] <c>", "ada", None), ("speaker-1",) * 4])
@pytest.mark.parametrize("second", [("ada", "b] <c>", "ada", None), ("Zoë", "ada", "x", None)])
def test_a_second_run_replaces_the_names_of_the_first(form, first, second):
    bare = cues(form, "[laughs] Hello", "[door slams] Who?", "[music]", "[birds] Bye")
    assert renamed(renamed(bare, *first), *second) == renamed(bare, *second)
    assert all(tag in renamed(bare, *second) for tag in ("[laughs]", "[door", "[music]", "[birds]"))


@pytest.mark.parametrize(("form", "tag"), [("srt", "[{}] Hi"), ("vtt", "<v {}>Hi")])
def test_a_name_gives_way_only_to_a_name(form, tag):
    typed = cues(form, *map(tag.format, ("Alice", "Bob / spk0", "Eve", "Eve", "SPEAKER_00")))
    kept = cues(form, *map(tag.format, ("Alice", "Bob / spk0", "Eve", "ada", "speaker-2")))
    assert renamed(typed, "speaker-1", "speaker-2", None, "ada", "speaker-2") == kept


def test_a_lone_cues_name_gains_no_numbered_label():
    assert renamed(lone := cues("srt", "[ada] hello"), "speaker-1") == lone


def test_names_that_were_stacked_come_off():
    stacked = cues("srt", "[ada] [ada] Hello", "[ben] [speaker-2] [sighs] Bye")
    assert renamed(stacked, "x", "y") == cues("srt", "[x] Hello", "[y] [sighs] Bye")


@pytest.mark.parametrize("texts", [["[door slams] Who?"], ["[laughs] Ha", "[soft music] La"]])
def test_sounds_are_no_speakers_even_on_every_cue(texts):
    assert renamed(cues("srt", *texts), "x", "x") == cues("srt", *(f"[x] {t}" for t in texts))


def test_a_line_of_one_space_starts_a_cue_of_youtube_and_ends_an_empty_one():
    assert renamed(cues("vtt", " \nhi<00:00:00.500><c> you</c>", "hi you\n "), "x", "y") == cues(
        "vtt", " \n<v x>hi<00:00:00.500><c> you</c>", "<v y>hi you\n "
    )
    text = "1\n00:00:00,000 --> 00:00:00,900\n \n2\n00:00:01,000 --> 00:00:02,000\n{}Hi\n"
    assert renamed(text.format(""), "x", "y") == text.format("[y] ")


def enrolled(tmp_path, utterances, *lines):
    text = "".join("SPEAKER {} {} {} {} <NA> <NA> {} <NA> <NA>\n".format(*line) for line in lines)
    (tmp_path / "a.rttm").write_text(text, "utf-8")
    found = with_rttm(utterances, tmp_path / "a.rttm")
    return [(u.speaker, u.start, u.end, u.channel) for u in found]


@pytest.mark.parametrize("names", ["12", "AB", "01"])
def test_rttm_puts_speakers_on_their_channels(tmp_path, names):
    lines = ("call", names[0], 0, 2, "ada"), ("call", names[1], 1, 2, "ben")
    stereo = write(tmp_path / "call.wav", np.zeros((2, 48000)))
    assert enrolled(tmp_path, read_source(stereo), *lines) == [("ada", 0, 2, 1), ("ben", 1, 3, 2)]
    assert enrolled(tmp_path, read_source(stereo, channel=2), *lines) == [("ben", 1, 3, 2)]
    # The field must be filled, so a first channel alone is the mix, or whichever is picked.
    assert enrolled(tmp_path, read_source(stereo), lines[0]) == [("ada", 0, 2, None)]
    assert enrolled(tmp_path, read_source(stereo, channel=2), lines[0]) == [("ada", 0, 2, 2)]
    with pytest.raises(SourceError, match="channel 1 need not be spk0 of"):
        enrolled(tmp_path, read_source(stereo), *((*line[:4], "spk0") for line in lines))
    mono = read_source(write(tmp_path / "call.wav", np.zeros(48000)))
    assert enrolled(tmp_path, mono, *lines) == [("ada", 0, 1, None), ("ben", 2, 3, None)]


@pytest.mark.parametrize("entry", ["x/audio.wav", "sox x/audio.flac -t wav - |"])
def test_kaldis_segments_keep_their_recordings_id(tmp_path, entry):
    (tmp_path / "wav.scp").write_text(f"r1 {entry}\nr2 {entry.replace('x/', 'y/')}\n")
    (tmp_path / "segments").write_text("u1 r1 1 3\nu2 r2 0 2\n")
    source = read_source(tmp_path, run_commands=True)
    assert file_ids(source) == ["r1", "r2"]
    own = ("r1", 1, 0, 9, "ada"), ("r2", 1, 0, 9, "ben")
    assert enrolled(tmp_path, source, *own) == [("ada", 1, 3, None), ("ben", 0, 2, None)]

    (tmp_path / "reco2file_and_channel").write_text("r1 call A\nr2 call B\n")
    source = read_source(tmp_path, run_commands=True)
    assert file_ids(source) == ["call", "call"]
    for lines in own, [("call", "A", 0, 9, "ada"), ("call", "B", 0, 9, "ben")]:
        assert enrolled(tmp_path, source, *lines) == [("ada", 1, 3, 1), ("ben", 0, 2, 2)]


@pytest.mark.parametrize(
    "name", ["caf\udce9.wav", "a\x1b[2J\x07.wav", "a\n\x85b.wav", "e\u0301.wav"]
)
def test_any_file_name_gives_an_rttm_that_is_accepted_for_it(tmp_path, name):
    source = [Utterance(name, Path(name), channel=2)]
    line = rttm_line(*file_ids(source), Label(0, 2, "ada", 2))
    assert line[:-1].isprintable()
    assert line.split()[2] == "2"
    (tmp_path / "a.rttm").write_text(line, "utf-8")
    assert [u.speaker for u in with_rttm(source, tmp_path / "a.rttm")] == ["ada"]
