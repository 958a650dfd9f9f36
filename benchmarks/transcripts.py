"""Transcripts with speakers, beside the usual assembly.

`beside` needs KOWAIRO_PEERS, a Python that has faster-whisper, sherpa-onnx, soundfile and onnx.
KOWAIRO_EXCERPT=300 takes only about so many seconds of programme.
"""

import json
import os
import shutil
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.dialogues import dialogues, write
from benchmarks.timing import corpus, heading, row, run, watched
from kowairo import transcribe
from kowairo.corpus import read_source
from kowairo.corpus.stm import read_stm
from kowairo.diarization.models import Models
from kowairo.evaluation.transcript_error import WordErrors, transcript_errors
from kowairo.recognisers.choice import choose
from tests.support.examples import samples_of

MODEL = os.environ.get("KOWAIRO_MODEL", "openai/whisper-base")
TRANSCRIBE = [sys.executable, "-m", "kowairo", "transcribe", "--model", MODEL, "--format", "jsonl"]


def recordings(folder):
    """By set: WAV files, each with its STM."""
    seconds = float(os.environ.get("KOWAIRO_EXCERPT", "inf"))
    read = [u for u in read_source(corpus("programme")) if u.start < seconds]
    samples = samples_of(corpus("programme/programme.ogg"))[: round(16000 * read[-1].end)]
    turns = [(u.start, u.end, u.speaker, u.text) for u in read]
    meeting = write(folder / "ES2004a.wav", samples_of(corpus("talks/ES2004a.ogg")), [])
    shutil.copyfile(corpus("talks/ES2004a.stm"), meeting.with_suffix(".stm"))
    made = enumerate(dialogues("test", 6))
    return {
        "programme": [write(folder / "programme.wav", samples, turns)],
        "talks/ES2004a": [meeting],
        "Quick turns": [write(folder / f"test{n}.wav", *dialogue) for n, dialogue in made],
    }


def errors_of(files, output, space):
    """Of JSON lines, whose texts are parted by `space`."""
    lines, total = defaultdict(list), WordErrors()
    for line in map(json.loads, output.splitlines()):
        lines[line["id"]] += [line] * ("text" in line)
    for file in files:
        (truth,) = read_stm(file.with_suffix(".stm")).values()
        turns = groupby(lines[str(file)], lambda line: line["speaker"])
        heard = [(speaker, space.join(line["text"] for line in own)) for speaker, own in turns]
        total += transcript_errors([(s.speaker, s.text) for s in sorted(truth)], heard)
    return total


def beside():
    columns = "Recordings", "Words", "System", "Word error", "cpWER", "Added", "CPU seconds"
    heading(f"Transcripts with {MODEL}, on one core", *columns)
    models = Models.find()
    systems = {"kowairo": (TRANSCRIBE, " ")}
    if (python := os.environ.get("KOWAIRO_PEERS")) and models.encoder:
        networks = choose(MODEL).folder, models.segmenter.path, models.encoder.path
        systems["The usual"] = [python, "-m", "benchmarks.usual_transcriber", *networks], ""
    with TemporaryDirectory() as folder:
        for name, files in recordings(Path(folder)).items():
            for system, (command, space) in systems.items():
                _, seconds, output = run(*command, *files, threads=1)
                errors = errors_of(files, output, space)
                rates = errors.wer, errors.cpwer, errors.cpwer - errors.wer
                row(name, errors.words, system, *(f"{rate:.1%}" for rate in rates), seconds)


def invented():
    heading("Words in ten minutes without speech", "Sound", "With the segmenter", "Without")
    size, rng = 600 * 16000, np.random.default_rng(0)
    sounds = {"silence": np.zeros(size), "white noise": rng.normal(0, 0.05, size)}
    for file in sorted(corpus("rooms").rglob("*.*")):
        if "responses" not in file.parts:
            sounds[file.stem] = np.resize(samples_of(file), size)
    for name, samples in sounds.items():
        found = (
            transcribe((samples, 16000), MODEL, segmenter=segmenter) for segmenter in (None, "none")
        )
        row(name, *(sum(len(segment.words) for segment in segments) for segments in found))


def length():
    heading("programme, repeated", "Minutes", "CPU seconds a minute", "Peak MB")
    samples = samples_of(corpus("programme/programme.ogg"))
    with TemporaryDirectory() as folder:
        for times in 1, 10:
            file = write(Path(folder, "long.wav"), np.tile(samples, times), [])
            _, seconds, peak = watched(*TRANSCRIBE, file, threads=1)
            minutes = times * len(samples) / 16000 / 60
            row(minutes, seconds / minutes, peak)


TABLES = [beside, invented, length]
