"""The decoder's features: cepstra from its own front end, and then its means and deltas."""

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from threading import get_ident
from typing import Any

import numpy as np

from kowairo.adaptation.sphinx.binary import read_array
from kowairo.adaptation.sphinx.decoder import lasting_folder, open_decoder, readable
from kowairo.corpus.text import read_text, whole
from kowairo.errors import AudioError, ModelError
from kowairo.runtime.arrays import Array

# For each kind of feature: the statics, short and long deltas and second deltas ("c", "d", "l" and
# "a") in order. A capital has c0 too, and "p" is c0 with its delta and second delta.
_LAYOUTS = {
    "1s_c": "C",
    "1s_c_d": "CD",
    "1s_c_d_dd": "CDA",
    "1s_c_d_ld_dd": "CDLA",
    "s2_4x": "cdlpa",
    "s3_1x39": "cdpa",
    "1s_12c_12d_3p_12dd": "cdpa",
}


def pcm(samples: Array) -> bytes:
    return np.rint(32768 * samples).clip(-32768, 32767).astype("<i2").tobytes()


@dataclass(frozen=True)
class FrontEnd:
    """What a folder's feat.params and feature_transform say."""

    folder: Path
    options: dict[str, str]
    transform: Array | None = None

    def __post_init__(self) -> None:
        for name, known in ("feat", _LAYOUTS), ("agc", ["none"]):
            if name in self.options and self.options[name] not in known:
                raise ModelError(
                    f"{self.folder / 'feat.params'}: -{name} {self.options[name]} is not supported"
                )

    @property
    def rate(self) -> int:
        return int(float(self.options.get("samprate", 16000)))

    @property
    def frame_rate(self) -> int:
        return int(self.options.get("frate", 100))

    @property
    def windows(self) -> int:
        """The equal parts of the one stream, if it has any."""
        plain = self.transform is None and "svspec" not in self.options and self._layout.isupper()
        return len(self._layout) if plain else 1

    @property
    def width(self) -> int:
        return self.frames(np.ones((1, self._n_cepstra))).shape[1]

    @property
    def _layout(self) -> str:
        return _LAYOUTS[self.options.get("feat", "1s_c_d_dd")]

    @property
    def _n_cepstra(self) -> int:
        return int(self.options.get("ncep", 13))

    def cepstra(self, samples: Array) -> Array:
        """The decoder has no call that returns them, but it can log them."""
        decoder, logs = _listener(
            _Settings(repr(self.options), self.folder), (os.getpid(), get_ident())
        )
        decoder.reinit_feat()  # noise removal would carry its state over
        decoder.start_utt()
        decoder.process_raw(pcm(samples), no_search=True, full_utt=True)
        decoder.end_utt()
        (log,) = logs.iterdir()
        try:
            return self.read(log)
        finally:
            log.unlink()

    def read(self, path: Path) -> Array:
        """Cepstra from a .mfc file: a count of floats and then they, in either byte order."""
        data = whole(path).read_bytes()
        count, extra = divmod(len(data) - 4, 4 * self._n_cepstra)
        for order in "<>":
            if (
                count >= 0
                and not extra
                and np.frombuffer(data, f"{order}i4", 1) == count * self._n_cepstra
            ):
                return (
                    np.frombuffer(data, f"{order}f4", offset=4)
                    .reshape(count, self._n_cepstra)
                    .astype("f4")
                )
        raise AudioError(
            f"this is not a Sphinx file of {self._n_cepstra} cepstra, or it is cut off"
        )

    def frames(self, cepstra: Array) -> Array:
        """One utterance's features, with the streams side by side."""
        sounding = cepstra[cepstra[:, 0] >= 0]
        if self.options.get("cmn") != "none" and len(sounding):
            cepstra = cepstra - sounding.mean(axis=0)
            if self.options.get("varnorm") in ("yes", "true"):
                cepstra = cepstra / np.sqrt((cepstra**2).mean(axis=0) + 1e-20)
        padded = np.pad(cepstra, ((4, 4), (0, 0)), "edge")

        def change(later: int, earlier: int) -> Array:
            return padded[4 + later :][: len(cepstra)] - padded[4 + earlier :][: len(cepstra)]

        whole = {
            "C": cepstra,
            "D": change(2, -2),
            "L": change(4, -4),
            "A": change(3, -1) - change(1, -3),
        }
        parts = whole | {name.lower(): part[:, 1:] for name, part in whole.items()}
        parts["p"] = np.column_stack([whole[name][:, 0] for name in "CDA"])
        frames = np.hstack([parts[name] for name in self._layout])
        if self.transform is not None:
            frames = frames @ self.transform[: int(self.options.get("ldadim", 0)) or None].T
        if spans := re.findall(r"(\d+)(?:-(\d+))?", self.options.get("svspec", "")):
            frames = np.hstack([frames[:, int(a) : int(b or a) + 1] for a, b in spans])
        return frames.astype(np.float32)


def read_front_end(folder: Path) -> FrontEnd:
    params, lda = folder / "feat.params", folder / "feature_transform"
    words = re.sub(r"#.*", "", read_text(params)).split() if params.exists() else []
    options = {
        name.lstrip("-"): value for name, value in zip(words[::2], words[1::2], strict=False)
    }
    front_end = FrontEnd(folder.absolute(), options, read_array(lda)[0] if lda.exists() else None)
    try:
        if (
            len(words) % 2 == 0
            and 0 < int(options.get("ncep", 13)) < 1000
            and min(front_end.rate, front_end.frame_rate, front_end.width) > 0
        ):
            return front_end
    except ValueError, OverflowError:
        pass
    raise ModelError(f"{params}: its settings are damaged, or do not fit the model")


@dataclass(frozen=True)
class _Settings:
    """Models with the same options share a front end."""

    options: str
    folder: Path = field(compare=False)


@lru_cache(64)
def _listener(settings: _Settings, thread: tuple[int, int]) -> tuple[Any, Path]:
    """A decoder that does as little as it can, and the folder that it logs to."""
    folder, logs = settings.folder, lasting_folder()
    try:
        decoder = open_decoder(
            folder, lm=None, dict=None, mfclogdir=readable(logs), ds=1000, topn=1, bestpath=False
        )
        decoder.add_fsg("silence", decoder.create_fsg("silence", 0, 1, [(0, 1, 1.0, "<sil>")]))
        decoder.activate_search("silence")
    except RuntimeError:
        raise ModelError(f"{folder}: PocketSphinx cannot load this model") from None
    return decoder, logs
