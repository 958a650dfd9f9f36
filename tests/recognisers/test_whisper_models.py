"""Finding and converting Whispers, with one of random weights and a hub of our own on loopback."""

import hashlib
import os
import pickle
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor
from scipy.special import erf, softmax
from support.commands import kowairo
from support.examples import CLIPS, samples_of
from support.processes import finish, start
from support.whispers import WIDTH, write_whisper

from kowairo.errors import ModelError, UsageError
from kowairo.pretrained import hub
from kowairo.recognisers.choice import choose
from kowairo.recognisers.sphinx import Sphinx
from kowairo.recognisers.whisper import Whisper

CLIP = CLIPS / "ada-1.ogg"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    own = partial(huggingface_hub.cached_assets_path, assets_dir=tmp_path / "assets")
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", own)
    return tmp_path / "assets"


@pytest.fixture
def model(tmp_path):
    write_whisper(tmp_path / "model")
    return tmp_path / "model"


def encoded(weights, x):
    """The paper's encoder, written naively. `x` is (3000, 80)."""

    def of(name):
        return weights[f"model.encoder.{name}.weight"], weights.get(f"model.encoder.{name}.bias", 0)

    def linear(name, x):
        return x @ of(name)[0].T + of(name)[1]

    def norm(name, x):
        x = x - x.mean(axis=1, keepdims=True)
        return x / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * of(name)[0] + of(name)[1]

    def gelu(x):
        return x * (1 + erf(x / 2**0.5)) / 2

    for name, stride in ("conv1", 1), ("conv2", 2):
        taps = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(1, 1), (0, 0)]), 3, axis=0)
        x = gelu(np.einsum("tik,oik->to", taps[::stride], of(name)[0]) + of(name)[1])
    x = x + of("embed_positions")[0]
    y = norm("layers.0.self_attn_layer_norm", x)
    heads = zip(
        *(np.hsplit(linear(f"layers.0.self_attn.{p}_proj", y), 2) for p in "qkv"), strict=True
    )
    y = np.hstack([softmax(q @ k.T / (WIDTH / 2) ** 0.5, axis=1) @ v for q, k, v in heads])
    x = x + linear("layers.0.self_attn.out_proj", y)
    y = gelu(linear("layers.0.fc1", norm("layers.0.final_layer_norm", x)))
    return norm("layer_norm", x + linear("layers.0.fc2", y))


def test_a_converted_model_computes_what_its_weights_say(tmp_path):
    weights, samples = write_whisper(tmp_path / "model"), samples_of(CLIP)
    features = FeatureExtractor()(np.pad(samples, (0, 480_000 - len(samples))), padding=0)
    (states,) = choose(tmp_path / "model").load().encode(samples)
    assert np.abs(states - encoded(weights, features.T)).mean() < 0.005 < states.std() / 20


@pytest.mark.parametrize(
    "saved",
    [{"dtype": np.float16}, {"dtype": "bfloat16"}, {"shards": 3}, {"whole_tokenizer": False}],
)
def test_each_way_of_saving_gives_the_same_model(model, tmp_path, saved):
    write_whisper(tmp_path / "other", **saved)
    plain, other = (choose(folder).folder for folder in (model, tmp_path / "other"))
    assert plain != other
    for name in "model.bin", "vocabulary.json", "config.json":
        assert (plain / name).read_bytes() == (other / name).read_bytes()


def test_a_model_is_converted_once_and_again_when_it_changes(model):
    before = sorted(model.iterdir())
    stamp = ((first := choose(model).folder) / "model.bin").stat().st_mtime_ns
    assert (choose(model).folder / "model.bin").stat().st_mtime_ns == stamp
    assert choose(first).folder == first.resolve()  # as faster-whisper's own models are
    assert sorted(model.iterdir()) == before
    write_whisper(model, np.float16)
    assert choose(model).folder != first


