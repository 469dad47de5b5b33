"""Shows a job with what is worked out as it is read."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

from tercel_api.views import JobView
from tercel_core.errors import Unavailable
from tercel_core.state.jobs import subjects, workers
from tercel_core.state.jobs.early_end import early_end
from tercel_core.state.service import Service
from tercel_core.state.tables import Job, Worker


def job_viewer(service: Service) -> Callable[[Job], JobView]:
    """For one answer. A queued job that no live worker could take says so."""

    @cache
    def live() -> list[Worker]:
        with service.database.read() as session:
            return workers.alive(session, service.settings.lease_seconds)

    def view(job: Job) -> JobView:
        shown = JobView.model_validate(job)
        shown.ended_early = early_end(job)
        if job.classes and (values := job.spec["dataset"].get("mask_values")):
            shown.class_values = dict(zip(job.classes, values, strict=False))
        with suppress(Unavailable):  # A job that was just accepted must not be answered 503.
            with service.database.read() as session:
                shown.dataset_name = subjects.dataset_name(session, job)
            if job.status == "queued" and (notice := workers.why_it_waits(job, live())):
                shown.warnings.append(notice)
        return shown

    return view
