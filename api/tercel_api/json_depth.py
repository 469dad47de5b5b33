"""Refuses deeply nested JSON before a recursive parser meets it."""

from itertools import accumulate

from tercel_core.errors import TooLarge

DEEPEST_JSON = 32
NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def require_shallow(body: bytes) -> None:
    # The parser also takes UTF-16 and UTF-32, whose brackets are these with NULs between.
    unescaped = body.replace(b"\0", b"").replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = b"".join(unescaped.split(b'"')[::2]).translate(None, NOT_BRACKETS)
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    if any(depth > DEEPEST_JSON for depth in depths):
        raise TooLarge(
            "json_too_deep", f"The JSON is nested over {DEEPEST_JSON} deep. No request needs that."
        )
