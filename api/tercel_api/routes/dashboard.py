"""The dashboard's files, and the cookie that it trades a token for."""

from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from tercel_api.guard import COOKIE, bearer_token
from tercel_core.state.tables import Scope

TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
HEADERS = {
    # Were a name ever to be read as markup, it could still neither run nor call out.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
COOKIE_SECONDS = 30 * 24 * 3600

router = APIRouter(tags=["dashboard"])


class Access(BaseModel):
    scope: Scope
    has_token: bool = Field(description="False for a service that asks for none.")


@router.get("/", include_in_schema=False)
@router.get("/static/{name:path}", include_in_schema=False)
async def dashboard_file(request: Request) -> Response:
    name = request.path_params.get("name", "index.html")
    if name not in _files():
        raise HTTPException(404)
    content, tag = _files()[name]
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=HEADERS | {"ETag": tag})
    return Response(content, 200, HEADERS | {"ETag": tag}, TYPES[name.rpartition(".")[2]])


@router.get("/session")
async def get_session(request: Request) -> Access:
    """What the request's token or cookie allows."""
    scope = request.state.token_scope
    return Access(scope=scope or "write", has_token=scope is not None)


@router.post("/session", status_code=204)
def open_session(
    request: Request, response: Response, authorization: Annotated[str, Header()] = ""
) -> None:
    """Trade the request's token for a cookie with the same scope, which scripts cannot read."""
    if (token := bearer_token(authorization)) and token.isascii():
        is_secure = request.headers.get("origin", str(request.url)).startswith("https:")
        response.set_cookie(
            COOKIE, token, COOKIE_SECONDS, secure=is_secure, httponly=True, samesite="strict"
        )


@router.delete("/session", status_code=204)
def close_session(response: Response) -> None:
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    folder = Path(__file__).parents[1] / "static"
    paths = (path for suffix in TYPES for path in folder.rglob(f"*.{suffix}"))
    contents = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
    return {name: (c, f'"{sha256(c).hexdigest()[:16]}"') for name, c in contents.items()}
