"""What a search has done so far. It lies beside the checkpoints, and a resume goes on from it."""

import shutil
from typing import Any

from pydantic import BaseModel, ValidationError

from tercel_core.context import Reporter
from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.engine.ranking import Standing
from tercel_core.errors import Conflict, RunFailed
from tercel_core.pipeline.records import Fitted
from tercel_core.spec.events import Improved, Measured, Resumed
from tercel_core.spec.results import Candidate, Check
from tercel_core.tasks.search import Proposal

SEARCH_VERSION = 1


class Result(BaseModel):
    """A fitted candidate, with all that closing needs of it."""

    settings: dict[str, Any]
    best: Improved
    weights_moved: Check
    resume_loads: Check
    review_seconds: float
    closing_seconds: float

    def as_fitted(self) -> Fitted:
        return Fitted(self.best, self.weights_moved, self.resume_loads, self.review_seconds, None)


class Running(BaseModel):
    proposal: Proposal
    standing: Standing
    began: float
    # Once it has been built and timed.
    candidate: Candidate | None = None


class SearchRecord(BaseModel):
    version: int = SEARCH_VERSION
    # The data's revision and the request's settings.
    data: str
    request: dict[str, Any]
    tried: list[Candidate] = []
    proposals: dict[str, Proposal] = {}
    results: dict[str, Result] = {}
    leader: str | None = None
    running: Running | None = None
    is_finished: bool = False
    next_step: int = 0
    epochs: int = 0
    seconds: float = 0.0
    unrecorded: list[Measured] = []


def load_record(fresh: SearchRecord, context: Reporter) -> SearchRecord | None:
    """The one in the output folder, if the search can go on from it."""
    checkpoints = Checkpoints(context.output)
    if not checkpoints.search.exists():
        return None
    try:
        record = SearchRecord.model_validate_json(checkpoints.search.read_bytes())
    except ValidationError:
        code, cause = "damaged_checkpoint", "The list of candidates is damaged"
    else:
        _require_same_search(record, fresh, context)
        best = record.leader and context.output / record.results[record.leader].best.bundle
        if record.data != fresh.data:
            code, cause = "data_changed", "The data changed since the last checkpoint"
        elif best and not best.exists():
            code, cause = "damaged_checkpoint", "The best model so far is gone"
        else:
            return record
    context.warn(code, f"{cause}; starting over.")
    shutil.rmtree(checkpoints.folder)
    context.emit(Resumed(step=-1))
    return None


def _require_same_search(record: SearchRecord, fresh: SearchRecord, context: Reporter) -> None:
    if record.version > SEARCH_VERSION:
        raise RunFailed("newer_format", "The run comes from a newer Tercel; upgrade this one.")
    if record.request != fresh.request:
        detail = f"{context.output} holds a run of another spec. Use a new folder."
        raise Conflict("output_in_use", detail)
