"""Data sets and their checks, on both databases."""

from types import SimpleNamespace

import pytest
from sqlalchemy import select

from tercel_core.errors import Conflict
from tercel_core.spec.dataset import DatasetSpec
from tercel_core.spec.events import Pinned
from tercel_core.spec.job import parse_spec
from tercel_core.state import queues
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import jobs
from tercel_core.state.jobs.claims import claim
from tercel_core.state.jobs.recording import record
from tercel_core.state.tables import Dataset, Job, JobEvent


def post(database, kind="check", **source):
    return jobs.submit_dataset(database, parse_spec({"dataset": source}), kind, 9)


def test_a_second_reading_waits_for_the_revision_that_the_first_check_pins(database):
    first = post(database, hub="owner/leaves")
    second = post(database, id=first.id)
    pinned = DatasetSpec(hub={"name": "owner/leaves", "revision": "a" * 40})
    with database.read() as session:
        assert datasets.source_of(session, second.id) is None
    with claim(database, first.check_id, "w", 60).locked() as (session, job):
        record(session, job, Pinned(dataset=pinned))
    with database.read() as session:
        assert datasets.source_of(session, second.id) == pinned
        assert datasets.with_source(session, pinned).id == first.id


def test_a_data_set_outlives_a_check_and_is_removed_with_all_of_them(database):
    row = post(database, path="/leaves")
    later = jobs.submit(database, parse_spec({"dataset": {"id": row.id}}))
    dry_run, second = post(database, "dry_run", id=row.id), post(database, id=row.id)
    with database.write() as session:
        jobs.get(session, later.id).kind = "check"
        datasets.get(session, row.id).check_id = later.id
    with database.write() as session:
        datasets.update_from_check(session, later, samples="new")
        datasets.update_from_check(session, row.check, samples="superseded")
    with database.read() as session:
        assert datasets.get(session, row.id).samples == "new"
    with pytest.raises(Conflict, match=second.id), database.write() as session:
        datasets.remove(session, row.id)
    with database.write() as session:
        assert datasets.remove(session, second.id) == {second.id}
        assert datasets.remove(session, row.id) == {row.id, later.id, dry_run.id}
    with database.read() as session:
        assert not any(session.scalar(select(table)) for table in (Dataset, Job, JobEvent))


def test_a_queue_whose_data_set_was_just_deleted_needs_nothing(database):
    published = []
    service = SimpleNamespace(database=database, broker=SimpleNamespace(publish=published.append))
    queues.keep_current(service, "0" * 32)
    assert published == []
