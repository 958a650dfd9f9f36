"""Finding the networks, against a hub of our own on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.encoders import write_encoder

from kowairo.errors import ModelError, UsageError
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter

# The hub's client reads its settings once, so each trial is a process.
FIND = """
import sys, time
from kowairo.pretrained.encoder import Encoder
time.sleep = lambda seconds: None  # between the client's attempts
Encoder.default = Encoder.default._replace(sha256=sys.argv[1])
found = Encoder.find(*sys.argv[2:])
print(found and found.sha256)
"""


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.asked.append(self.path)
        if hub.fault == "silent":
            hub.closed.wait()
            return
        self.send_response(403 if hub.fault == "refusing" else 200)
        self.send_header("X-Repo-Commit", "0743f301363dec56491a490f6d6cbc9d67f9a3bf")
        self.send_header("ETag", hub.sha256)
        self.send_header("Content-Length", str(len(hub.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        content = self.server.content
        faulty = {"breaking": content[:1000], "corrupting": content[::-1]}
        self.wfile.write(faulty.get(self.server.fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    def find(*choice):
        settings = {name: value for name, value in os.environ.items() if name[:3] != "HF_"}
        settings |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "NO_PROXY": "127.0.0.1",
            "KOWAIRO_ENCODER": "",
        }
        command = [sys.executable, "-c", FIND, server.sha256, *choice]
        return subprocess.run(command, env=settings, capture_output=True, text=True, timeout=60)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content = write_encoder(tmp_path / "e.onnx").read_bytes()
        server.sha256 = hashlib.sha256(server.content).hexdigest()
        server.asked, server.fault, server.closed, server.find = [], None, threading.Event(), find
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closed.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("choice", "path"),
    [([], "/resolve/0743f30"), (["hf://a/b/onnx/c.onnx"], "/a/b/resolve/main/onnx/c.onnx")],
)
def test_a_file_is_fetched_once_and_then_the_hub_is_not_asked(hub, choice, path):
    assert hub.find(*choice).stdout.strip() == hub.sha256
    assert any(path in asked for asked in hub.asked)
    hub.asked.clear()
    assert hub.find(*choice).stdout.strip() == hub.sha256
    assert not hub.asked


@pytest.mark.parametrize("fault", ["silent", "refusing"])
def test_only_a_default_may_be_gone_without(hub, fault):
    hub.fault = fault
    run = hub.find()
    assert run.stdout == "None\n"
    assert run.stderr.count("The encoder cannot be fetched, so voices are confused") == 1
    assert "KOWAIRO_ENCODER" in run.stderr
    assert "hf://a/b/c.onnx: it cannot be fetched" in hub.find("hf://a/b/c.onnx").stderr


@pytest.mark.parametrize(("fault", "cause"), [("breaking", "broke off"), ("corrupting", "SHA-256")])
def test_a_bad_download_is_an_error_and_is_not_kept(hub, fault, cause):
    hub.fault = fault
    assert cause in hub.find().stderr.splitlines()[-1]
    hub.fault = None
    assert hub.find().stdout.strip() == hub.sha256


def test_a_choice_comes_before_the_environment(tmp_path, monkeypatch):
    first, second = (write_encoder(tmp_path / f"{n}.onnx", seed=n) for n in (1, 2))
    monkeypatch.setenv("KOWAIRO_ENCODER", str(first))
    assert (Encoder.find().path, Encoder.find(second).path) == (first, second)
    assert Encoder.find("none") is None
    monkeypatch.setenv("KOWAIRO_ENCODER", "none")
    assert Encoder.find() is None
    monkeypatch.setenv("KOWAIRO_ENCODER", str(tmp_path / "gone.onnx"))
    with pytest.raises(ModelError, match=r"gone\.onnx: No such file"):
        Encoder.find()
    with pytest.raises(UsageError, match="OWNER/REPOSITORY/FILE"):
        Encoder.find("hf://campplus.onnx")


def test_a_file_that_is_no_segmenter_is_named_with_the_cause(tmp_path):
    (tmp_path / "page.onnx").write_text("<html>")
    with pytest.raises(ModelError, match=r"page\.onnx: this is no ONNX model"):
        Segmenter.find(tmp_path / "page.onnx")
    with pytest.raises(ModelError, match=r"e\.onnx: this is no segmenter.*fails on 10 s"):
        Segmenter.find(write_encoder(tmp_path / "e.onnx"))
    with pytest.raises(ModelError, match=r"no segmenter.*gives an array of \(1, 96\)"):
        Segmenter.find(write_encoder(tmp_path / "f.onnx", shape=("N", 1, 160000)))
