"""Files on Hugging Face: from its cache if they are there, and otherwise fetched into it."""

import re
from concurrent.futures import Future
from pathlib import Path
from threading import Thread

from kowairo.errors import ModelError, UsageError
from kowairo.pretrained.sessions import digest_of, gist

PREFIX = "hf://"
_NAME = re.compile(r"hf://(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")
_PATIENCE_SECONDS = 3  # for the hub's first answer

_unanswered = list[Thread]()


class UnavailableError(ModelError):
    """The hub cannot be reached, or will not give the file."""


class AbsentError(UnavailableError):
    """The hub has answered that the repository has no such file."""


def fetch(name: str, sha256: str | None = None) -> Path:
    """`name` is hf://OWNER/REPOSITORY[@REVISION]/FILE. A file with another hash is deleted."""
    from huggingface_hub import hf_hub_download, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    if not (match := _NAME.fullmatch(name)):
        raise UsageError(f"{name}: name a file on the hub as {PREFIX}OWNER/REPOSITORY/FILE.onnx")
    repository, revision, file = match.groups()
    try:
        found = try_to_load_from_cache(repository, file, revision=revision)
        if not isinstance(found, str):
            _ask_for(hf_hub_url(repository, file, revision=revision))
    except Exception as error:  # of the hub's client, or of its HTTP library
        kind = AbsentError if isinstance(error, EntryNotFoundError) else UnavailableError
        raise kind(f"{name}: it cannot be fetched ({gist(error)})") from None
    if not isinstance(found, str):
        try:
            found = hf_hub_download(repository, file, revision=revision)
        except Exception as error:
            raise ModelError(f"{name}: the download broke off ({gist(error)})") from None
    path = Path(found)
    if sha256 and (digest := digest_of(path)) != sha256:
        path.resolve().unlink()
        path.unlink(missing_ok=True)  # the cache's link to it
        raise ModelError(
            f"{name}: its SHA-256 is {digest[:12]}…, and not {sha256[:12]}…. It has been deleted "
            "from the cache, and the next run fetches it again."
        )
    return path


def _ask_for(url: str) -> None:
    """Fail soon where the client's download would try again for half a minute.

    A thread asks, since no timeout covers the lookup of a host's name.
    """
    from huggingface_hub import get_hf_file_metadata

    answer = Future[object]()

    def ask() -> None:
        try:
            answer.set_result(get_hf_file_metadata(url, timeout=10 * _PATIENCE_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    if not any(thread.is_alive() for thread in _unanswered):
        (thread := Thread(target=ask, daemon=True)).start()
        thread.join(_PATIENCE_SECONDS)
        _unanswered[:] = [] if answer.done() else [thread]
    if not answer.done():
        raise TimeoutError(f"the hub gave no answer in {_PATIENCE_SECONDS} s")
    answer.result()
