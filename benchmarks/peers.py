"""Other diarizers, with the same networks where they take them. It prints RTTM.

    PEERS/bin/python benchmarks/peers.py sherpa-onnx|senko SEGMENTER ENCODER FILE.wav...

It imports nothing of ours, and runs in an environment that has sherpa-onnx, senko and onnx.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import soundfile

# What sherpa-onnx's own copy of the segmenter says of itself
METADATA = {
    "num_speakers": "3",
    "powerset_max_classes": "2",
    "num_classes": "7",
    "sample_rate": "16000",
    "window_size": "160000",
    "receptive_field_size": "991",
    "receptive_field_shift": "270",
}


def sherpa_onnx(segmenter, encoder):
    import onnx
    import sherpa_onnx as so

    with TemporaryDirectory() as folder:
        onnx.helper.set_model_props(model := onnx.load(segmenter), METADATA)
        onnx.save(model, described := f"{folder}/segmenter.onnx")
        pyannote = so.OfflineSpeakerSegmentationPyannoteModelConfig(described)
        diarizer = so.OfflineSpeakerDiarization(
            so.OfflineSpeakerDiarizationConfig(
                so.OfflineSpeakerSegmentationModelConfig(pyannote),
                so.SpeakerEmbeddingExtractorConfig(encoder),
                so.FastClusteringConfig(threshold=0.8),
            )
        )

    def turns(file):
        found = diarizer.process(soundfile.read(file, dtype="float32")[0])
        return [(turn.start, turn.end, turn.speaker) for turn in found.sort_by_start_time()]

    return turns


def senko(*_):
    import senko

    diarizer = senko.Diarizer(device="cpu", warmup=False)

    def turns(file):
        found = (diarizer.diarize(file) or {}).get("merged_segments", [])
        return [(turn["start"], turn["end"], turn["speaker"]) for turn in found]

    return turns


if __name__ == "__main__":
    peer, segmenter, encoder, *files = sys.argv[1:]
    turns = {"sherpa-onnx": sherpa_onnx, "senko": senko}[peer](segmenter, encoder)
    for file in files:
        for start, end, who in turns(file):
            times = f"{start:.3f} {end - start:.3f}"
            print("SPEAKER", Path(file).stem, 1, times, "<NA> <NA>", who, "<NA> <NA>")
