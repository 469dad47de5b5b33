"""Refuses a request before its body is read: by token, by origin, or by size."""

import ipaddress
import re
from functools import partial
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import cookie_parser
from starlette.types import ASGIApp, Receive, Scope, Send

from tercel_api import bodies
from tercel_api.lookups import Lookups
from tercel_api.problems import problem_for
from tercel_core.errors import Forbidden, TercelError, Unauthenticated
from tercel_core.state.access import tokens
from tercel_core.state.service import Service

OPEN_PATHS = ("/healthz", "/readyz")
DATASET_UPLOAD = re.compile(r"/datasets/\w+/samples")
LABELS_UPLOAD = re.compile(r"/datasets/\w+/queue/import")
COOKIE = "tercel_token"
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
LARGEST_JSON = 2**20
LARGEST_BUNDLE = 2**33
# `curl -d` labels JSON as a form. Web pages can send that too, but fail the Origin check.
CURL_DEFAULT_TYPE = "application/x-www-form-urlencoded"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def bearer_token(authorization: str) -> str | None:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def is_open(method: str, path: str) -> bool:
    return path in OPEN_PATHS or (method == "GET" and (path == "/" or path.startswith("/static/")))


def is_prediction(path: str) -> bool:
    return path == "/predict" or (path.startswith("/v2/models/") and path.endswith("/infer"))


def is_dataset_upload(headers: Headers) -> bool:
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    return kind not in ("", "text/plain", CURL_DEFAULT_TYPE) and not kind.endswith("json")


class AccessMiddleware:
    def __init__(self, app: ASGIApp, service: Service, exposed: bool) -> None:
        self._app, self._service, self._needs_token = app, service, exposed

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or is_open(scope["method"], scope["path"]):
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        upload_limit = self._upload_limit(scope["path"], headers)
        is_upload, limit = upload_limit is not None, upload_limit or LARGEST_JSON
        try:
            # Overload is checked before the token, which costs a database query.
            if is_prediction(scope["path"]):
                scope["app"].state.inference.admission.require_place()
            access = await self._authorize(scope, headers)
            scope.setdefault("state", {})["token_scope"] = access
            bodies.require_within(int(headers.get("content-length", 0)), limit)
        except TercelError as error:
            await problem_for(error)(scope, receive, send)
            return
        if not is_upload and headers.get("content-type") == CURL_DEFAULT_TYPE:
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        receive = bodies.timed(receive, self._service.settings.body_timeout_seconds)
        await self._app(scope, bodies.limited(receive, limit, is_json=not is_upload), send)

    def _upload_limit(self, path: str, headers: Headers) -> int | None:
        if path == "/models/import":
            return LARGEST_BUNDLE
        if is_prediction(path):
            return int(self._service.settings.max_upload_mb * 2**20)
        takes_files = path == "/datasets" or DATASET_UPLOAD.fullmatch(path)
        if (takes_files and is_dataset_upload(headers)) or LABELS_UPLOAD.fullmatch(path):
            return int(self._service.settings.max_dataset_gb * 2**30)
        return None

    def _look_up(self, secret: str | None) -> tuple[bool, str | None]:
        """Whether a token is needed, and this one's scope."""
        with self._service.database.read() as session:
            self._needs_token = needs_token = self._needs_token or tokens.any_ever_made(session)
            return needs_token, tokens.scope_of(session, secret) if needs_token and secret else None

    async def _authorize(self, request: Scope, headers: Headers) -> str | None:
        """Gives the token's scope, or None where no token is needed."""
        method, path = request["method"], request["path"]
        lookups: Lookups = request["app"].state.lookups
        bearer = bearer_token(headers.get("authorization", ""))
        secret = bearer or cookie_parser(headers.get("cookie", "")).get(COOKIE)
        needs_token, scope = await lookups.get(("token", secret), partial(self._look_up, secret))
        if not needs_token:
            self._refuse_web_pages(method, headers)
            return None
        if scope is None:
            raise Unauthenticated(
                "token_required",
                "Send a valid token as `Authorization: Bearer …`. `tercel token create` makes one.",
            )
        # A site on another port or subdomain counts as the same site, and is sent the cookie.
        if not bearer and method not in SAFE_METHODS and not _is_from_own_page(headers):
            raise Forbidden("origin_not_allowed", "The cookie works on the dashboard's pages only.")
        if path == "/session":
            return scope
        needed = "read" if method in SAFE_METHODS else "predict" if is_prediction(path) else "write"
        if scope not in (needed, "write"):
            raise Forbidden(
                "wrong_scope", f"This needs a '{needed}' token; yours is for '{scope}'."
            )
        return scope

    def _refuse_web_pages(self, method: str, headers: Headers) -> None:
        """With no token, any page that a user opens could reach a service on their machine."""
        name = _host_name(headers.get("host", ""))
        if not is_loopback(name) and name not in self._service.settings.allowed_hosts:
            raise Forbidden(
                "host_not_allowed", f"Host {name!r} is not allowed. Add it to TERCEL_ALLOWED_HOSTS."
            )
        if method not in SAFE_METHODS and "origin" in headers and not _is_from_own_page(headers):
            raise Forbidden("origin_not_allowed", "Pages of other sites may not change anything.")


def _is_from_own_page(headers: Headers) -> bool:
    """A proxy may rewrite Host, but leaves the browser's Sec-Fetch-Site header as it is."""
    is_same_host = headers.get("origin", "").partition("://")[2] == headers.get("host")
    return is_same_host or headers.get("sec-fetch-site") == "same-origin"


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
