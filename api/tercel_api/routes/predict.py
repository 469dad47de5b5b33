"""Predictions."""

from typing import TYPE_CHECKING, Annotated, Union

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from tercel_api import uploads
from tercel_api.serving import requests
from tercel_api.serving.messages import Files
from tercel_core.spec.layers import MOST_PREVIEWS
from tercel_core.spec.predictions import FailedPrediction
from tercel_core.spec.serving import Mode
from tercel_core.spec.tasks import schemas

if TYPE_CHECKING:
    Answer = FailedPrediction
else:
    Answer = Union[*(task.answer for task in schemas().values()), FailedPrediction]

router = APIRouter(tags=["predictions"])


class ServedModel(BaseModel):
    name: str = Field(examples=["leaves"])
    version: int | None = Field(description="Null until its job has published it.", examples=[3])
    job_id: str
    runtime: str = Field(examples=["onnxruntime-fp32-cpu"])


class Predictions(BaseModel):
    model: ServedModel
    predictions: list[Answer]


@router.post("/predict", response_model=Predictions, openapi_extra=uploads.OPENAPI)
async def predict(
    request: Request,
    model: Annotated[str | None, Query(description="name, name@3 or a job's id.")] = None,
    mode: Annotated[
        Mode, Query(description="`fast` may lose half a point of the main metric.")
    ] = "exact",
    min_score: Annotated[
        float | None, Query(ge=0, le=1, description="Detection: replaces the model's thresholds.")
    ] = None,
    preview: Annotated[
        bool, Query(description=f"Add the decoded pixels to the first {MOST_PREVIEWS} answers.")
    ] = False,
) -> Response:
    """One answer for each file, in order. An unreadable file gets an `error` in its place.

    To a model of volumes, the slices of a DICOM series or the channels of a case are one scan. It
    gets one answer, in its first file's place.
    """

    async def read(request: Request) -> tuple[Files, requests.Options]:
        files = await uploads.read_uploads(request)
        return files, (mode, min_score, uploads.may_be_one_scan(files), MOST_PREVIEWS * preview)

    source, answers = await requests.answer(request, model, read)
    served = ServedModel(
        name=source.name, version=source.version, job_id=source.job_id, runtime=answers.runtime
    )
    predictions = ",".join(text for text, _ in answers.items)
    body = f'{{"model":{served.model_dump_json()},"predictions":[{predictions}]}}'
    return Response(body, media_type="application/json")
