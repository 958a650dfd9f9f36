"""Who may ask, and how much they may send.

A page of another site can make the browser send requests here. They show its origin, and are
refused. It can also point its own name at this machine, so without a token only loopback names are
answered.
"""

import secrets
from contextlib import suppress
from ipaddress import ip_address

from fastapi import Request, Response
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kowairo.service.answers import failure

CLIP_MEGABYTES, RECORDING_MEGABYTES = 200, 4000  # of a request; only the second stays on disk

_PRIVATE = "/api/", "/v1/"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'; "
    "form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        # An <audio> element cannot send a token. A cookie goes to every port, so it is not that.
        self._cookie, self._session = f"kowairo-{secrets.token_hex(4)}", secrets.token_urlsafe()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, path, received = Request(scope), scope["path"], 0
        megabytes = RECORDING_MEGABYTES if path == "/api/recordings" else CLIP_MEGABYTES

        def check_size(size: int) -> None:
            if size > megabytes * 1e6:
                raise HTTPException(413, f"A request here may have {megabytes:,} MB at most.")

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            check_size(received := received + len(message.get("body", b"")))
            return message

        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer: ASGIApp = self._app
        try:
            self._check(request, path.startswith(_PRIVATE))
            check_size(int(request.headers.get("content-length", 0)))
            if (request.method, path) == ("POST", "/api/session"):
                answer = response = Response(status_code=204)
                response.set_cookie(self._cookie, self._session, httponly=True, samesite="strict")
        except HTTPException as error:
            answer = failure(path, error)
        return await answer(scope, limited, guarded)

    def _check(self, request: Request, is_private: bool) -> None:
        host, headers = request.headers.get("host", ""), request.headers
        if not (self._token or _is_loopback(host)):
            raise HTTPException(403, "Without a token, it answers only at localhost or 127.0.0.1.")
        if not is_private:
            return
        site, origin = headers.get("sec-fetch-site"), headers.get("origin", f"http://{host}")
        if site not in ("same-origin", "none") if site else origin.partition("://")[2] != host:
            raise HTTPException(403, "Pages of other sites may not use it.")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._token and not (
            (scheme.lower() == "bearer" and _same(given, self._token))
            or _same(request.cookies.get(self._cookie, ""), self._session)
        ):
            raise HTTPException(401, "It needs its token, as in Authorization: Bearer TOKEN.")


def _is_loopback(host: str) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    with suppress(ValueError):
        return ip_address(name).is_loopback
    return name.lower() == "localhost"


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