def test_random_weights_end_and_any_length_is_heard(model):
    whisper, samples = choose(model), samples_of(CLIP)
    assert whisper.recognise(samples[:0]) == whisper.recognise(np.zeros(16000)) == []
    assert all(5 <= word.start <= word.end <= 10 for word in whisper.recognise(samples, 5))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_pickle_is_read(model, tmp_path):
    (model / "model.safetensors").unlink()
    (model / "pytorch_model.bin").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    with pytest.raises(ModelError, match="no weights in safetensors"):
        choose(model)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", '{"model_type": "bert"}', "no Whisper: it is a bert"),
        ("config.json", '{"model_type": "whisper"}', "it lacks 'decoder_layers'"),
        ("config.json", "[1", "cannot be used"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "cannot be used"),
        ("tokenizer.json", "{}", "cannot be used"),
        ("model.bin", "", "cannot be loaded"),
    ],
)
def test_a_bad_model_is_named(model, cache, name, content, cause):
    (model / name).write_text(content)
    run = kowairo("transcribe", CLIP, "--model", model)
    assert (run.status, f"{model}: " in run.err, cause in run.err) == (1, True, True), run.err
    assert not list(cache.rglob("model.bin"))


def test_a_language_that_the_model_lacks_is_refused(model):
    assert choose(model, "en-GB").language == choose(model).language == "en"
    for name in model, "sphinx":
        with pytest.raises(UsageError, match="only English"):
            choose(name, "de")


def test_sphinxs_options_mean_sphinx(model, monkeypatch):
    monkeypatch.setenv("KOWAIRO_MODEL", str(model))
    assert isinstance(choose(), Whisper)
    for options in {"adapting": True}, {"model": "sphinx"}, {"model": Sphinx.of().model}:
        assert choose(**options) == Sphinx.of()
    with pytest.raises(UsageError, match="are for Sphinx"):
        choose(model, adapting=True)


def test_only_the_default_may_be_missing(monkeypatch):
    def refuse(name):
        raise hub.UnavailableError(f"{name}: it cannot be fetched")

    monkeypatch.setattr(hub, "fetch", refuse)
    monkeypatch.delenv("KOWAIRO_MODEL")
    with pytest.warns(UserWarning, match="PocketSphinx transcribes.*KOWAIRO_MODEL"):
        assert choose() == Sphinx.of()
    for options in {"model": "openai/whisper-base"}, {"language": "de"}:
        with pytest.raises(ModelError, match="cannot be fetched"):
            choose(**options)


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(name := self.path.rpartition("/")[2])
        file = self.server.folder / name
        self.content = file.read_bytes() if file.exists() else b""
        self.send_response(200 if file.exists() else 404)
        self.send_header("X-Error-Code", "" if file.exists() else "EntryNotFound")
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", hashlib.sha256(self.content).hexdigest())
        self.send_header("Content-Length", str(len(self.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def served(model, tmp_path):
    """The hub, and what runs a command against it. The hub's client reads its settings once."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.asked = model, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        own |= {"HF_HOME": str(tmp_path / "home"), "NO_PROXY": "127.0.0.1"}
        own |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        command = "transcribe", CLIP, "--model", "somebody/whisper"
        yield server, lambda before="": finish(start(*command, env=own, before=before))
        server.shutdown()


def test_a_killed_conversion_is_done_again_and_then_the_hub_is_not_asked(served, tmp_path):
    server, run = served
    (server.folder / "modeling.py").write_text("raise SystemExit(9)")
    assert run("import os, pathlib; pathlib.Path.rename = lambda *_: os._exit(9)").status == 9
    assert "Error" not in run().err
    assert len(list((tmp_path / "home").rglob("model.bin"))) == 1
    assert "modeling.py" not in server.asked
    server.asked.clear()
    assert ("Error" not in run().err, server.asked) == (True, [])


def test_a_repository_may_be_converted_already_or_be_no_whisper(served, tmp_path):
    server, run = served
    shutil.copytree(choose(server.folder).folder, tmp_path / "ready")
    server.folder = tmp_path / "empty"
    assert "somebody/whisper: this is no Whisper" in run().err
    server.folder = tmp_path / "ready"
    assert "Error" not in run().err
