"""The answers of the Open Inference Protocol: tensors as JSON or as binary data."""

import gzip
import json
import re
import struct
from typing import Any

from fastapi import Response

from tercel_api.open_inference import HEADER_LENGTH, ITEM_LENGTH, InferenceRequest, NamedOutput
from tercel_api.serving.messages import Answers
from tercel_core.errors import InvalidInput, listing
from tercel_core.spec.tasks import schema_of

# Each is one field of /predict's answers. `prediction` is all of one, as JSON.
OUTPUTS = {
    "tags": {"label": "BYTES", "score": "FP32", "abstain": "BOOL", "unfamiliar": "BOOL"},
    "numbers": {"value": "FP32"},
    "heat_maps": {"anomalous": "BOOL", "score": "FP32"},
}
EVERY_TASKS_OUTPUTS = {"prediction": "BYTES", "error": "BYTES"}
# The outputs by which an unreadable image is told from an answered one.
SHOWING_FAILURE = {"abstain", "error", "prediction"}
BLANKS = {"BYTES": "", "FP32": 0.0, "BOOL": False}
STRUCT_CODES = {"FP32": "f", "BOOL": "?"}
ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", re.IGNORECASE)
SMALLEST_COMPRESSED = 1024


def output_types(task: str) -> dict[str, str]:
    return OUTPUTS.get(schema_of(task).target, {}) | EVERY_TASKS_OUTPUTS


def tensors(
    request: InferenceRequest, task: str, answers: Answers
) -> tuple[list[dict[str, Any]], list[bytes]]:
    """The outputs that were asked for, and the data of those that are binary."""
    types = output_types(task)
    asked = request.outputs or [NamedOutput(name=name) for name in types]
    if unknown := [output.name for output in asked if output.name not in types]:
        raise InvalidInput(
            "invalid_request", f"outputs: no {unknown[0]!r}. Use {', '.join(types)}."
        )
    failures = [error for _, error in answers.items if error]
    if failures and SHOWING_FAILURE.isdisjoint(output.name for output in asked):
        details = listing((failure.detail for failure in failures), most=3)
        raise InvalidInput(
            failures[0].code, f"{details} To get the other answers, ask for the output `error` too."
        )
    rows = [
        ({"abstain": True, "error": error.detail} if error else json.loads(text))
        | {"prediction": text}
        for text, error in answers.items
    ]
    outputs, binaries = [], []
    for output in asked:
        kind, is_binary = types[output.name], output.parameters.binary_data
        values = [row.get(output.name) or BLANKS[kind] for row in rows]
        tensor: dict[str, Any] = {"name": output.name, "datatype": kind, "shape": [len(rows)]}
        if request.parameters.binary_data_output if is_binary is None else is_binary:
            binaries.append(_packed(kind, values))
            outputs.append(tensor | {"parameters": {"binary_data_size": len(binaries[-1])}})
        else:
            outputs.append(tensor | {"data": values})
    return outputs, binaries


def response(content: dict[str, Any], binaries: list[bytes], accepted: str) -> Response:
    """`accepted` is the request's Accept-Encoding."""
    head = json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()
    body, headers = b"".join([head, *binaries]), {"Vary": "Accept-Encoding"}
    if binaries:
        headers[HEADER_LENGTH] = str(len(head))
    if ACCEPTS_GZIP.search(accepted) and len(body) >= SMALLEST_COMPRESSED:
        body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
    kind = "application/octet-stream" if binaries else "application/json"
    return Response(body, headers=headers, media_type=kind)


def _packed(kind: str, values: list[Any]) -> bytes:
    if kind == "BYTES":
        return b"".join(ITEM_LENGTH.pack(len(item)) + item for item in map(str.encode, values))
    return struct.pack(f"<{len(values)}{STRUCT_CODES[kind]}", *values)
