"""A pretrained speaker encoder in an ONNX file: filterbank frames in, one embedding out."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, Self

import numpy as np
import soxr

from kowairo.errors import ModelError, UsageError
from kowairo.pretrained.network import Default, Network
from kowairo.pretrained.sessions import digest_of, gist, session_of
from kowairo.runtime.arrays import Array
from kowairo.runtime.workers import alongside

_LEAST_FRAMES = 30  # a shorter clip is repeated: networks that halve time need several frames
_BATCH_FRAMES = 600  # larger batches fall out of the cache, and are slower


class Conventions(NamedTuple):
    """How a toolkit makes Kaldi's filterbanks. Both subtract each clip's mean from them."""

    full_scale: int
    window: str


CONVENTIONS = {"3d-speaker": Conventions(1, "povey"), "wespeaker": Conventions(32768, "hamming")}


@dataclass(frozen=True)
class Encoder(Network):
    conventions: str
    rate: int
    n_filters: int
    insists: bool = field(default=False, compare=False)  # the conventions were asked for

    default = Default(
        "hf://csukuangfj/speaker-embedding-models@0743f301363dec56491a490f6d6cbc9d67f9a3bf"
        "/3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
        "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2",
        "voices are confused more often, above all across rooms and microphones",
    )

    @classmethod
    def open(cls, name: str | os.PathLike[str], conventions: str | None = None) -> Self:
        """Check a model, which is a path or "hf://OWNER/REPOSITORY/FILE" on Hugging Face.

        `conventions` is "3d-speaker" or "wespeaker". By default it is what the file's metadata
        says, as sherpa-onnx's files do. Without any, an input named "feats" marks WeSpeaker's.
        """
        if conventions not in (None, *CONVENTIONS):
            raise UsageError(f"The conventions are {' or '.join(CONVENTIONS)}, not {conventions}.")
        path = cls._located(name)
        session = session_of(path, digest := digest_of(path))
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

    @property
    def settings(self) -> dict[str, Any]:
        """What a library records."""
        kept = {key: getattr(self, key) for key in ("sha256", "conventions", "rate", "n_filters")}
        return {"path": str(self.path)} | kept

    @classmethod
    def recorded(cls, settings: dict[str, Any], library: Path, given: Encoder | None) -> Encoder:
        """A library's encoder: the one `given`, else where it was, else beside the library.

        It keeps the recorded conventions, with which the library's voices were embedded.
        """
        was = Path(settings["path"])
        if given and given.insists and given.conventions != settings["conventions"]:
            raise UsageError(f"{library}: it was made with {settings['conventions']}'s conventions")
        beside = library.absolute().parent / PureWindowsPath(was).name  # either system's slashes
        places = [given.path] if given else [was, beside]
        for place in (present := [place for place in places if place.is_file()]):
            if digest_of(place) == settings["sha256"]:
                return replace(cls(**settings), path=place)
        if not given and (usual := cls._usual_place(settings["sha256"])):
            return replace(cls(**settings), path=usual)
        cause = f"{present[0]} is another model" if present else "that file is missing"
        raise ModelError(
            f"{library}: it was made with the encoder {was} (SHA-256 {settings['sha256'][:12]}…), "
            f"and {cause}. Point at the right file with --encoder, or for good with "
            "`kowairo speakers encoder`."
        )

    @classmethod
    def _usual_place(cls, sha256: str) -> Path | None:
        """The environment's file or the default, if it has this hash."""
        place = Path(cls.in_environment() or "").absolute()
        if place.is_file() and digest_of(place) == sha256:
            return place
        return cls._located(cls.default.name) if sha256 == cls.default.sha256 else None

    def embed(self, clips: Sequence[Array], rate: int) -> Array:
        """(clips, D): of mono samples with a full scale of 1. Each embedding has unit length."""
        return np.array(self.embed_frames([self.frames(samples, rate) for samples in clips]))

    def frames(self, samples: Array, rate: int) -> Array:
        """(T, filters): what the network takes."""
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
        (entry,) = self._session.get_inputs()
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
        session = self._session
        try:
            output = session.run(None, {session.get_inputs()[0].name: batch})[-1]
            vectors = np.asarray(output, np.float32).reshape(len(batch), -1)
        except Exception as error:  # onnxruntime's errors have no other base
            raise _unfit(self.path, f"it fails on filterbanks ({gist(error)})") from None
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if vectors.shape[1] < 2 or not (np.isfinite(lengths).all() and lengths.all()):
            raise _unfit(self.path, "what it gives is no embedding")
        return vectors / lengths


def _unfit(path: Path, cause: str) -> ModelError:
    return ModelError(f"{path}: this is no speaker encoder of 3D-Speaker or WeSpeaker: {cause}")
