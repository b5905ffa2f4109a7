"""Join msgspec's types to FastAPI: in requests, in replies and in the OpenAPI description."""

from collections.abc import Callable
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from linescan.core.errors import InputError, LinescanError

_REFERENCE = "#/components/schemas/{name}"
_components: dict[str, Any] = {}  # Filled as the routes are declared.


class Problem(msgspec.Struct):
    """One line that names the cause."""

    detail: str


def described(
    gives: Any,
    takes: Any = None,
    status: int = 200,
    media_type: str = "application/json",
    conflict: Any = None,
) -> dict[str, Any]:
    """A route's keywords."""
    description = {"content": _content(gives, media_type)}
    problem = {"description": "Refused or failed", "content": _content(Problem)}
    body = takes and {"requestBody": {"required": True, "content": _content(takes)}}
    refusal = {409: {"description": "Conflict", "content": _content(conflict)}} if conflict else {}
    return {
        "status_code": status,
        "response_class": Response,
        "responses": {status: description, **refusal, "default": problem},
        "openapi_extra": body,
    }


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def body_of[Body](request: Request, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(request.state.body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(str(error)) from error


def connect(app: FastAPI) -> None:
    """Describe the types that the routes name, and answer every failure with a `Problem`."""
    describe: Callable[[], dict[str, Any]] = app.openapi

    def openapi() -> dict[str, Any]:
        description = describe()
        description["components"] = {
            "schemas": _components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        }
        return description | {"security": [{"token": []}, {}]}

    async def failed(_: Request, error: Exception) -> Response:
        if isinstance(error, RequestValidationError):
            first = error.errors()[0]
            return JSONResponse({"detail": f"{first['loc'][-1]}: {first['msg']}"}, 422)
        return JSONResponse({"detail": str(error)}, 422 if isinstance(error, InputError) else 503)

    app.openapi = openapi  # type: ignore[method-assign]
    app.add_exception_handler(RequestValidationError, failed)
    app.add_exception_handler(LinescanError, failed)


def _content(kind: Any, media_type: str = "application/json") -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    _components.update(components)
    return {media_type: {"schema": schema}}
