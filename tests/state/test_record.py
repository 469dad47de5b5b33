"""The record's rules, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tercel_core.errors import Conflict, TooMany, Unavailable
from tercel_core.spec.events import Compared, Measured, Progressed, Resumed
from tercel_core.spec.job import parse_spec
from tercel_core.spec.results import Candidate, Progress
from tercel_core.state.database import Database
from tercel_core.state.datasets.splits import StoredSplits
from tercel_core.state.jobs import history, jobs
from tercel_core.state.jobs.claims import ClaimLost, claim, first_waiting
from tercel_core.state.jobs.reconcile import ROUNDS_TO_RECONNECT, ROUNDS_UNRENEWED, Reconciler
from tercel_core.state.jobs.recording import record
from tercel_core.state.migrate import migrate
from tercel_core.state.tables import Base, now

SPEC = parse_spec({"dataset": {"path": "/leaves"}})


def at_once(work, count=8):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def read(database, job_id):
    with database.read() as session:
        return jobs.get(session, job_id)


def report(held, *events):
    with held.locked() as (session, job):
        for event in events:
            record(session, job, event)


def requeue_expired(database, reconciler=None, rounds=ROUNDS_UNRENEWED):
    reconciler = reconciler or Reconciler(database)
    for _ in range(rounds):
        reconciler()


def measured(step):
    return Measured(split="train", epoch=1, step=step, values={"loss": float("nan")})


def test_the_migrations_give_the_tables(database):
    migrate(database)
    with database.read() as session:
        changes = compare_metadata(MigrationContext.configure(session.connection()), Base.metadata)
    # SQLite's reflection loses the direction of an index's column.
    unreflected = ["remove_index", "add_index"] if database.file else []
    assert [(what, thing.name) for what, thing in changes] == [
        (what, "jobs_by_urgency") for what in unreflected
    ]


def test_one_of_many_racing_workers_gets_the_claim(database):
    job = jobs.submit(database, SPEC)
    claims = at_once(lambda worker: claim(database, job.id, str(worker), 60))
    assert [held.attempt for held in claims if held] == [1]
    assert abs(read(database, job.id).started_at - now()) < timedelta(minutes=5)


def test_jobs_are_taken_by_priority_and_then_by_age(database):
    ids = [jobs.submit(database, SPEC.replace(priority=n)).id for n in (-1, 0, 5, 0)]
    taken = [claim(database, first_waiting(database, 1).id, "w", 60).job_id for _ in ids]
    assert taken == [ids[n] for n in (2, 1, 3, 0)]
    large = jobs.submit(database, SPEC.replace(train={"devices": 2}))
    assert (first_waiting(database, 1), first_waiting(database, 2).id) == (None, large.id)


def test_an_outage_is_not_held_against_a_job(database, monkeypatch):
    held = claim(database, jobs.submit(database, SPEC).id, "w", lease_seconds=-1)
    reconciler = Reconciler(database)
    with monkeypatch.context() as patched, pytest.raises(Unavailable):  # noqa: PT012
        patched.setattr(database, "engine", Database("sqlite:////nowhere/at/all").engine)
        reconciler()
    requeue_expired(database, reconciler, ROUNDS_TO_RECONNECT)
    assert held.renew(-1).crashes == 0
    requeue_expired(database, reconciler)
    assert read(database, held.job_id).crashes == 1


def test_racing_reconcilers_count_one_crash(database):
    held = claim(database, jobs.submit(database, SPEC).id, "w", lease_seconds=-1)
    at_once(lambda _: requeue_expired(database, rounds=20))
    requeue_expired(database)
    assert (read(database, held.job_id).status, read(database, held.job_id).crashes) == (
        "queued",
        1,
    )


def test_a_cancel_does_not_wait_for_a_dead_workers_lease(database):
    held = claim(database, jobs.submit(database, SPEC).id, "w", 3600)
    with database.write() as session:
        jobs.cancel(session, held.job_id)
    requeue_expired(database)
    assert read(database, held.job_id).status == "cancelled"


def test_a_kill_for_memory_halves_the_passes_until_they_hold_one_sample(database):
    job, passes = jobs.submit(database, SPEC.replace(train={"batch_size": 12, "devices": 2})), []
    while held := claim(database, job.id, "w", 60):
        report(held, Progressed(progress=Progress(phase="training")))
        held.crashed("Memory ran out.", is_out_of_memory=True)
        passes.append(read(database, job.id).spec["train"]["accumulation"])
    assert passes == [2, 4, 6, 6, 6, 6]
    assert read(database, job.id).error["code"] == "out_of_memory"


def test_a_full_queue_refuses_new_jobs_but_still_knows_a_repeated_post(database):
    first = jobs.submit(database, SPEC, "key", most_queued=1)
    with pytest.raises(TooMany):
        jobs.submit(database, SPEC, most_queued=1)
    assert jobs.submit(database, SPEC, "key", most_queued=1).id == first.id
    claim(database, first.id, "w", 60)
    assert jobs.submit(database, SPEC, most_queued=1).status == "queued"


def test_a_worker_presumed_dead_can_change_nothing(database):
    job = jobs.submit(database, SPEC)
    stale = claim(database, job.id, "frozen", lease_seconds=-1)
    requeue_expired(database)
    claim(database, job.id, "next", 60)
    requeue_expired(database)
    for write in (lambda: stale.renew(60), lambda: stale.finish("failed"), lambda: report(stale)):
        with pytest.raises(ClaimLost):
            write()
    assert (read(database, job.id).status, read(database, job.id).attempt) == ("running", 2)


def test_only_crashes_without_headway_fail_a_job(database):
    job = jobs.submit(database, SPEC)
    for step in (10, 20, 30, 40, 40, 40):
        held = claim(database, job.id, "w", 60)
        report(held, measured(step))
        held.crashed("It fell over.")
    assert read(database, job.id).error["code"] == "crashed"


def test_a_resume_drops_the_history_past_its_step(database):
    held = claim(database, jobs.submit(database, SPEC).id, "w", 60)
    report(held, measured(10), measured(20), Resumed(step=10), measured(10), measured(20))
    with database.read() as session:
        rows = history.events_after(session, held.job_id, 0, 99, "metrics")
    assert [(row.step, row.data["values"]["loss"]) for row in rows] == [(10, None), (20, None)]


def test_a_cancel_wins_over_a_late_success(database):
    held = claim(database, jobs.submit(database, SPEC).id, "w", 60)
    with database.write() as session:
        jobs.cancel(session, held.job_id)
    held.finish("succeeded")
    assert read(database, held.job_id).status == "cancelled"


def test_racing_posts_with_one_key_make_one_job(database):
    assert len({job.id for job in at_once(lambda _: jobs.submit(database, SPEC, "key"))}) == 1
    with pytest.raises(Conflict):
        jobs.submit(database, SPEC.replace(name="other"), "key")


def test_stored_splits_never_move_into_training(database):
    splits = StoredSplits(database)
    splits.remember("s", {"a": "test", "b": "train"})
    splits.remember("s", {"a": "train", "b": "val"})
    assert splits.recall("s", ["a", "b", "c"]) == {"a": "test", "b": "val"}
    assert splits.recall("other", ["a"]) == {}


def test_candidates_are_replaced_and_outlive_a_resume_but_not_a_new_start(database):
    def listed():
        with database.read() as session:
            events = history.events_after(session, job.id, 0, 99, "candidates")
        return [each["name"] for each in read(database, job.id).candidates], len(events)

    a, b = (Candidate(name=n, architecture="linear", backbone=n, backbones=[n]) for n in "ab")
    held = claim(database, (job := jobs.submit(database, SPEC)).id, "w", 60)
    report(held, Compared(candidates=[a]), Compared(candidates=[a, b]), Resumed(step=0))
    assert listed() == (["a", "b"], 2)
    report(held, Resumed(step=-1))
    assert listed() == ([], 0)
