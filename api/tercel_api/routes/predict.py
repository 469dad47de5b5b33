"""Predictions."""

from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from tercel_api import uploads
from tercel_api.parameters import TheService
from tercel_api.serving.pool import InferencePool
from tercel_core.errors import InvalidInput, NotFound, TooLarge, listing
from tercel_core.spec.predictions import FailedPrediction, Prediction
from tercel_core.state import registry
from tercel_core.state.model_files import fetch_model
from tercel_core.state.service import Service

router = APIRouter(tags=["predictions"])


class ServedModel(BaseModel):
    name: str = Field(examples=["leaves"])
    version: int | None = Field(description="Null until its job has succeeded.", examples=[3])
    job_id: str
    runtime: str = Field(examples=["torch-fp32-cpu"])


class Predictions(BaseModel):
    model: ServedModel
    predictions: list[Prediction | FailedPrediction]


@router.post("/predict", openapi_extra=uploads.OPENAPI)
async def predict(
    request: Request,
    service: TheService,
    model: Annotated[str | None, Query(description="name, name@3 or a job's id.")] = None,
    mode: Annotated[
        Literal["exact", "fast"], Query(description="`fast` allows approximation; none is used.")
    ] = "exact",
    min_score: Annotated[
        float | None, Query(ge=0, le=1, description="Detection: replaces the model's thresholds.")
    ] = None,
) -> Predictions:
    """One answer for each file, in order. An unreadable file gets an `error` in its place."""
    inference: InferencePool = request.app.state.inference
    with inference.admitted():
        source, bundle = await run_in_threadpool(_choose, service, model)
        files = await uploads.read_uploads(request)
        try:
            answers = await inference.predict(bundle, files, min_score)
        except NotFound:  # A running job has replaced its best checkpoint meanwhile.
            source, bundle = await run_in_threadpool(_choose, service, model)
            answers = await inference.predict(bundle, files, min_score)
    failures = [answer.error for answer in answers if isinstance(answer, FailedPrediction)]
    if len(failures) == len(answers):
        refusal = TooLarge if failures[0].code.endswith("too_large") else InvalidInput
        raise refusal(failures[0].code, listing((failure.detail for failure in failures), most=3))
    served = ServedModel(
        name=source.name, version=source.version, job_id=source.job_id, runtime=inference.runtime
    )
    return Predictions(model=served, predictions=answers)


def _choose(service: Service, reference: str | None) -> tuple[registry.ModelSource, Path]:
    with service.database.read() as session:
        chosen = reference or service.settings.default_model or registry.only_model(session)
    return fetch_model(service, chosen, service.store.fetch)
