"""Make the synthetic recordings in examples/, with espeak-ng.

python scripts/make_examples.py
"""

import io
import subprocess
from pathlib import Path

import av

EXAMPLES = Path(__file__).parent.parent / "examples"
RATE = 16000

# espeak-ng's voice, pitch and words a minute
VOICES = {
    "ada": ("en-us+f2", 60, 160),
    "ben": ("en-gb+m3", 35, 150),
    "chiyo": ("en-us+Annie", 75, 170),
    "stranger": ("en-us+klatt3", 45, 160),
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


def speak(path, speaker, text):
    voice, pitch, speed = VOICES[speaker]
    command = ["espeak-ng", "--stdout", "-v", voice, "-p", str(pitch), "-s", str(speed), "-a", "70"]
    wave = subprocess.run([*command, text], capture_output=True, check=True).stdout
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(io.BytesIO(wave)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream("libopus", rate=RATE, layout="mono", bit_rate=24_000)
        for frame in source.decode(audio=0):
            target.mux(stream.encode(frame))
        target.mux(stream.encode())


def main():
    for speaker in VOICES:
        for number, text in enumerate(TO_ENROL if speaker != "stranger" else [], 1):
            speak(path := EXAMPLES / "voices" / speaker / f"{number}.ogg", speaker, text)
            path.with_suffix(".txt").write_text(f"{text}\n")
        for number, text in enumerate(TO_IDENTIFY[: 1 if speaker == "stranger" else 2], 1):
            speak(EXAMPLES / "clips" / f"{speaker}-{number}.ogg", speaker, text)


if __name__ == "__main__":
    main()
