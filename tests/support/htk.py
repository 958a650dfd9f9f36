"""A small HTK model, with features and labels to adapt it on."""

import struct

import numpy as np

TRANSITIONS = "<TransP> 3\n0 1 0\n0 0.9 0.1\n0 0 0\n"
SMALL = f"""~o <VecSize> 2<nullD><USER><DIAGC>
~v "v" <Variance> 2 1 1
~u "u" <Mean> 2 -4 -4
~m "shared" <Mean> 2 4 0 ~v "v" <GConst> 3.675754
~t "t" {TRANSITIONS}
~h "sil" <BeginHMM> <NumStates> 3 <State> 2 ~u "u" ~v "v" ~t "t" <EndHMM>
~h "a" <BeginHMM> <NumStates> 3 <State> 2 <NumMixes> 3
<Mixture> 1 0.5 ~m "shared" <Mixture> 3 0.5 <Mean> 2 0 4 ~v "v" ~t "t" <EndHMM>
~h b <BeginHMM> <NumStates> 3 <State> 2 ~m "shared" {TRANSITIONS} <EndHMM>
"""


def write_features(path, frames, kind=9):
    path.write_bytes(
        struct.pack(">iihH", len(frames), 100000, 4 * frames.shape[1], kind)
        + frames.astype(">f4").tobytes()
    )


def write_small(folder, rng):
    """A model with every kind of macro, and a speaker who is 0.5 off it in both columns."""
    (folder / "hmmdefs").write_text(SMALL)
    (folder / "dict").write_text("AB [ab] 1.0 a b\n")
    for i in range(20):
        centres = np.repeat([[-4, -4], [0, 4], [4, 0], [-4, -4]], 25, axis=0)
        write_features(folder / f"{i}.mfc", centres + 0.5 + rng.normal(size=(100, 2)))
    (folder / "list.scp").write_text("".join(f"{i}.mfc\r\n" for i in range(20)))
    entries = "".join(f'"*/{i}.lab"\r\n0 9900000 AB -1.5\r\n.\r\n\r\n' for i in reversed(range(20)))
    (folder / "list.mlf").write_text("\ufeff#!MLF!#\r\n" + entries, "utf-8")
    return folder
