"""Debian's sphinxtrain, run as its tutorial does. The benchmarks use this too."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

from kowairo.adaptation.sphinx import SphinxModel, binary, default_folder
from kowairo.adaptation.sphinx.decoder import default_dictionary

PROGRAMS = Path("/usr/lib/sphinxtrain")
_FEATURES = "-ts2cbfn .ptm. -feat 1s_c_d_dd -svspec 0-12/13-25/26-38 -cmn current -agc none"


def run(folder, program, arguments):
    command = [shutil.which(program) or PROGRAMS / program, *arguments.split()]
    return subprocess.run(
        command, cwd=folder, capture_output=True, text=True, errors="replace", check=True
    )


def prepare(folder, texts):
    """The English model in the form that sphinxtrain takes, and lists for these ids and texts."""
    shutil.copytree(default_folder(), folder / "model")
    shutil.copy(default_dictionary(), folder / "dict")
    run(folder, "pocketsphinx_mdef_convert", "-text model/mdef mdef.txt")
    binary.write_array(
        folder / "model" / "mixture_weights", SphinxModel(default_folder()).model.weights
    )
    (folder / "ids").write_text("".join(f"{key}\n" for key in texts))
    (folder / "texts").write_text(
        "".join(f"<s> {text} </s> ({key})\n" for key, text in texts.items())
    )


def write_cepstra(path, cepstra):
    path.write_bytes(np.int32(cepstra.size).tobytes() + cepstra.astype("f4").tobytes())


def baum_welch(folder, more=""):
    lists = "-dictfn dict -ctlfn ids -lsnfn texts -accumdir . -cepdir ."
    return run(folder, "bw", f"-hmmdir model -moddeffn mdef.txt {_FEATURES} {lists} {more}")


def solve(folder):
    run(
        folder,
        "mllr_solve",
        "-meanfn model/means -varfn model/variances -outmllrfn mllr -accumdir .",
    )


def map_adapt(folder):
    old = "-meanfn model/means -varfn model/variances -mixwfn model/mixture_weights"
    rest = "-tmatfn model/transition_matrices -accumdir ."
    new = "-mapmeanfn means -mapvarfn variances -mapmixwfn weights -maptmatfn matrices"
    run(folder, "map_adapt", f"-moddeffn mdef.txt -ts2cbfn .ptm. {old} {new} {rest}")


def read_transform(folder):
    """For each of the three streams, A and b."""
    numbers = np.array((folder / "mllr").read_text().split()[2:], float).reshape(3, -1)
    return [(row[1:170].reshape(13, 13), row[170:183]) for row in numbers]


def read_counts(folder):
    """(streams, G): each Gaussian's frames, which end the file but for its checksum."""
    data = (folder / "gauden_counts").read_bytes()
    end = len(data) - 4 * bool(re.search(rb"chksum0 yes", data[:100]))
    return (
        np.frombuffer(data[end - 4 * 42 * 3 * 128 : end], "f4")
        .reshape(42, 3, 128)
        .swapaxes(0, 1)
        .reshape(3, -1)
    )
