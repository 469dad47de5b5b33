"""Writes an uploaded data set or model to disk as it arrives, so that memory does not grow."""

import errno
import tarfile
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool

from tercel_core.data.decoding.signatures import format_of
from tercel_core.errors import InvalidInput, TooLarge, Unavailable
from tercel_core.files import atomic_path
from tercel_core.state.storage.store import Store

LARGEST_FIELDS = 2**20
MOST_PARTS, MOST_IMAGES = 20, 10_000
WRITE_BYTES = 2**20
SEND = "Send one file, as in curl -F file=@leaves.zip"


@dataclass
class Upload:
    # Without their folders. The files lie one after another, each from its start.
    filenames: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    fields: dict[str, bytes] = field(default_factory=dict)


@asynccontextmanager
async def received(
    request: Request, store: Store, several: bool = False, of_images: bool = False
) -> AsyncIterator[tuple[Path, Upload]]:
    """Yields a temporary file in the store's local folder, which is deleted on leaving.

    With `several`, more than one file becomes a tar of them all. With `of_images` there may be
    many more, and one that is no archive becomes a tar too.
    """
    path = store.path(f"incoming/.{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        upload = await _receive(request, path, several, MOST_IMAGES if of_images else MOST_PARTS)
        if upload.filenames[1:] or (of_images and await run_in_threadpool(_is_image, path)):
            await run_in_threadpool(_pack, path, upload)
        yield path, upload
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Unavailable("disk_full", "The API's disk is full. Free some space.") from None
    finally:
        path.unlink(missing_ok=True)


async def _receive(request: Request, target: Path, several: bool, most_parts: int) -> Upload:
    kind, options = parse_options_header(request.headers.get("content-type", ""))
    with target.open("wb") as file:
        if kind.lower() == b"multipart/form-data":
            form = _Form(file, options.get(b"boundary", b""), several, most_parts)
            await _write_body(request, form.write)
            upload = form.finished()
        else:
            await _write_body(request, file.write)
            upload = Upload([""], [0])
    if not upload.filenames or not target.stat().st_size:
        raise InvalidInput("no_files", f"The request holds no file, or an empty one. {SEND}.")
    return upload


def _is_image(path: Path) -> bool:
    """False for an archive or a parquet file. Anything else is refused."""
    # Late, as the decoders' libraries would slow every start of the API.
    from tercel_core.data.decoding.images import opened

    with path.open("rb") as file:
        if file.read(4) == b"PAR1" or format_of(path) == "zip" or tarfile.is_tarfile(path):
            return False
    try:
        with nullcontext() if format_of(path) else opened(path):
            return True
    except InvalidInput as error:
        raise InvalidInput(error.code, f"The file is no archive, and {error.detail}.") from None


def _pack(path: Path, upload: Upload) -> None:
    ends, names, taken = [*upload.starts[1:], path.stat().st_size], upload.filenames, {""}
    with path.open("rb") as file, atomic_path(path) as new, tarfile.open(new, "w") as archive:
        for number, (name, start, end) in enumerate(zip(names, upload.starts, ends, strict=True)):
            entry = tarfile.TarInfo(f"{number}-{name}" if name in taken else name)
            taken.add(name)
            entry.size = end - start
            archive.addfile(entry, file)


async def _write_body(request: Request, write: Any) -> None:
    waiting = bytearray()
    async for chunk in request.stream():
        waiting += chunk
        if len(waiting) >= WRITE_BYTES:
            await run_in_threadpool(write, bytes(waiting))
            waiting.clear()
    await run_in_threadpool(write, bytes(waiting))


class _Form:
    def __init__(self, file: IO[bytes], boundary: bytes, several: bool, most_parts: int) -> None:
        self._several, self._most_parts = several, most_parts
        self._file, self._upload, self._has_ended = file, Upload(), False
        self._header = self._disposition = b""
        self._field: str | None = None
        self._parts = self._field_bytes = 0
        callbacks: Any = {
            "on_header_field": self._on_header,
            "on_header_value": self._on_header,
            "on_header_end": self._on_header_end,
            "on_headers_finished": self._on_part,
            "on_part_data": self._on_data,
            "on_end": lambda: setattr(self, "_has_ended", True),
        }
        try:
            self._parser = MultipartParser(boundary, callbacks)
        except FormParserError:
            raise _malformed() from None

    def write(self, data: bytes) -> None:
        try:
            self._parser.write(data)
        except FormParserError:
            raise _malformed() from None

    def finished(self) -> Upload:
        if not self._has_ended:
            raise _malformed()
        return self._upload

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += self._counted(data[start:end])

    def _on_header_end(self) -> None:
        if self._header.lower().startswith(name := b"content-disposition"):
            self._disposition = self._header[len(name) :]
        self._header = b""

    def _on_part(self) -> None:
        _, options = parse_options_header(self._disposition)
        name, self._disposition = options.get(b"name", b"").decode(errors="replace"), b""
        is_file = name == "file" or (b"filename" in options and name != "spec")
        self._field, self._parts = None if is_file else name, self._parts + 1
        if (
            is_file and self._upload.filenames and not self._several
        ) or self._parts > self._most_parts:
            raise InvalidInput("too_many_files", f"The form holds too many files. {SEND}.")
        if is_file:
            given = options.get(b"filename", b"").decode(errors="replace")
            self._upload.filenames.append(given.replace("\\", "/").rpartition("/")[2])
            self._upload.starts.append(self._file.tell())
        else:
            self._upload.fields[name] = b""

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if self._field is None:
            self._file.write(data[start:end])
        else:
            self._upload.fields[self._field] += self._counted(data[start:end])

    def _counted(self, data: bytes) -> bytes:
        self._field_bytes += len(data)
        if self._field_bytes > LARGEST_FIELDS:
            raise TooLarge("body_too_large", f"The form's other fields are over 1 MB. {SEND}.")
        return data


def _malformed() -> InvalidInput:
    return InvalidInput("invalid_request", f"The multipart body is malformed or cut short. {SEND}.")
