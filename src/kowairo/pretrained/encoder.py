"""A pretrained speaker encoder in an ONNX file: filterbank frames in, one embedding out."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import find_spec
from itertools import chain
from pathlib import Path, PureWindowsPath
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
import soxr

from kowairo.errors import ModelError, UsageError
from kowairo.runtime.arrays import Array
from kowairo.runtime.workers import alongside

HUB = "hf://"
_LEAST_FRAMES = 30  # a shorter clip is repeated: networks that halve time need several frames
_BATCH_FRAMES = 600  # larger batches fall out of the cache, and are slower


class Conventions(NamedTuple):
    """How a toolkit makes Kaldi's filterbanks. Both subtract each clip's mean from them."""

    full_scale: int
    window: str


CONVENTIONS = {"3d-speaker": Conventions(1, "povey"), "wespeaker": Conventions(32768, "hamming")}


@dataclass(frozen=True)
class Encoder:
    """Make one with `open`. It is only a description, so it can be sent to other processes."""

    path: Path
    sha256: str
    conventions: str
    rate: int
    n_filters: int
    insists: bool = field(default=False, compare=False)  # the conventions were asked for

    @classmethod
    def open(cls, name: str | os.PathLike[str], conventions: str | None = None) -> "Encoder":
        """Check a model, which is a path or "hf://OWNER/REPOSITORY/FILE" on Hugging Face.

        `conventions` is "3d-speaker" or "wespeaker". By default it is what the file's metadata
        says, as sherpa-onnx's files do. Without any, an input named "feats" marks WeSpeaker's.
        """
        if conventions not in (None, *CONVENTIONS):
            raise UsageError(f"The conventions are {' or '.join(CONVENTIONS)}, not {conventions}.")
        _require("onnxruntime", "kaldi_native_fbank")
        path = _downloaded(str(name)) if str(name).startswith(HUB) else Path(name).absolute()
        session = _session(path, digest := digest_of(path), os.getpid())
        metadata, inputs = session.get_modelmeta().custom_metadata_map, session.get_inputs()
        maker = "wespeaker" if [each.name for each in inputs] == ["feats"] else "3d-speaker"
        insists, conventions = bool(conventions), conventions or metadata.get("framework", maker)
        shapes = [each.shape for each in inputs]
        if conventions not in CONVENTIONS:
            raise _unfit(path, f"it is a model of {conventions}")
        if len(shapes) != 1 or len(shapes[0]) != 3 or inputs[0].type != "tensor(float)":
            taken = ", ".join(f"{each.name} {each.shape}" for each in inputs)
            raise _unfit(path, f"it takes {taken}, and not one array of [clips, frames, filters]")
        _, frames, filters = shapes[0]
        n_filters, rate = filters if isinstance(filters, int) else 80, metadata.get("sample_rate")
        if isinstance(frames, int) or not 20 <= n_filters <= 128:
            raise _unfit(path, f"it takes {shapes[0]}, and not any number of frames of filters")
        if rate not in (None, "8000", "16000"):
            raise _unfit(path, f"its sample rate is {rate}")
        encoder = cls(path, digest, conventions, int(rate or 16000), n_filters, insists)
        noise = np.random.default_rng(0).normal(size=(150, n_filters)).astype(np.float32)
        if len({len(each) for each in encoder.embed_frames([noise, noise[:100]])}) > 1:
            raise _unfit(path, "it gives an output for each frame, and not one embedding")
        return encoder

    @classmethod
    def of(cls, encoder: "Encoder | str | os.PathLike[str] | None") -> "Encoder | None":
        return encoder if encoder is None or isinstance(encoder, Encoder) else cls.open(encoder)

    @property
    def settings(self) -> dict[str, Any]:
        """What a library records."""
        kept = {key: getattr(self, key) for key in ("sha256", "conventions", "rate", "n_filters")}
        return {"path": str(self.path)} | kept

    @classmethod
    def recorded(
        cls, settings: dict[str, Any], library: Path, given: "Encoder | None"
    ) -> "Encoder":
        """A library's encoder: the one `given`, else where it was, else beside the library.

        It keeps the recorded conventions, with which the library's voices were embedded.
        """
        _require("onnxruntime", "kaldi_native_fbank")
        was = Path(settings["path"])
        if given and given.insists and given.conventions != settings["conventions"]:
            raise UsageError(f"{library}: it was made with {settings['conventions']}'s conventions")
        beside = library.absolute().parent / PureWindowsPath(was).name  # either system's slashes
        places = [given.path] if given else [was, beside]
        for place in (present := [place for place in places if place.is_file()]):
            if digest_of(place) == settings["sha256"]:
                return replace(cls(**settings), path=place)
        cause = f"{present[0]} is another model" if present else "that file is missing"
        raise ModelError(
            f"{library}: it was made with the encoder {was} (SHA-256 {settings['sha256'][:12]}…), "
            f"and {cause}. Point at the right file with --encoder, or for good with "
            "`kowairo speakers encoder`."
        )

    def embed(self, clips: Sequence[Array], rate: int) -> Array:
        """(clips, D): of mono samples with a full scale of 1. Each embedding has unit length."""
        return np.array(self.embed_frames([self.frames(samples, rate) for samples in clips]))

    def frames(self, samples: Array, rate: int) -> Array:
        """(T, filters): what the network takes."""
        _require("kaldi_native_fbank")
        import kaldi_native_fbank as knf

        options, conventions = knf.FbankOptions(), CONVENTIONS[self.conventions]
        options.frame_opts.samp_freq, options.frame_opts.dither = self.rate, 0
        options.frame_opts.window_type = conventions.window
        options.mel_opts.num_bins = self.n_filters
        if rate != self.rate:
            samples = soxr.resample(samples, rate, self.rate)
        samples = np.resize(samples, max(len(samples), _LEAST_FRAMES * self.rate // 100))
        bank = knf.OnlineFbank(options)
        bank.accept_waveform(self.rate, (conventions.full_scale * samples).tolist())
        frames = np.array([bank.get_frame(t) for t in range(bank.num_frames_ready)], np.float32)
        return frames - frames.mean(axis=0)

    def embed_frames(self, clips: Sequence[Array]) -> list[Array]:
        """Clips of one length run together. None is padded, which would change its embedding."""
        (entry,) = _session(self.path, self.sha256, os.getpid()).get_inputs()
        by_length, batches = defaultdict(list), list[list[int]]()
        for i, frames in enumerate(clips):
            by_length[len(frames)].append(i)
        for length, members in sorted(by_length.items()):
            size = 1 if entry.shape[0] == 1 else max(_BATCH_FRAMES // length, 1)
            batches += [members[i : i + size] for i in range(0, len(members), size)]
        outputs = alongside(self._run, (np.stack([clips[i] for i in batch]) for batch in batches))
        found = dict(zip(chain(*batches), chain(*outputs), strict=True))
        return [found[i] for i in range(len(clips))]

    def _run(self, batch: Array) -> Array:
        session = _session(self.path, self.sha256, os.getpid())
        try:
            output = session.run(None, {session.get_inputs()[0].name: batch})[-1]
            vectors = np.asarray(output, np.float32).reshape(len(batch), -1)
        except Exception as error:  # onnxruntime's errors have no other base
            raise _unfit(self.path, f"it fails on filterbanks ({_gist(error)})") from None
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if vectors.shape[1] < 2 or not (np.isfinite(lengths).all() and lengths.all()):
            raise _unfit(self.path, "what it gives is no embedding")
        return vectors / lengths


def digest_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None


@lru_cache(2)
def _session(path: Path, sha256: str, process: int) -> Any:
    """Each run has one thread, and we run several: that costs less CPU time than sharing one."""
    _require("onnxruntime")
    import onnxruntime

    if digest_of(path) != sha256:
        raise ModelError(f"{path}: the file has changed since it was opened")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise ModelError(f"{path}: this is no ONNX model that can run ({_gist(error)})") from None


def _downloaded(name: str) -> Path:
    _require("huggingface_hub")
    from huggingface_hub import hf_hub_download

    match name.removeprefix(HUB).split("/", 2):
        case [owner, repository, file]:
            try:
                return Path(hf_hub_download(f"{owner}/{repository}", file))
            except Exception as error:  # of the hub's client, or of its HTTP library
                raise ModelError(f"{name}: it cannot be fetched ({_gist(error)})") from None
    raise UsageError(f"{name}: name a file on the hub as {HUB}OWNER/REPOSITORY/FILE.onnx")


def _require(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError("An encoder needs more packages: pip install 'kowairo[encoder]'")


def _unfit(path: Path, cause: str) -> ModelError:
    return ModelError(f"{path}: this is no speaker encoder of 3D-Speaker or WeSpeaker: {cause}")


def _gist(error: Exception) -> str:
    return shorten(str(error), 300)
