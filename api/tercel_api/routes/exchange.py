"""Models leaving and arriving as files."""

import uuid
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import StreamingResponse
from sqlalchemy.exc import IntegrityError
from starlette.concurrency import run_in_threadpool

from tercel_api import streaming
from tercel_api.parameters import TheService
from tercel_api.serving.messages import Wanted
from tercel_api.tables import attachment
from tercel_api.uploads import BINARY
from tercel_api.views import ImportedView, VersionView
from tercel_core.errors import Conflict, InvalidInput, RunFailed
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.spec.job import model_name, parse_spec
from tercel_core.spec.results import Promotion
from tercel_core.spec.serving import Release
from tercel_core.state.models import parts, registry
from tercel_core.state.models.model_files import fetch_bundle, read_whole
from tercel_core.state.models.storing import store_split
from tercel_core.state.models.versions import VersionFiles
from tercel_core.state.service import Service

OCTETS = "application/octet-stream"
FORM = {"type": "object", "properties": {"file": BINARY, "name": {"type": "string"}}}
BODY = {"content": {"multipart/form-data": {"schema": FORM}, OCTETS: {"schema": BINARY}}}
SUFFIXES = {"onnx": "onnx", "bundle": "safetensors"}

router = APIRouter(prefix="/models", tags=["models"])


@router.get("/{name}/versions/{number}/export", response_class=StreamingResponse)
def export_version(
    name: str,
    number: Annotated[int, InPath(ge=1, lt=2**31)],
    service: TheService,
    format: Literal["onnx", "bundle"] = "bundle",
    precision: Annotated[Literal["fp32", "int8"], Query(description="Of `onnx`.")] = "fp32",
) -> Response:
    """`onnx` has its classes and preprocessing in its metadata. `bundle` is for another Tercel."""
    with service.database.read() as session:
        version = registry.version_of(session, name, number)
    headers = attachment(f"{version.name}-{number}.{SUFFIXES[format]}")
    if format == "bundle":
        content = read_whole(service.store, version)
        headers["Content-Length"] = str(content.size)
        return StreamingResponse(content.chunks, media_type=OCTETS, headers=headers)
    runtime = "onnxruntime-fp32" if precision == "fp32" else precision
    if not any(check["passed"] and runtime in check["name"] for check in version.runtimes):
        lacks = "ONNX export that agrees with PyTorch" if precision == "fp32" else "int8 graph"
        remedy = "Export it as a bundle." if precision == "fp32" else "Export it in fp32."
        raise Conflict(
            "onnx_unavailable", f"This version has no {lacks}; its `runtimes` say why. {remedy}"
        )
    graph = BundleFile(fetch_bundle(service.store, version)).graph(precision)
    return Response(graph, media_type=OCTETS, headers=headers)


@router.post("/import", status_code=201, openapi_extra={"requestBody": BODY})
async def import_version(
    request: Request,
    service: TheService,
    response: Response,
    name: Annotated[str | None, Query(description="By default, the name that it had.")] = None,
) -> ImportedView:
    """Add an exported bundle as a version. It becomes the champion only of a new name."""
    async with streaming.received(request, service.store) as (path, upload):
        name = name or upload.fields.get("name", b"").decode(errors="replace")
        try:
            version = await run_in_threadpool(_describe, path, name)
            await request.app.state.inference.warm(Wanted(path))
            added = await run_in_threadpool(_add, service, path, version)
        except RunFailed as error:
            if error.code == "disk_full":  # Every other is a fault of the file.
                raise
            detail = error.detail.replace(path.name, "The file").partition(" Restore it")[0]
            raise InvalidInput(error.code, f"{detail} Export it with format=bundle.") from None
    response.headers["Location"] = f"/models/{quote(added.name)}"
    return added


def _describe(path: Path, name: str) -> registry.NewVersion:
    file = BundleFile(path)
    with file.faults_named():
        if file.is_split:
            raise ValueError("it was copied from a store, and lacks its backbone")
        record, spec = file.record, parse_spec(file.record["spec"])
        classes = parse_spec({**spec.as_json(), "classes": record["classes"]}).classes
        release = Release.model_validate(record.get("release", {}))
        for attached in file.attached_names():
            file.attached(attached)
        task = str(record["task"])
    try:
        name = model_name(name or spec.name or "")
    except ValueError as error:
        raise InvalidInput("invalid_request", f"name: {error}") from None
    own_id = uuid.uuid4().hex
    bundle = VersionFiles(f"models/{own_id}").bundle
    return registry.NewVersion(name, own_id, task, classes or [], spec, release, bundle, True)


def _add(service: Service, path: Path, version: registry.NewVersion) -> ImportedView:
    def commit() -> ImportedView:
        with service.database.write() as session:
            is_first = registry.champion(session, version.name, lock=True) is None
            registry.require_same_task(session, version.name, version.task)
            detail = (
                "It is the first version." if is_first else "It was imported, and not compared."
            )
            row = registry.add_version(
                session, version, Promotion(promoted=is_first, detail=detail)
            )
            assign(session, row)
            session.flush()
            return ImportedView(**dict(VersionView.model_validate(row)), name=row.name)

    assign = store_split(service.store, path, version.bundle)
    try:
        with suppress(IntegrityError):  # Another has just made the name's first version.
            return commit()
        return commit()
    except Conflict:
        service.store.remove(f"models/{version.job_id}")
        parts.remove_unused(service)
        raise
