import base64
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import openai
import pytest
from support.archives import dump
from support.commands import kowairo
from support.examples import CLIPS, TALK, VOICES, samples_of
from support.processes import finish, start
from support.sounds import RATE, write, write_tracks

TOKEN = "a long enough secret"


def upload(path, name=None):
    return {"file": (name or str(path), path.read_bytes())}


def enrolled(serve, path, **options):
    client = serve(path, **options)
    for name in "ada", "ben":
        files = [("file", file.read_bytes()) for file in sorted((VOICES / name).glob("*.ogg"))]
        assert client.post("/api/enroll", data={"name": name}, files=files).json()["clips"] == 4
    return client


def ended(client):
    jobs = client.get("/api/status").json()["jobs"]
    if any(job["status"] in ("waiting", "indexing") for job in jobs):
        time.sleep(0.1)
        return ended(client)
    return jobs


def test_it_gives_the_records_that_the_command_line_prints(serve, tmp_path):
    client, clip = enrolled(serve, path := tmp_path / "new"), CLIPS / "ada-1.ogg"

    def printed(*arguments):
        return kowairo(*arguments, "--format", "jsonl").lines

    assert [client.post("/api/identify", files=upload(clip)).json()] == printed(
        "identify", path, clip
    )
    verified = client.post("/api/verify", data={"name": "ben"}, files=upload(clip)).json()
    assert [verified] == printed("verify", path, "ben", clip)
    assert client.post("/api/track", files=upload(TALK)).json() == printed(
        "track", TALK, "--library", path
    )
    assert kowairo("index", path, TALK).status == 0
    turns = printed("find", path, "--speaker", "ada")
    assert client.get("/api/find", params={"speaker": "ada"}).json() == turns
    assert (
        client.post("/api/find", files=upload(clip), data={"after": turns[0]["turn"]}).json()
        == turns[1:]
    )
    assert client.get("/api/speakers").json() == printed("speakers", "list", path)
    assert client.get("/api/recordings").json() == printed("recordings", "list", path)


def test_bad_requests_are_told_the_cause(client):
    for answer, status, cause in [
        (client.post("/api/track", files={"file": ("a.wav", b"nothing")}), 422, "a.wav: not audio"),
        (client.post("/api/identify", files=upload(TALK)), 400, "nobody is enrolled"),
        (client.post("/api/identify", data={"file": str(TALK)}), 422, "file"),
        (
            client.post("/api/rename", json={"speaker": "speaker-1", "name": "speaker-2"}),
            409,
            "already",
        ),
        (client.post("/api/give", json={"turns": [10**30], "name": "x"}), 400, "no longer"),
        (client.post("/api/undo"), 400, "nothing to undo"),
        (client.get("/api/recordings/9/audio"), 404, "no recording 9"),
        (client.get("/api/find", params={"recording": str(TALK)}), 422, "recording"),
    ]:
        assert (answer.status_code, cause in answer.json()["error"]) == (status, True), answer.text


def test_twenty_clients_are_answered_rightly_while_others_write(serve, tmp_path, tapes):
    client = enrolled(serve, path := tmp_path / "new")

    def identified(n):
        name = ["ada", "ben"][n % 2]
        return (
            client.post("/api/identify", files=upload(CLIPS / f"{name}-1.ogg")).json()["speaker"]
            == name
        )

    with ThreadPoolExecutor(20) as pool:
        answers = pool.map(identified, range(80))
        client.post("/api/recordings", files=upload(tapes / "more.wav"))
        assert kowairo("index", path, TALK).status == 0
        assert all(answers)
    assert [job["status"] for job in ended(client)] == ["new"]
    assert len(dump(path)["turns"]) == 13


def test_uploads_stay_in_their_folder_and_only_if_they_are_of_use(client, stored):
    clips = [CLIPS / "ada-1.ogg", CLIPS / "ben-1.ogg", TALK, stored]
    for clip in clips:
        assert (
            client.post("/api/recordings", files=upload(clip, "../..\\a:b.ogg")).status_code == 202
        )
    assert [job["status"] for job in ended(client)] == ["new", "new", "copy", "failed"]
    kept = {file.name: file.read_bytes() for file in stored.with_name("tapes-recordings").iterdir()}
    assert kept == {"a_b.ogg": clips[0].read_bytes(), "a_b (2).ogg": clips[1].read_bytes()}


