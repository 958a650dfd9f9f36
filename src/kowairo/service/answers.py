"""Records and errors as JSON."""

import json
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from kowairo.errors import AudioError, KowairoError, ModelError
from kowairo.library.index.assigning import NameTakenError
from kowairo.records.formats import rounded


class Json(Response):
    """In ASCII, since a file's name need not be valid Unicode."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(rounded(content)).encode()


def failure(path: str, error: Exception) -> Json:
    """{"error": cause}, or under /v1 the same in OpenAI's form."""
    match error:
        case HTTPException():
            status, cause = error.status_code, error.detail
        case RequestValidationError():
            status, cause = 422, "; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors())
        case NameTakenError():
            status, cause = 409, str(error)
        case AudioError():
            status, cause = 422, str(error)
        case KowairoError() if not isinstance(error, ModelError):
            status, cause = 400, str(error)
        case _:
            status, cause = 500, str(error)
    kind = "invalid_request_error" if status < 500 else "server_error"
    detailed = {"message": cause, "type": kind, "param": None, "code": None}
    return Json({"error": detailed if path.startswith("/v1/") else cause}, status)
