"""The requests of the Open Inference Protocol (KServe v2), with its binary extension."""

import base64
import binascii
import math
import struct
from io import BytesIO
from typing import Any, Literal

from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from tercel_api.json_depth import require_shallow
from tercel_api.serving.messages import Files
from tercel_api.uploads import MOST_FILES
from tercel_core.errors import InvalidInput, TooLarge
from tercel_core.spec.base import describe_errors
from tercel_core.spec.serving import Mode

HEADER_LENGTH = "inference-header-content-length"
LARGEST_HEADER = 2**26
ITEM_LENGTH = struct.Struct("<I")
INPUT = {"name": "image", "datatype": "BYTES", "shape": [-1]}


class Parameters(BaseModel):
    mode: Mode = "exact"
    min_score: float | None = Field(None, ge=0, le=1)
    binary_data_size: int | None = Field(None, ge=0)
    binary_data: bool | None = None
    binary_data_output: bool = False


class InputTensor(BaseModel):
    name: str = Field(examples=["image"])
    datatype: Literal["BYTES", "UINT8"] = Field(
        description="Files, in base64 unless sent as binary; or pixels as [N, H, W, 3]."
    )
    shape: list[int] = Field(max_length=4, examples=[[1]])
    data: list[Any] | None = None
    parameters: Parameters = Parameters()


class NamedOutput(BaseModel):
    name: str
    parameters: Parameters = Parameters()


class InferenceRequest(BaseModel):
    id: str | None = None
    parameters: Parameters = Parameters()
    inputs: list[InputTensor] = Field(min_length=1, max_length=1)
    outputs: list[NamedOutput] | None = None


def parse(body: bytes, header_length: str | None) -> tuple[InferenceRequest, Files]:
    is_number = header_length and header_length.isdecimal() and len(header_length) < 12
    end = int(str(header_length)) if is_number else len(body)
    if end > LARGEST_HEADER:
        raise TooLarge("body_too_large", "The JSON is over 64 MB. Send the tensor as binary data.")
    require_shallow(body[:end])
    try:
        request = InferenceRequest.model_validate_json(body[:end])
        (tensor,) = request.inputs
        contents = (_files if tensor.datatype == "BYTES" else _pictures)(tensor, body[end:])
    except ValidationError as error:
        raise InvalidInput("invalid_request", describe_errors(error.errors())) from None
    except (ValueError, TypeError, struct.error, binascii.Error) as error:
        raise InvalidInput(
            "invalid_request",
            f"The input cannot be read ({error!s:.100}). Send BYTES with one file in each element, "
            "or UINT8 of shape [N, H, W, 3].",
        ) from None
    return request, [(str(number), content) for number, content in enumerate(contents)]


def _files(tensor: InputTensor, binary: bytes) -> list[bytes]:
    count = _count(math.prod(tensor.shape))
    files = [base64.b64decode(text, validate=True) for text in _flat(tensor.data or [])]
    at = 0
    while tensor.data is None and at < len(binary) and len(files) < count:
        start = at + ITEM_LENGTH.size
        at = start + ITEM_LENGTH.unpack_from(binary, at)[0]
        files.append(binary[start:at])
    if len(files) != count or at != len(binary):
        raise ValueError("its data does not fit its shape")
    return files


def _pictures(tensor: InputTensor, binary: bytes) -> list[bytes]:
    """As files, so that they take the path that every image takes."""
    count, height, width, channels = [1, *tensor.shape][-4:]
    values, size = binary or bytes(_flat(tensor.data or [])), height * width * channels
    if channels != 3 or min(height, width) < 1 or len(values) != _count(count) * size:
        raise ValueError("its data does not fit its shape")
    files = []
    for start in range(0, len(values), size):
        Image.frombytes("RGB", (width, height), values[start : start + size]).save(
            file := BytesIO(), "PPM"
        )
        files.append(file.getvalue())
    return files


def _count(images: int) -> int:
    if not 1 <= images <= MOST_FILES:
        raise ValueError(f"it must hold from 1 to {MOST_FILES} images")
    return images


def _flat(data: list[Any]) -> list[Any]:
    while data and isinstance(data[0], list):
        data = [item for row in data for item in row]
    return data
