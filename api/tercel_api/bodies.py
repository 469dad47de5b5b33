"""A request's body as it arrives: limited in size and slowness, and unpacked."""

import asyncio
import time
import zlib
from collections.abc import AsyncIterator, Callable

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.types import Message, Receive

from tercel_api.json_depth import require_shallow
from tercel_core.errors import InvalidInput, TooLarge, TooSlow

SLOWEST_BYTES_PER_SECOND = 1024
ENCODINGS = ("gzip", "deflate")
# With this, zlib takes gzip's header as well as its own.
EITHER_HEADER = 32 + zlib.MAX_WBITS
UNPACKED_PIECE = 2**20


def require_within(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(
            "body_too_large", f"The body is over {limit / 2**20:g} MB. Send less in one request."
        )


def limited(receive: Receive, limit: int, is_json: bool) -> Receive:
    """A chunked body states no length, so count it as it comes."""
    size, json_text = 0, bytearray()

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        require_within(size, limit)
        if is_json:
            json_text.extend(message.get("body", b""))
            if not message.get("more_body"):
                require_shallow(bytes(json_text))
        return message

    return counting


def timed(receive: Receive, seconds: float) -> Receive:
    """A body may fall so many seconds behind the slowest rate. Only waiting for it counts."""
    left, has_ended = seconds, False

    async def timing() -> Message:
        nonlocal left, has_ended
        if has_ended:  # What follows a body is the disconnection, whenever that comes.
            return await receive()
        began = time.monotonic()
        try:
            async with asyncio.timeout(left):
                message = await receive()
        except TimeoutError:
            raise TooSlow(
                "body_timeout",
                f"The body stalled for {seconds:g} s, or came at under 1 KB a second. Send it "
                "again, or raise TERCEL_BODY_TIMEOUT_SECONDS.",
            ) from None
        earned = len(message.get("body", b"")) / SLOWEST_BYTES_PER_SECOND
        left = min(seconds, left - (time.monotonic() - began) + earned)
        has_ended = not message.get("more_body")
        return message

    return timing


def unpacked(request: Request, limit: int, count: Callable[[int], None]) -> Request:
    """The request without its Content-Encoding. `count` is given the size of each piece."""
    is_packed = request.headers.get("content-encoding", "").strip().lower() in ENCODINGS
    pieces = _inflated(request.stream(), limit) if is_packed else request.stream()

    async def receive() -> Message:
        piece = await anext(pieces, None)
        count(len(piece or b""))
        return {"type": "http.request", "body": piece or b"", "more_body": piece is not None}

    return Request(request.scope, receive)


async def _inflated(chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    inflater, size = zlib.decompressobj(EITHER_HEADER), 0
    async for chunk in chunks:
        while chunk:
            if inflater.eof:  # A gzip file may have several members.
                inflater = zlib.decompressobj(EITHER_HEADER)
            try:
                piece = await run_in_threadpool(inflater.decompress, chunk, UNPACKED_PIECE)
            except zlib.error:
                raise _damaged() from None
            require_within(size := size + len(piece), limit)
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            yield piece
    if not inflater.eof:
        raise _damaged()


def _damaged() -> InvalidInput:
    return InvalidInput(
        "invalid_request",
        "The body is cut short, or not compressed as its Content-Encoding says. Send it again, or "
        "drop that header.",
    )
