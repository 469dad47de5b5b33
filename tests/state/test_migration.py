"""Rows as database revision 0001 stored them, on both databases."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from alembic import command

from tercel_api.dataset_views import DatasetView
from tercel_api.views import JobView, VersionView
from tercel_core.errors import Conflict
from tercel_core.files import fingerprint
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.state.backup import back_up, restore
from tercel_core.state.datasets import datasets
from tercel_core.state.jobs import jobs
from tercel_core.state.jobs.claims import Claim, first_waiting
from tercel_core.state.migrate import _config, migrate
from tercel_core.state.models import registry
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings

POSTED, ENDED = (datetime(2026, 3, day, 12, tzinfo=UTC) for day in (1, 2))
UPLOAD, REREAD, DRY_RUN, PLAIN, TUNED, WAITING = (letter * 32 for letter in "abcdef")
CLASSES = ["blight", "healthy"]
REPORT = {
    **{"task": "classification", "format": "class_folders", "classes": CLASSES, "findings": []},
    "splits": {"train": 70, "val": 15, "test": 15},
}


def parsed(dataset, network=None, train=None, **fields):
    """A spec with the defaults that it was stored and hashed with."""
    defaults = {"accumulation": 1, "augment": {}, "seed": 0, "precision": "auto", "devices": 1}
    defaults |= {"momentum": 0.9, "nesterov": False, "final_lr": 0.0}
    spec = {"kind": "train", "dataset": dataset, "require": {}, "trackers": {}, "priority": 0}
    return spec | {"network": network or {}, "train": defaults | (train or {}), **fields}


def trained(job_id, train):
    inferred = {"epochs": 12, "batch_size": 16, "precision": "fp32", "loader_workers": 4}
    spec = parsed(
        {"path": "/leaves", "split": {"val": 0.15, "test": 0.15, "seed": 0}},
        {"backbone": "resnet18.a1_in1k", "pretrained": True, "frozen_stages": 1},
        inferred | {"augment": {"blur": 0.1}} | train,
        **{"name": "leaves", "task": "classification", "classes": CLASSES},
    )
    request_hash = fingerprint(parsed({"path": "/leaves"}, train=train))
    row = {"id": job_id, "kind": "train", "spec": spec, "classes": CLASSES}
    return row | {"request_hash": request_hash, "idempotency_key": job_id}


UNRESOLVED = parsed({"id": UPLOAD, "revision": 3}, train={"precision": "bf16", "warmup": 0.1})
ROWS = [
    {"id": UPLOAD, "kind": "check", "spec": parsed({"id": UPLOAD}, classes=CLASSES), "revision": 3}
    | {"report": REPORT, "samples": f"jobs/{UPLOAD}/attempt-1/samples.jsonl"},
    trained(PLAIN, {"batch_size": 8, "max_minutes": 5.0}),
    {"id": REREAD, "kind": "check", "spec": parsed({"id": UPLOAD, "table": "a.csv"})}
    | {"dataset_id": UPLOAD, "status": "running", "finished_at": None},
    trained(TUNED, {"warmup": 0.1}),
    {"id": DRY_RUN, "kind": "dry_run", "spec": parsed({"path": "/leaves"}), "status": "queued"},
    {"id": WAITING, "kind": "train", "spec": UNRESOLVED, "status": "queued", "dataset_id": UPLOAD},
]
VERSION = {
    **{"name": "leaves", "version": 1, "job_id": PLAIN, "task": "classification", "bundle": "a"},
    **{"classes": CLASSES, "metrics": {}, "spec": ROWS[1]["spec"], "runtimes": []},
    **{"promotion": {"promoted": True, "detail": ""}, "is_imported": False, "created_at": ENDED},
}


def fill(database):
    common = dict.fromkeys(("priority", "revision", "crashes", "furthest_step", "event_count"), 0)
    common |= {"name": "leaves", "status": "succeeded", "attempt": 1, "devices": 1}
    common |= {"progress": {"phase": "done"}, "metrics": {}, "trackers": {}, "warnings": []}
    common |= {"bad_cases": [], "stop_requested": False, "is_pruned": False}
    common |= {"created_at": POSTED, "finished_at": ENDED, "request_hash": "0" * 32}
    with database.write() as session:
        config = _config()
        config.attributes["connection"] = session.connection()
        command.upgrade(config, "0001")
        table = sa.Table("jobs", sa.MetaData(), autoload_with=session.connection())
        for row in ROWS:
            session.execute(table.insert().values(common | row))
        versions = sa.Table("model_versions", sa.MetaData(), autoload_with=session.connection())
        session.execute(versions.insert().values(VERSION))


@pytest.fixture
def upgraded(empty_database):
    fill(empty_database)
    migrate(empty_database)
    return empty_database


def test_data_sets_keep_their_ids_reports_cursors_and_unfinished_checks(upgraded):
    with upgraded.read() as session:
        rows = datasets.newest(session, None, 9)
        assert [(row.id, row.number, DatasetView.of(row).status) for row in rows] == [
            (DRY_RUN, 5, "checking"),
            (REREAD, 3, "checking"),
            (UPLOAD, 1, "ready"),
        ]
        assert datasets.source_of(session, REREAD).table is None
    upload = rows[2]
    assert (upload.revision, upload.report, upload.samples) == (3, REPORT, ROWS[0]["samples"])
    assert (upload.classes, upload.created_at, upload.checked_at) == (CLASSES, POSTED, ENDED)
    assert upload.source == {"id": UPLOAD, "split": {"auto_group": False}}
    with upgraded.read() as session:
        assert jobs.get(session, WAITING).spec["dataset"]["format"] == REPORT["format"]
    assert first_waiting(upgraded, 1, is_light=True).id == DRY_RUN
    with Claim(upgraded, REREAD, 1).locked() as (session, job):
        datasets.update_from_check(session, job, report=REPORT)
        assert datasets.get(session, REREAD).report == REPORT
    new = jobs.submit_dataset(upgraded, parse_spec({"dataset": {"path": "/new"}}), "check", 9)
    assert new.number == 6
    with pytest.raises(Conflict, match=f"{REREAD}.*{WAITING}"), upgraded.write() as session:
        datasets.remove(session, UPLOAD)


def test_old_jobs_have_no_candidates_and_old_versions_no_latency_or_licences(upgraded):
    with upgraded.read() as session:
        assert JobView.model_validate(jobs.get(session, PLAIN)).candidates == []
        version = VersionView.model_validate(registry.versions(session, "leaves")[0])
    assert (version.latency_ms, version.licences, version.classes) == (None, None, CLASSES)


def test_a_request_is_recovered_where_its_hash_proves_it(upgraded):
    with upgraded.read() as session:
        plain, tuned, waiting = (jobs.get(session, id_) for id_ in (PLAIN, TUNED, WAITING))
    assert plain.request == parsed({"path": "/leaves"}, train={"batch_size": 8, "max_minutes": 5})
    for job, row in ((plain, ROWS[1]), (tuned, ROWS[3])):
        dataset = row["spec"]["dataset"] | {"format": "first_match"}
        assert job.spec == row["spec"] | {"dataset": dataset}
    assert tuned.request["train"]["epochs"] == 12
    assert tuned.spec["train"].keys() - tuned.request["train"] == {"precision", "loader_workers"}
    assert waiting.request == UNRESOLVED


def test_a_key_is_still_known_after_a_default_is_added_and_another_changed(upgraded):
    class Later(JobSpec):
        priority: int = 5
        folds: int = 1

    def post(key, **train):
        request = {"dataset": {"path": "/leaves"}, "train": train}
        return jobs.submit(upgraded, Later.model_validate(request), key, request=request).id

    assert (post(PLAIN, batch_size=8, max_minutes=5), post(TUNED, warmup=0.1)) == (PLAIN, TUNED)
    for other in ({}, {"warmup": 0.2}, {"warmup": 0.1, "epochs": 12}):
        with pytest.raises(Conflict):
            post(TUNED, **other)
    new = jobs.submit(upgraded, parse_spec({"dataset": {"path": "/leaves"}}), "new")
    assert post("new") == new.id


def test_a_backup_of_the_old_database_is_migrated_once_restored(tmp_path):
    old, new = (Service.connect(Settings(home=tmp_path / name)) for name in ("old", "new"))
    old.store.create()
    fill(old.database)
    back_up(old, tmp_path / "backup.zip")
    restore(new, tmp_path / "backup.zip")
    migrate(new.database)
    with new.database.read() as session:
        assert datasets.get(session, UPLOAD).report == REPORT
    assert (tmp_path / "new/tercel.db.before-0001").is_file()
