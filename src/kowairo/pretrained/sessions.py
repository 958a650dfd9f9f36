"""ONNX files, loaded once in each process."""

import hashlib
import os
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from textwrap import shorten
from threading import Lock
from typing import Any

from kowairo.errors import ModelError

_loading = Lock()


def digest_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None


def session_of(path: Path, sha256: str) -> Any:
    """Each run has one thread, and we run several: that costs less CPU time than sharing one."""
    with _loading:
        return _loaded(path, sha256, os.getpid())


def gist(error: Exception) -> str:
    return shorten(str(error), 300) or type(error).__name__


@cache
def _share_memory(process: int) -> None:
    """An arena never shrinks, so the networks share one."""
    import onnxruntime as ort

    kind, memory = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, ort.OrtMemType.DEFAULT
    with suppress(RuntimeError):  # the caller's program has made one
        ort.create_and_register_allocator(ort.OrtMemoryInfo("Cpu", kind, 0, memory), None)


@lru_cache(4)
def _loaded(path: Path, sha256: str, process: int) -> Any:
    import onnxruntime

    if digest_of(path) != sha256:
        raise ModelError(f"{path}: the file has changed since it was opened")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.enable_mem_pattern = False  # it would double the memory, and is no faster
    options.add_session_config_entry("session.use_env_allocators", "1")
    _share_memory(process)
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no other base
        raise ModelError(f"{path}: this is no ONNX model that can run ({gist(error)})") from None
