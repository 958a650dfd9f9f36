"""sherpa-onnx's speaker embedding extractor on each utterance of a Kaldi directory, and no more.

PEERS/bin/python benchmarks/extractor.py ENCODER KALDI_DIRECTORY
"""

import sys
from functools import lru_cache
from pathlib import Path

import sherpa_onnx
import soundfile

encoder, folder = sys.argv[1], Path(sys.argv[2])
config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(encoder, num_threads=1)
extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
paths = dict(map(str.split, (folder / "wav.scp").read_text().splitlines()))
load = lru_cache(1)(lambda name: soundfile.read(folder / paths[name], dtype="float32")[0])
for key, recording, start, end in map(str.split, (folder / "segments").read_text().splitlines()):
    stream = extractor.create_stream()
    stream.accept_waveform(
        16000, load(recording)[int(float(start) * 16000) : int(float(end) * 16000)]
    )
    stream.input_finished()
    print(key, len(extractor.compute(stream)))
