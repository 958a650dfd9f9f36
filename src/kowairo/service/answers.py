"""Records and errors as JSON."""

import json
from types import NoneType
from typing import Any, get_args, get_type_hints

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, create_model
from starlette.exceptions import HTTPException

from kowairo.errors import AudioError, KowairoError, ModelError
from kowairo.library.index.assigning import NameTakenError
from kowairo.records.formats import rounded
from kowairo.records.layouts import Layout


class Json(Response):
    """In ASCII, since a file's name need not be valid Unicode."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(rounded(content)).encode()


class Failure(BaseModel):
    error: str


class Done(BaseModel):
    done: str


FAILURES: dict[int | str, dict[str, Any]] = {"4XX": {"model": Failure, "description": "The cause"}}


def schema_of(layout: Layout, result: type, name: str = "", **more: Any) -> Any:
    """For OpenAPI: a layout's records, from the types of its result. A None may be left out."""
    types = get_type_hints(result)
    fields = {key: types[attribute] for key, attribute in layout.attributes.items()} | more
    own: dict[str, Any] = {
        k: (t, None if NoneType in get_args(t) else ...) for k, t in fields.items()
    }
    return create_model(name or result.__name__, **own)


def list_of(schema: Any) -> Any:
    return list[schema]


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
