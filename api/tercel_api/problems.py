"""The one place where errors become RFC 9457 answers."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tercel_api.observe import ID_HEADER
from tercel_core import errors
from tercel_core.secrecy import without_secrets
from tercel_core.spec.base import describe_errors
from tercel_core.state.logs import request_id

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[errors.TercelError], int] = {
    errors.Unauthenticated: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.TooSlow: 408,
    errors.Conflict: 409,
    errors.RunFailed: 409,
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.TooMany: 429,
    errors.Unavailable: 503,
}
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "60"},
    503: {"Retry-After": "2"},
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    code: str = Field(description="Stable; programs may rely on it.", examples=["model_not_found"])
    detail: str = Field(examples=["There is no model 'leafs'. Did you mean 'leaves'?"])


RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"description": what, "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
    for status, what in (("4XX", "The request is wrong."), ("503", "Try again later."))
}


def problem(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    title = HTTPStatus(status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "code": code, "detail": detail}
    body["error"] = detail  # Where clients of the Open Inference Protocol look.
    return Response(json.dumps(body), status, headers or HEADERS.get(status), MEDIA_TYPE)


def problem_for(error: errors.TercelError) -> Response:
    return problem(STATUSES[type(error)], error.code, without_secrets(error.detail))


def install(app: FastAPI) -> None:
    @app.exception_handler(errors.TercelError)
    async def tercel_error(request: Request, error: errors.TercelError) -> Response:
        return problem_for(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            where = f"{first['ctx']['error']} at character {first['loc'][-1]}"
            return problem(422, "invalid_json", f"The body is not JSON: {where}.")
        if tuple(first["loc"]) == ("body",) and first["type"] != "value_error":
            return problem(422, "invalid_json", "Send a JSON object, as application/json.")
        is_spec = request.url.path == "/jobs" and first["loc"][0] == "body"
        code = "invalid_spec" if is_spec else "invalid_request"
        return problem(422, code, describe_errors(error.errors()))

    @app.exception_handler(HTTPException)
    async def framework(request: Request, error: HTTPException) -> Response:
        if isinstance(error.__cause__, errors.TercelError):  # Raised while a body was read.
            return problem_for(error.__cause__)
        if error.status_code == HTTPStatus.NO_CONTENT:  # From a dependency, which cannot answer.
            return Response(status_code=error.status_code)
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{str(error.detail).rstrip('.')}. /openapi.json describes the routes."
        return problem(error.status_code, code, detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def disconnected(request: Request, error: ClientDisconnect) -> Response:
        return problem(400, "incomplete_body", "The body ended early. Send it again.")

    @app.exception_handler(Exception)
    async def unexpected(request: Request, error: Exception) -> Response:
        detail = f"A fault in Tercel; the API's log has the traceback, under {request_id.get()}."
        return problem(500, "internal_error", detail, {ID_HEADER: str(request_id.get())})
