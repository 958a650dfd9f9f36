"""track --subtitles: which transcript goes with which recording, and where it is written."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from kowairo.cli.saving import check_free, save
from kowairo.cli.terminal import say
from kowairo.corpus import Utterance
from kowairo.diarization.turns import Turn
from kowairo.errors import SourceError, UsageError
from kowairo.records.formats import write_text
from kowairo.transcription.labelling import SUFFIXES, Foreign, add_speakers, paired, read_foreign


class Subtitling:
    """All is checked before any recording is tracked. One with no transcript is left out."""

    def __init__(
        self, utterances: Sequence[Utterance], path: Path, out: Path | None, force: bool
    ) -> None:
        if len(utterances) > 1 and not path.is_dir():
            raise UsageError("For several recordings, give --subtitles a folder.")
        self._files, self.failed = dict[str, dict[Path, Foreign]](), False
        found = paired(utterances, path) if path.is_dir() else [[path]]
        if not (files := [file for own in found for file in own]):
            raise SourceError(f"{path}: no SRT, VTT or JSON file in it is named as a recording is")
        is_file = out and out.suffix.lower() in SUFFIXES and not out.is_dir()
        if len(files) > 1 and (is_file or not out):
            raise UsageError(f"There are {len(files)} transcripts. Add --out FOLDER for them.")
        root = path if path.is_dir() else path.parent
        self._places = {f: out if is_file else out / f.relative_to(root) for f in files if out}
        check_free(self._places.values(), force, files)
        for utterance, own in zip(utterances, found, strict=True):
            if not own:
                self._fail(f"{utterance.id}: {path} has no transcript of that name")
            for file in own:
                try:
                    read = read_foreign(file)
                    self._files.setdefault(utterance.id, {})[file] = read
                except SourceError as error:
                    if len(files) == 1:
                        raise
                    self._fail(str(error))
        self.utterances = [utterance for utterance in utterances if utterance.id in self._files]

    def write(self, turns: Iterable[Turn]) -> None:
        for name, own in groupby(turns, lambda turn: turn.id):
            self._write(self._files.pop(name), list(own))
        for files in self._files.values():  # of recordings with no speech
            self._write(files, [])

    def _write(self, files: dict[Path, Foreign], turns: list[Turn]) -> None:
        for file, read in files.items():
            if file not in self._places:
                write_text([add_speakers(read, turns)])
            elif not any(turn.error for turn in turns):
                save(self._places[file], [add_speakers(read, turns)])
                say(f"Wrote {self._places[file]}.")

    def _fail(self, message: str) -> None:
        self.failed = True
        say(message)
