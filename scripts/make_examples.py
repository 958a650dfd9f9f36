"""Make the synthetic recordings in examples/, with espeak-ng.

python scripts/make_examples.py
"""

import io
import subprocess
import wave
from pathlib import Path

import av
import numpy as np
import soxr

from kowairo.corpus.rttm import Label, rttm_line

EXAMPLES = Path(__file__).parent.parent / "examples"
RATE = 16000

# espeak-ng's voice, pitch and words a minute
VOICES = {
    "ada": ("en-us+f2", 60, 160),
    "ben": ("en-gb+m3", 35, 150),
    "chiyo": ("en-us+Annie", 75, 170),
    "stranger": ("en-us+klatt3", 45, 160),
    "passer-by": ("en-us+grandma", 50, 160),
}
TO_ENROL = [
    "The ferry leaves at half past six, so we should pack the boxes tonight.",
    "My neighbor grows yellow peppers and a few huge pumpkins behind the garage.",
    "Could you measure the window again before we choose the curtains?",
    "Nobody knew why the clock in the old station always ran three minutes slow.",
]
TO_IDENTIFY = [
    "Please remind me to water the plants on Thursday morning.",
    "We walked along the river until the rain began.",
]
TALK = [
    ("ada", "Good morning. Today we talk about the new bridge, and what it will cost the town."),
    ("ben", "Thank you for having me. The work began last spring, and it is going well."),
    ("ada", "Some people say that the old one could have been saved. Is that true?"),
    ("stranger", "I live by the river, and I think it should have been. It was a fine bridge."),
    ("ben", "We looked at that for a long time, but the stone was too weak to carry a bus."),
    ("stranger", "Then I hope that the new one will last as long as the old one did."),
    ("ada", "That is all the time we have. The news is next, and after that the weather."),
]


def spoken(speaker, text):
    voice, pitch, speed = VOICES[speaker]
    command = ["espeak-ng", "--stdout", "-v", voice, "-p", str(pitch), "-s", str(speed), "-a", "70"]
    output = subprocess.run([*command, text], capture_output=True, check=True).stdout
    with wave.open(io.BytesIO(output)) as file:
        samples = np.frombuffer(file.readframes(1 << 24), "<i2")
        return soxr.resample(samples, file.getframerate(), RATE)


def save(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
    frame.sample_rate = RATE
    with av.open(str(path), "w") as target:
        stream = target.add_stream("libopus", rate=RATE, layout="mono", bit_rate=24_000)
        target.mux(stream.encode(frame))
        target.mux(stream.encode())


def talk():
    """A conversation, and who speaks when in it."""
    turns = [np.pad(spoken(*turn), (0, RATE // 5)) for turn in TALK]
    save(EXAMPLES / "talk.ogg", np.concatenate(turns))
    ends = np.cumsum([len(turn) / RATE for turn in turns])
    labels = map(Label, [0, *ends[:-1]], ends, (speaker for speaker, _ in TALK), strict=True)
    (EXAMPLES / "talk.rttm").write_text("".join(rttm_line("talk", label) for label in labels))


def main():
    for speaker in "ada", "ben", "chiyo":
        for number, text in enumerate(TO_ENROL, 1):
            save(path := EXAMPLES / "voices" / speaker / f"{number}.ogg", spoken(speaker, text))
            path.with_suffix(".txt").write_text(f"{text}\n")
        for number, text in enumerate(TO_IDENTIFY, 1):
            save(EXAMPLES / "clips" / f"{speaker}-{number}.ogg", spoken(speaker, text))
    save(EXAMPLES / "clips" / "stranger-1.ogg", spoken("passer-by", TO_IDENTIFY[0]))
    talk()


if __name__ == "__main__":
    main()
