"""Requests to one service, with its problems raised as errors."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx

from tercel_core.errors import TercelError

Result = TypeVar("Result")
DEFAULT_URL = "http://127.0.0.1:8000"
# The error codes that a restart of the service or its database causes.
TRANSIENT_CODES = ("unreachable", "database_unavailable")
RETRY_SECONDS = 0.5
PAGE = 1000


class ApiError(TercelError):
    """The service refused a request, or could not be reached."""


def route(*parts: object) -> str:
    return "".join(f"/{quote(str(part), safe='')}" for part in parts)


def with_retries(call: Callable[[], Result], patience: float) -> Result:
    deadline = time.monotonic() + patience
    while True:
        try:
            return call()
        except ApiError as error:
            if error.code not in TRANSIENT_CODES or time.monotonic() > deadline:
                raise
        time.sleep(RETRY_SECONDS)


class Connection:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.url = (url or os.environ.get("TERCEL_URL") or DEFAULT_URL).rstrip("/")
        token = (token or os.environ.get("TERCEL_TOKEN") or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ApiError("token_required", "That is no token. `tercel token create` makes one.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(headers=headers, timeout=httpx.Timeout(1800, connect=10))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._http.close()

    def fetch(self, path: str, **query: object) -> bytes:
        """What a path holds, such as an `image_url` or a list with `format="csv"`."""
        with self._answer("GET", path, params=query) as response:
            return response.read()

    def download(self, path: str, target: Path | str, **query: object) -> None:
        """Like `fetch`, into a file that is written atomically."""
        partial = Path(target).with_name(f".{Path(target).name}.partial")
        try:
            with self._answer("GET", path, params=query) as response, partial.open("wb") as file:
                file.writelines(response.iter_bytes())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def _call(self, method: str, path: str, **options: Any) -> Any:
        with self._answer(method, path, **options) as response:
            try:
                return response.json() if response.read() else None
            except ValueError:
                raise self._foreign_response(response) from None

    def _each(self, path: str, **query: object) -> Iterator[Any]:
        while True:
            page = self._call("GET", path, params={"limit": PAGE, **query})
            yield from page["items"]
            if not page["next"]:
                return
            query["cursor"] = page["next"]

    @contextmanager
    def _answer(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        given = options.pop("params", {})
        query = {name: value for name, value in given.items() if value is not None}
        try:
            with self._http.stream(method, self.url + path, params=query, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise ApiError(
                "unreachable",
                f"No Tercel answers at {self.url} ({error}). Start one with `tercel up`, or set "
                "TERCEL_URL.",
            ) from None

    def _refusal(self, response: httpx.Response) -> ApiError:
        try:
            return ApiError(response.json()["code"], response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            return self._foreign_response(response)

    def _foreign_response(self, response: httpx.Response) -> ApiError:
        detail = f"{self.url} answered {response.status_code}, and not as Tercel does."
        return ApiError("unreachable", f"{detail} Check TERCEL_URL.")
