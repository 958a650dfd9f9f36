"""Putting the service together, and listening."""

import socket
from collections.abc import Callable
from contextlib import closing, suppress
from importlib.metadata import version
from ipaddress import ip_address
from os import PathLike
from pathlib import Path

import jinja2
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from kowairo.errors import KowairoError, UsageError
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.service import clips, corrections, openai, views
from kowairo.service.answers import FAILURES, failure
from kowairo.service.desk import Desk
from kowairo.service.guard import Guard

_PAGE = Path(__file__).with_name("page")
_LEAST_TOKEN = 12  # characters


def serve(
    library: str | PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8642,
    token: str | None = None,
    model: str | PathLike[str] | None = None,
    segmenter: Segmenter | str | PathLike[str] | None = None,
    encoder: Encoder | str | PathLike[str] | None = None,
    ready: Callable[[str], None] = print,
) -> None:
    """Serve a library's page and its JSON interface until Ctrl-C. `ready` is told the address.

    Any `host` but a loopback address needs a `token`, which every request must then show.
    """
    with (
        listening(host, port, token) as listener,
        closing(Desk(Path(library), model, segmenter, encoder)) as desk,
        suppress(KeyboardInterrupt),
    ):
        config = uvicorn.Config(
            application(desk, token),
            log_level="warning",
            proxy_headers=False,
            timeout_graceful_shutdown=3,
        )
        address, port = listener.getsockname()[:2]
        address = socket.gethostname() if ip_address(address).is_unspecified else address
        ready(f"http://{f'[{address}]' if ':' in address else address}:{port}/")
        uvicorn.Server(config).run([listener])


def listening(host: str, port: int, token: str | None) -> socket.socket:
    if token is not None and (
        len(token) < _LEAST_TOKEN or not (token.isascii() and token.isprintable())
    ):
        raise UsageError(f"A token needs {_LEAST_TOKEN} or more characters of ASCII.")
    try:
        found = socket.getaddrinfo(
            host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )
        family, *_, address = min(found)
        if not (token or ip_address(address[0]).is_loopback):
            raise UsageError(
                f"At {host}, other machines could hear the recordings and change the library. "
                "Set KOWAIRO_TOKEN to a long secret, or give --token."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise UsageError(f"It cannot listen at {host}, port {port}: {cause}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or answers wait 40 ms
    return listener


def application(desk: Desk, token: str | None = None) -> FastAPI:
    # FastAPI's own pages of docs load scripts from another site.
    app = FastAPI(title="kowairo", version=version("kowairo"), docs_url=None, redoc_url=None)
    app.state.desk = desk
    for module in clips, views, corrections:
        app.include_router(module.router, responses=FAILURES)
    app.include_router(openai.router, responses={"4XX": {"description": "OpenAI's error"}})
    for kind in KowairoError, HTTPException, RequestValidationError, OSError:
        app.add_exception_handler(kind, _failed)

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        source = _PAGE.with_name("docs.html").read_text("utf-8")
        return HTMLResponse(jinja2.Template(source, autoescape=True).render(app.openapi()))

    app.mount("/", StaticFiles(directory=_PAGE, html=True))
    app.add_middleware(Guard, token=token)
    return app


def _failed(request: Request, error: Exception) -> Response:
    return failure(request.url.path, error)
