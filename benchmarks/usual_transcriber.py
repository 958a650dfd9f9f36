"""Transcripts with speakers as people assemble them today: faster-whisper's words, sherpa-onnx's
turns, and each word given to the speaker who overlaps it most.

    PEERS/bin/python -m benchmarks.usual_transcriber WHISPER SEGMENTER ENCODER AUDIO.wav...

It prints a line of JSON for each word. It uses nothing of kowairo's, and one thread. It is told the
language, since it takes the English of one conversation among learners for Chinese.
"""

import json
import sys
from collections import Counter

import soundfile
from faster_whisper import WhisperModel

from benchmarks.peers import sherpa_onnx


def speaker_of(word, turns):
    """Who overlaps it most, or else is nearest."""
    shared = [(min(word.end, end) - max(word.start, start), who) for start, end, who in turns]
    totals = Counter()
    for seconds, speaker in shared:
        totals[speaker] += max(seconds, 0)
    return totals.most_common(1)[0][0] if totals.total() else max(shared, default=(0, 0))[1]


def main(model, segmenter, encoder, *files):
    whisper = WhisperModel(model, "cpu", compute_type="int8", cpu_threads=1)
    track = sherpa_onnx(segmenter, encoder)
    for file in files:
        samples, turns = soundfile.read(file, dtype="float32")[0], track(file)
        segments, _ = whisper.transcribe(
            samples, "en", beam_size=1, vad_filter=True, word_timestamps=True
        )
        for word in (word for segment in segments for word in segment.words):
            speaker = f"speaker-{speaker_of(word, turns) + 1}"
            line = {"start": word.start, "end": word.end, "speaker": speaker, "text": word.word}
            print(json.dumps({"id": file} | line))


if __name__ == "__main__":
    main(*sys.argv[1:])
