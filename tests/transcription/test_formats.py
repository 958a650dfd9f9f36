import base64
import io
import json
import os
import re
import shutil
from contextlib import redirect_stderr, redirect_stdout
from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import kowairo
from support.examples import TALK, samples_of

from kowairo import add_speakers, render, transcription
from kowairo.cli import main
from kowairo.corpus.utterance import Encoded, Utterance
from kowairo.diarization.turns import Turn
from kowairo.errors import UsageError
from kowairo.transcription import Segment, Word

HOSTILE = '</script><img src=x onerror="document.title=1"> & {\\an8} \x1b[2J --> ]'


def line(text, start, speaker=None, name=str(TALK), step=0.3):
    words = [Word(w, start + step * n, start + step * (n + 1)) for n, w in enumerate(text.split())]
    return Segment(name, speaker=speaker, language="en").of(words)


def shown(segments, form, *source):
    return "".join(render(segments, form, *source))


LINES = [
    line("Good morning.", 0.5, "ada"),
    line("Who is there?", 1.5, "ada"),
    line("Only me.", 20, "ben"),
    line("Still me.", 30, "ben"),
]


def test_text_has_paragraphs_and_headings():
    assert shown([*LINES, line("Bye.", 3661, name="b.wav"), Segment("c", error="x")], "txt") == (
        f"# {TALK}\n\n[0:00] ada: Good morning. Who is there?\n\n[0:20] ben: Only me.\n\n"
        "[0:30] ben: Still me.\n\n# b.wav\n\n[1:01:01] Bye.\n"
    )
    monologue = shown([line("One more short sentence.", 1.2 * n, "ada") for n in range(99)], "txt")
    assert all(len(paragraph) < 600 for paragraph in monologue.splitlines())


def test_the_segments_of_a_list_have_one_heading(tmp_path):
    (tmp_path / "wav.scp").write_text(f"talk {TALK}\n")
    (tmp_path / "segments").write_text("u1 talk 0 1\nu2 talk 1 2\n")
    parts = [line("One.", 0, name="u1"), line("Two.", 1, name="u2")]
    assert shown(parts, "txt", tmp_path) == f"# {TALK}\n\n[0:00] One. Two.\n"
    with pytest.raises(UsageError, match="one recording"):
        shown(parts, "srt")


def test_japanese_gets_no_spaces_and_shorter_cues():
    words = [Word(w, n / 5, (n + 1) / 5, spaced=False) for n, w in enumerate(["今日", "は、"] * 15)]
    assert shown([*map(Segment("a").of, (words[:9], words[9:]))], "txt").endswith(
        "] " + "今日は、" * 15 + "\n"
    )
    texts = re.findall("[今は].*", shown([Segment("a").of(words)], "srt"))
    assert ("".join(texts), max(map(len, texts)) <= 21) == ("今日は、" * 15, True)


@given(
    st.lists(st.from_regex(r"[a-z]{1,14}[,.]?", fullmatch=True), min_size=1, max_size=90),
    st.sampled_from([0.12, 0.3, 0.9]),
)
def test_subtitles_can_be_read(words, step):
    srt = shown([line(" ".join(words), 1, "speaker-1", step=step)], "srt")
    with av.open(io.BytesIO(srt.encode()), format="srt") as file:
        cues = [(p.pts, p.pts + p.duration, bytes(p).decode()) for p in file.demux() if p.size]
    assert [word for *_, text in cues for word in text.removeprefix("[speaker-1]").split()] == words
    assert all(first[1] <= second[0] for first, second in pairwise(cues))
    for start, end, text in cues:
        assert 0 < end - start <= 7000
        assert len(text.splitlines()) <= 2
        assert max(map(len, text.splitlines())) <= 42


def test_our_json_is_whispers_and_takes_speakers_again(tmp_path):
    document = json.loads(text := shown(LINES, "json"))
    assert document["text"] == " Good morning. Who is there? Only me. Still me."
    assert (document["language"], json.loads(shown([], "json"))["segments"]) == ("en", [])
    word = {"word": " Only", "start": 20, "end": 20.3, "probability": 1, "speaker": "ben"}
    assert document["segments"][2]["words"][0] == word
    (tmp_path / "a.json").write_text(text)
    turns = [Turn("", 0, 3, "ada"), Turn("", 20, 31, "ben")]
    assert json.loads(add_speakers(tmp_path / "a.json", turns)) == document


@pytest.mark.parametrize("form", ["txt", "lines", "srt", "vtt", "json", "html"])
def test_text_stays_text(form):
    source = [Utterance(HOSTILE, Encoded(TALK.read_bytes(), HOSTILE))]
    text = shown([line(HOSTILE, 0, HOSTILE + "\n\n", HOSTILE, step=0.1)], form, source)
    assert "\x1b" not in text
    assert form in ("txt", "lines", "json") or "<img" not in text
    assert form not in ("srt", "vtt") or "\n\n\n" not in text


def sound_of(page):
    (data,) = re.findall('base64,([^"]*)', page)
    with av.open(io.BytesIO(base64.b64decode(data, validate=True))) as file:
        return np.concatenate([frame.to_ndarray()[0] for frame in file.decode()])


def test_a_pages_sound_is_the_recordings():
    heard, samples = sound_of(shown(LINES, "html")), samples_of(TALK)
    assert max(np.corrcoef(heard[lag:][: len(samples)], samples)[0, 1] for lag in (0, 1105)) > 0.9


