"""The command that serves a library's page and its JSON interface."""

import os
import signal
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from kowairo.cli import options as o
from kowairo.cli.terminal import say
from kowairo.errors import UsageError


def serve(
    library: o.Library,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="With 0, any that is free.")] = 8642,
    token: Annotated[
        str | None,
        Option(
            metavar="SECRET", help="What every request must show.", show_default="$KOWAIRO_TOKEN"
        ),
    ] = None,
    model: o.Recogniser = None,
    segmenter: o.SegmenterOption = None,
    encoder: o.EncoderOption = None,
    conventions: o.Conventions = None,
) -> None:
    """Open a library in the browser, to hear and name its voices, and to other programs."""
    if not all(map(find_spec, ("fastapi", "python_multipart", "uvicorn"))):
        raise UsageError("The page needs more packages: pip install 'kowairo[serve]'")
    from kowairo.service import serve

    serve(
        library,
        host=host,
        port=port,
        token=token or os.environ.get("KOWAIRO_TOKEN") or None,
        model=model,
        segmenter=segmenter,
        encoder=o.chosen_encoder(encoder, conventions),
        ready=_ready,
    )


def _ready(url: str) -> None:
    for name in {"SIGTERM", "SIGHUP"} & {*dir(signal)}:  # as Ctrl-C, which clears temporary sound
        signal.signal(getattr(signal, name), signal.default_int_handler)
    say(f"Open {url} in your browser. Ctrl-C stops it.")
