"""From a Whisper's name or folder to a folder that CTranslate2 loads, which is made once."""

import hashlib
import re
import shutil
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from kowairo.errors import ModelError, naming
from kowairo.pretrained import hub
from kowairo.pretrained.sessions import gist
from kowairo.recognisers.whisper.files import Files, read_json
from kowairo.runtime.outputs import DRAFTS

_SIZE = re.compile(r"(?:whisper-)?((?:tiny|base|small|medium)(?:\.en)?|large(?:-v\d)?(?:-turbo)?)")
_REPOSITORY = re.compile(r"(?:hf://)?(\w[\w.-]*/\w[\w.-]*(?:@[\w.-]+)?)")
_READY = "model.bin", "tokenizer.json", "config.json"  # model.bin is CTranslate2's, and no pickle
_BESIDE = "vocabulary.json", "vocabulary.txt", "preprocessor_config.json"


def repository_of(name: str) -> str | None:
    """What a name would mean on the hub.

    >>> repository_of("small.en"), repository_of("hf://a/b@main"), repository_of("./a/b")
    ('openai/whisper-small.en', 'a/b@main', None)
    """
    if size := _SIZE.fullmatch(name):
        return f"openai/whisper-{size[1]}"
    return match[1] if (match := _REPOSITORY.fullmatch(name)) else None


def from_folder(folder: Path) -> Path:
    folder = folder.resolve()
    files = partial(_in_folder, folder)
    if _is_ready(folder):
        return folder
    # A model that has been trained further is converted again.
    states = [
        (f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in folder.iterdir() if f.is_file()
    ]
    return _cached(str(folder), files, repr((folder, sorted(states))))


def from_hub(repository: str) -> Path:
    return _cached(repository, cache(partial(_on_hub, repository)), repository)


def _in_folder(folder: Path, name: str) -> Path | None:
    return folder / name if (folder / name).is_file() else None


def _on_hub(repository: str, name: str) -> Path | None:
    try:
        return hub.fetch(f"{hub.PREFIX}{repository}/{name}")
    except hub.AbsentError:
        return None


def _is_ready(folder: Path) -> bool:
    return all((folder / name).is_file() for name in _READY)


def _cached(name: str, files: Files, key: str) -> Path:
    """The folder appears whole or not at all, so a run that was killed is simply done again."""
    from huggingface_hub import cached_assets_path

    home = cached_assets_path("kowairo", "whisper", "int8")
    digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
    if _is_ready(folder := home / f"{Path(name).name[:60]}-{digest[:16]}"):
        return folder
    from filelock import FileLock

    with naming(home), FileLock(home / f".{folder.name}.lock"):
        if not _is_ready(folder):  # another run may have made it by now
            drafts = f"{DRAFTS}{digest[:16]}-"
            for left in folder, *home.glob(f"{drafts}*"):
                shutil.rmtree(left, ignore_errors=True)
            with TemporaryDirectory(prefix=drafts, dir=home) as stage:
                (draft := Path(stage, "model")).mkdir()
                _make(name, files, draft)
                draft.rename(folder)
    return folder


def _make(name: str, files: Files, out: Path) -> None:
    from kowairo.recognisers.whisper.conversion import convert

    try:
        config = read_json(files("config.json"))
        if config.get("model_type") == "whisper":
            convert(files, out)
        elif "suppress_ids" in config:  # it is CTranslate2's already
            for file in *_READY, *_BESIDE:
                if found := files(file):
                    shutil.copyfile(found, out / file)
                elif file in _READY:
                    raise ValueError(f"it has no {file}")
        else:
            kind = f"it is a {config.get('model_type', 'model of another kind')}"
            raise ModelError(
                f"{name}: this is no Whisper: {kind if config else 'it has no config.json'}"
            )
    except ModelError, OSError:
        raise
    except Exception as error:  # those of tokenizers and safetensors have no other base
        cause = f"it lacks {error}" if isinstance(error, KeyError) else gist(error)
        raise ModelError(f"{name}: this Whisper cannot be used: {cause}") from None
