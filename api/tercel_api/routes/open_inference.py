"""The Open Inference Protocol's REST routes (KServe v2)."""

from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from tercel_api import open_inference
from tercel_api import open_inference_outputs as outputs
from tercel_api.parameters import TheService
from tercel_api.serving import requests
from tercel_api.serving.messages import Files
from tercel_core.state import readiness
from tercel_core.state.models import registry

Json = dict[str, Any]
EXAMPLE = {"inputs": [{**open_inference.INPUT, "shape": [1], "data": ["a file in base64"]}]}
CONTENT = {"application/json": {"schema": {"type": "object", "examples": [EXAMPLE]}}}
BODY = {"requestBody": {"required": True, "content": CONTENT}}

router = APIRouter(prefix="/v2", tags=["open inference protocol"])


@router.get("")
def server_metadata() -> Json:
    return {"name": "tercel", "version": version("tercel"), "extensions": ["binary_tensor_data"]}


@router.get("/health/live")
def server_is_live() -> Json:
    return {"live": True}


@router.get("/health/ready")
def server_is_ready(service: TheService) -> Json:
    readiness.require_database(service)
    return {"ready": True}


@router.get("/models/{name}")
def model_metadata(name: str, service: TheService) -> Json:
    return version_metadata(name, "", service)


@router.get("/models/{name}/versions/{number}")
def version_metadata(name: str, number: str, service: TheService) -> Json:
    with service.database.read() as session:
        source = registry.resolve(session, _reference(name, number))
        versions = [str(row.version) for row in registry.versions(session, source.name)]
    types = outputs.output_types(source.task)
    return {
        "name": source.name,
        "versions": versions,
        "platform": "tercel",
        "inputs": [open_inference.INPUT],
        "outputs": [{"name": n, "datatype": kind, "shape": [-1]} for n, kind in types.items()],
    }


@router.get("/models/{name}/ready")
def model_is_ready(name: str, service: TheService) -> Json:
    return version_is_ready(name, "", service)


@router.get("/models/{name}/versions/{number}/ready")
def version_is_ready(name: str, number: str, service: TheService) -> Json:
    return {"name": version_metadata(name, number, service)["name"], "ready": True}


@router.post("/models/{name}/infer", response_model=Json, openapi_extra=BODY)
async def infer(name: str, request: Request) -> Response:
    return await infer_with_version(name, "", request)


@router.post("/models/{name}/versions/{number}/infer", response_model=Json, openapi_extra=BODY)
async def infer_with_version(name: str, number: str, request: Request) -> Response:
    """The request's `parameters` may hold `mode`, `min_score` and `binary_data_output`."""
    asked: list[open_inference.InferenceRequest] = []

    async def read(request: Request) -> tuple[Files, requests.Options]:
        length = request.headers.get(open_inference.HEADER_LENGTH)
        parsed, files = await run_in_threadpool(open_inference.parse, await request.body(), length)
        asked.append(parsed)
        return files, (parsed.parameters.mode, parsed.parameters.min_score, False, 0)

    source, answers = await requests.answer(request, _reference(name, number), read)
    tensors, binaries = await run_in_threadpool(outputs.tensors, asked[0], source.task, answers)
    content = {
        "model_name": source.name,
        **({"model_version": str(source.version)} if source.version else {}),
        **({"id": asked[0].id} if asked[0].id else {}),
        "parameters": {"runtime": answers.runtime},
        "outputs": tensors,
    }
    accepted = request.headers.get("accept-encoding", "")
    return await run_in_threadpool(outputs.response, content, binaries, accepted)


def _reference(name: str, number: str) -> str:
    return f"{name}@{number}" if number else name
