"""A job's `teacher` and `unlabelled`, on both databases."""

import pytest

from tercel_core.errors import Conflict, InvalidInput, NotFound
from tercel_core.spec.job import parse_spec
from tercel_core.spec.results import Promotion
from tercel_core.spec.serving import Release
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import jobs
from tercel_core.state.models import registry

SPEC = parse_spec({"dataset": {"path": "/leaves"}})


def test_both_are_settled_at_submission_and_the_images_stay_while_the_job_may_run(database):
    def submit(**fields):
        return jobs.submit(database, SPEC.replace(**{"teacher": "large", **fields}))

    with database.write() as session:
        new = registry.NewVersion("large", "a" * 32, "classification", [], SPEC, Release(), "key")
        registry.add_version(session, new, Promotion(promoted=True, detail=""))
    for unknown in ({"teacher": "large@2"}, {"unlabelled": {"id": "b" * 32}}):
        with pytest.raises(NotFound):
            submit(**unknown)
    with pytest.raises(InvalidInput, match="teacher: the model is for classification"):
        submit(task="detection")

    stored = SPEC.replace(dataset={"path": "/more", "image_column": "photo"})
    more = jobs.submit_dataset(database, stored, "check", 9).id
    job = submit(unlabelled={"id": more})
    assert job.spec["teacher"] == "large@1"
    assert job.spec["unlabelled"] == {"id": more, "image_column": "photo"}
    with pytest.raises(Conflict, match=job.id), database.write() as session:
        datasets.remove(session, more)
    with database.write() as session:
        jobs.cancel(session, job.id)
        assert datasets.warn_stranded(session, more) == [job.id]
        datasets.remove(session, more)
