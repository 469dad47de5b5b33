"""Accepts a job's suspect labels in one action, which one undo takes back."""

from functools import partial

from fastapi import APIRouter, BackgroundTasks
from pydantic import Field

from tercel_api.parameters import TheJob, TheService
from tercel_api.routes.corrections import EXPECTED, Number, Revised
from tercel_api.routes.review import every_label_issue
from tercel_api.submission import dataset_of_job
from tercel_core.spec.base import SpecPart, Text
from tercel_core.spec.review import Decision, LabelIssue
from tercel_core.state.datasets import revising
from tercel_core.state.datasets.known_samples import known_samples

router = APIRouter(tags=["review"])


class Accepting(SpecPart):
    min_score: float = Field(0, ge=0, le=1, examples=[0.9])
    samples: list[Text] | None = Field(None, description="By default, all.")
    expected_revision: Number | None = Field(None, description=EXPECTED)


@router.post("/jobs/{job_id}/label-issues/accept")
def accept_suggestions(
    job: TheJob, service: TheService, afterwards: BackgroundTasks, given: Accepting | None = None
) -> Revised:
    """What is already decided stays as it is. A suspect with no new label is excluded."""
    given, dataset = given or Accepting(), dataset_of_job(service, job)
    afterwards.add_task(service.broker.publish, dataset.check_id)
    known, named = known_samples(service, dataset.id, job), set(given.samples or ())
    suggested = [
        known.checked(_accepting(issue))
        for issue in every_label_issue(job, service)
        if issue.score >= given.min_score and (given.samples is None or issue.sample in named)
    ]
    with service.database.write() as session:
        return Revised.model_validate(
            revising.decide_if_open(session, known, suggested, given.expected_revision)
        )


def _accepting(issue: LabelIssue) -> Decision:
    decision = partial(Decision, sample=issue.sample, origin="accepted")
    match issue.kind:
        case "disputed_mask" | "seems_faulty":
            return decision(action="exclude")
        case "missing_box":
            return decision(
                action="accept_box", label=issue.suggested, box=issue.box, rle=issue.rle
            )
        case "missing_tag":
            return decision(action="add_tag", label=issue.suggested)
        case "wrong_tag":
            return decision(action="remove_tag", label=issue.given)
        case "wrong_value":
            return decision(action="set_value", value=issue.value)
    return decision(action="relabel", label=issue.suggested)