def test_only_the_sound_of_indexed_recordings_is_served(client, archive, tapes, tmp_path):
    speech = samples_of(CLIPS / "ada-1.ogg")
    track = {"codec": "flac", "parts": {0: speech}}
    for file, kind in [
        (write(tmp_path / "a.mp3", speech, codec="libmp3lame"), "audio/mpeg"),
        (write(tmp_path / "a.m4a", speech, codec="aac"), "audio/mp4"),
        (write(tmp_path / "alac.m4a", speech, codec="alac"), "audio/wav"),
        (write(tmp_path / "a.mp4", speech, codec="aac", video=True), "audio/wav"),
        (write_tracks(tmp_path / "a.mkv", track, track), "audio/wav"),
        (write(tmp_path / "a.aiff", speech, codec="pcm_s16be"), "audio/wav"),
    ]:
        answer = client.get(address := f"/api/recordings/{archive.index(file)[0].number}/audio")
        assert answer.headers["content-type"] == kind, file
        assert np.corrcoef(samples_of(answer.content)[:RATE], samples_of(file)[:RATE])[0, 1] > 0.99
    assert client.get(address, headers={"Range": "bytes=8-11"}).content == b"WAVE"
    (tapes / "more.wav").write_text("a secret")
    answer = client.get("/api/recordings/2/audio")
    assert (answer.status_code, "gone or changed" in answer.text) == (410, True)
    assert client.get("/%2e%2e/guard.py").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {
            "Host": "elsewhere.test",
            "Origin": "http://elsewhere.test",
            "Sec-Fetch-Site": "same-origin",
        },
    ],
)
def test_other_sites_can_neither_read_nor_change(serve, tmp_path, headers):
    client = serve(tmp_path / "new")
    enrolling = {"data": {"name": "ada"}, "files": upload(VOICES / "ada/1.ogg")}
    assert client.post("/api/enroll", headers=headers, **enrolling).status_code == 403
    assert client.get("/api/speakers", headers=headers).status_code == 403
    assert not list(tmp_path.iterdir())
    assert "frame-ancestors 'none'" in client.get("/").headers["content-security-policy"]


def test_any_address_but_loopback_needs_a_token_which_every_request_must_show(serve, tmp_path):
    run = kowairo("serve", tmp_path / "new", "--host", "0.0.0.0")
    assert (run.status, "KOWAIRO_TOKEN" in run.err) == (2, True)
    client = serve(tmp_path / "new", TOKEN)
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method in methods:
            assert (
                client.request(method, path, headers={"Authorization": "Bearer no"}).status_code
                == 401
            )
    assert client.post("/api/session", headers={"Authorization": f"Bearer {TOKEN}"}).is_success
    assert (client.get("/api/speakers").json(), TOKEN in str(client.cookies)) == ([], False)


def test_uploads_have_a_limit_whether_or_not_they_state_their_size(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("kowairo.service.guard.CLIP_MEGABYTES", 0.01)
    client = serve(tmp_path / "new")
    request = client.build_request("POST", "/api/track", files=upload(CLIPS / "ada-1.ogg"))
    headers = {"Content-Type": request.headers["Content-Type"]}
    for content in request.read(), iter([request.read()]):
        assert client.post("/api/track", content=content, headers=headers).status_code == 413


def test_the_docs_show_every_request_and_load_nothing_from_elsewhere(client):
    page = client.get("/docs").text
    assert all(path in page for path in client.get("/openapi.json").json()["paths"])
    assert not re.search("https?://", page + client.get("/").text)


def test_openais_client(serve, tmp_path, whisper):
    base = enrolled(serve, tmp_path / "new", model=whisper).base_url
    transport = openai.DefaultHttpxClient(trust_env=False)
    client = openai.OpenAI(
        base_url=f"{base}/v1", api_key="unused", max_retries=0, http_client=transport
    )
    both = write(tmp_path / "both.wav", samples_of(TALK)[: 11 * RATE])

    def create(file=both, **options):
        return client.audio.transcriptions.create(
            file=file, model="whisper-1", language="en", **options
        )

    found = create(response_format="diarized_json", chunking_strategy="auto")
    openai.types.audio.TranscriptionDiarized.model_validate(found.to_dict())
    assert found.text.startswith("Good morning")
    assert (found.duration, found.segments[0].speaker, found.segments[-1].speaker) == (
        11,
        "ada",
        "ben",
    )

    reference = (
        f"data:audio/ogg;base64,{base64.b64encode((VOICES / 'ben/1.ogg').read_bytes()).decode()}"
    )
    known = {"response_format": "diarized_json", "known_speaker_names": ["guest"]}
    *segments, done = create(**known, known_speaker_references=[reference], stream=True)
    assert (segments[0].speaker, segments[-1].speaker, done.text) == ("A", "guest", found.text)
    with pytest.raises(openai.BadRequestError, match="no data: URL"):
        create(**known, known_speaker_references=[str(TALK)])

    short = write(tmp_path / "short.wav", samples_of(TALK)[: round(1.2 * RATE)])
    verbose = create(
        short, response_format="verbose_json", timestamp_granularities=["word", "segment"]
    )
    openai.types.audio.TranscriptionVerbose.model_validate(verbose.to_dict())
    assert verbose.words[0].word == "Good"
    assert create(short).text == create(short, response_format="text").strip() == verbose.text
    assert create(short, response_format="srt").startswith("1\n00:00:00,")


def test_a_server_that_is_stopped_leaves_no_sound_behind(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server = start("serve", stored, "--port", 0)
    address = server.stderr.readline().split()[1]
    assert httpx.get(
        f"{address}api/recordings/1/audio?wav=1", trust_env=False, timeout=60
    ).is_success
    assert list(tmp_path.glob("kowairo-*/*.wav"))
    server.terminate()
    assert (finish(server).status, list(tmp_path.glob("kowairo-*"))) == (0, [])