def test_a_page_of_excerpts_gives_no_more_of_the_recording_away():
    parts = [Utterance("a", TALK, start=2, end=4), Utterance("b", TALK, start=27, end=32)]
    heard = sound_of(shown([line("one", 2, name="a"), line("two", 27, name="b")], "html", parts))
    seconds = heard[1105:][: 33 * 16000].reshape(33, -1)[:, 1000:-1000]
    assert np.flatnonzero(seconds.std(axis=1) > 1e-5).tolist() == [2, 3, 27, 28, 29, 30, 31]


@pytest.mark.needs("chromium")
def test_a_click_on_a_line_plays_it_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    (file := tmp_path / "a.html").write_text(
        shown([*LINES, line(HOSTILE, 33, "<b>")], "html"), "utf-8"
    )
    with playwright.sync_playwright() as driver:
        page, faults = (
            driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
            [],
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(("file", "data")) or faults.append(r.url))
        page.goto(file.as_uri())
        for act, text, start in ("click", "Only me.", 20), ("press", "Who is there?", 1.5):
            getattr(page.get_by_text(text), act)(*["Enter"] * (act == "press"))
            playwright.expect(page.locator(".now")).to_have_text(text)
            time, paused = page.eval_on_selector("audio", "a => [a.currentTime, a.paused]")
            assert (start - 0.2 < time < start + 9, paused) == (True, False)
        assert HOSTILE[:45] in page.inner_text("section")
        assert (page.title(), page.locator("img").count(), faults) == ("talk.ogg", 0, [])


@pytest.fixture
def answers(monkeypatch):
    """The command, with a transcriber that gives `LINES` for each recording, and then `end`s."""

    def run(*arguments, end=None):
        def transcribe(utterances, *_, **__):
            for utterance in utterances:
                yield from (line(s.text, s.start, s.speaker, utterance.id) for s in LINES)
            if end:
                raise end

        monkeypatch.setattr(transcription, "transcribe", transcribe)
        return kowairo("transcribe", *arguments)

    return run


@pytest.mark.parametrize("form", ["table", "txt", "jsonl", "csv", "srt", "vtt", "json", "html"])
def test_finished_lines_survive_ctrl_c(answers, form):
    whole, cut = (answers(TALK, "--format", form, end=end) for end in (None, KeyboardInterrupt))
    assert (whole.status, cut.status, cut.out, "Still me." in cut.out) == (0, 130, whole.out, True)


def test_paragraphs_stay_whole_under_the_progress_bar(monkeypatch):
    segments = [*LINES, line("[music] [/b] :smile:", 31, "ben")]

    def transcribe(*_, progress, **__):
        progress("Transcribing", 0, 1)
        yield from segments

    monkeypatch.setattr(transcription, "transcribe", transcribe)
    monkeypatch.setattr("kowairo.cli.terminal._QUIET_SECONDS", -1)
    monkeypatch.setenv("TERM", "xterm")
    screen = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    with redirect_stdout(screen), redirect_stderr(screen), pytest.raises(SystemExit):
        main(["transcribe", str(TALK), "--format", "txt"])
    assert "Transcribing" in screen.getvalue()
    assert all(f"{own}\n" in screen.getvalue() for own in shown(segments, "txt").splitlines())


def test_each_recording_gets_a_file_and_none_is_replaced_unasked(answers, tmp_path):
    for name in "2019/a.ogg", "2020/a.ogg", "2020/a.mp3":
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(TALK, tmp_path / "in" / name)
    command = tmp_path / "in", "--format", "srt", "--out", (out := tmp_path / "new/out")
    assert (answers(*command[:3]).status, answers(*command).status) == (2, 0)
    names = sorted(file.relative_to(out).as_posix() for file in out.rglob("*.srt"))
    assert names == ["2019/a.srt", "2020/a.mp3.srt", "2020/a.ogg.srt"]
    (out / "2019/a.srt").write_text("Corrected")
    assert (answers(*command).status, (out / "2019/a.srt").read_text()) == (2, "Corrected")
    assert answers(*command, "--force").status == 0
    assert (out / "2019/a.srt").read_text() == shown(LINES, "srt")
    assert answers(tmp_path / "in", "--out", tmp_path / "all.html").status == 0
    assert (tmp_path / "all.html").read_text("utf-8").count("<audio") == 3


def test_a_name_with_an_extension_is_never_made_a_folder(answers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = answers(TALK, "--out", "talk.docx")
    assert (run.status, "--format" in run.err) == (2, True)
    assert answers(TALK, "--format", "srt", "--out", "-").out == shown(LINES, "srt")
    for out, file in ("talk.md", "talk.md"), ("v1.2", "v1.2/talk.txt"):
        answers(TALK, "--format", "txt", "--out", out)
        assert (tmp_path / file).read_text("utf-8") == shown(LINES, "txt")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["talk.md", "v1.2"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_there_is_no_page_of_a_named_pipe(answers, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    run = answers(tmp_path / "pipe", "--format", "html")
    assert (run.status, "live stream" in run.err) == (2, True)


def test_no_page_is_silent():
    segments = [line("Hello.", 0, name="<bytes>")]
    assert len(shown(segments, "html", TALK.read_bytes())) > TALK.stat().st_size
    with pytest.raises(UsageError, match="source"):
        shown(segments, "html")
