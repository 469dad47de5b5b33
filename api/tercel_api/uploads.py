"""The files of a prediction request, however they were sent."""

from fastapi import Request
from starlette.datastructures import UploadFile

from tercel_core.data.decoding.channels import channel_of
from tercel_core.data.decoding.signatures import format_of
from tercel_core.errors import InvalidInput

MOST_FILES = 1000
BINARY = {"type": "string", "format": "binary"}
FORM = {"type": "object", "properties": {"files": {"type": "array", "items": BINARY}}}
OPENAPI = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": FORM},
            "application/octet-stream": {"schema": BINARY},
        },
    }
}


async def read_uploads(request: Request) -> list[tuple[str, bytes]]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        if body := await request.body():
            return [("body", body)]
        raise _no_files("The body is empty")
    async with request.form(max_files=MOST_FILES) as form:
        parts = [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
        if not parts:
            raise _no_files("The form holds no file")
        return [(part.filename or "", await part.read()) for part in parts]


def may_be_one_scan(files: list[tuple[str, bytes]]) -> bool:
    """Whether some may belong together. The inference process, which has the model, decides."""
    return sum(bool(channel_of(name)) or format_of(file) == "dicom" for name, file in files) > 1


def _no_files(cause: str) -> InvalidInput:
    return InvalidInput(
        "no_files", f"{cause}. Send multipart `files` (curl -F files=@a.jpg), or one as the body."
    )
