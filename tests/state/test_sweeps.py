"""A sweep's decisions, with trials whose results are given."""

import math

import pytest

from tercel_core.errors import Conflict, InvalidInput
from tercel_core.spec.job import parse_spec
from tercel_core.state.jobs import children, jobs
from tercel_core.state.jobs.claims import claim, first_waiting
from tercel_core.state.jobs.reconcile import advance_parents

SPACE = {
    "train.lr": {"low": 1e-5, "high": 1, "log": True},
    "train.weight_decay": {"low": 0, "high": 1},
}
BASE = {"kind": "sweep", "dataset": {"path": "/data/leaves"}}


class Driven:
    def __init__(self, database, **search):
        spec = parse_spec(BASE | {"search": {"space": SPACE, **search}})
        self.database, self.id = database, jobs.submit(database, spec).id

    def job(self):
        advance_parents(self.database)
        with self.database.read() as session:
            return jobs.get(session, self.id)

    def trials(self):
        advance_parents(self.database)
        with self.database.read() as session:
            return children.of(session, self.id)

    def start(self):
        advance_parents(self.database)
        held = claim(self.database, first_waiting(self.database, 1).id, "worker", 60)
        with held.locked() as (_, trial):
            assert trial.parent_id == self.id
            trial.splits, trial.task = {"train": 9}, "classification"
        return held

    def end(self, held, value=None, metric="accuracy", curve=None):
        """By default the rate alone matters, and 0.01 is best."""
        with held.locked() as (_, trial):
            rate = trial.child["params"].get("train.lr", 1e-4)
            value = 1 - abs(math.log10(rate) + 2) / 5 if value is None else value
            trial.best, trial.metrics = {"metric": metric, "value": value}, {"val": {metric: value}}
            trial.child = trial.child | {"curve": curve or {}}
        held.finish("succeeded")

    def control(self, action):
        with self.database.write() as session:
            action(session, self.id)

    def statuses(self):
        return [trial.status for trial in self.trials()]


def test_it_runs_its_trials_finds_the_best_and_says_what_mattered(database):
    sweep = Driven(database, trials=16)
    for _ in range(16):
        sweep.end(sweep.start())
    job, trials = sweep.job(), sweep.trials()
    assert [trial.child["number"] for trial in trials] == list(range(16))
    assert trials[0].child["params"] == {}
    assert job.best["value"] == max(trial.best["value"] for trial in trials) > 0.9
    assert next(iter(job.sweep["importance"])) == "train.lr"
    assert any(0 < trial.child["params"]["train.weight_decay"] < 1 for trial in trials[1:])
    assert first_waiting(database, 1).id == job.id, "a worker closes the winner"


@pytest.mark.parametrize(("metric", "leader"), [("accuracy", 1), ("loss", 0)])
def test_the_winner_goes_by_the_metrics_direction_and_the_earlier_of_equals(
    database, metric, leader
):
    sweep = Driven(database, trials=4)
    for value in (0.2, 0.8, 0.8, 0.2):
        sweep.end(sweep.start(), value, metric)
    assert sweep.job().sweep["leader"] == leader


def test_a_later_job_waits_for_one_trial_at_most(database):
    sweep = Driven(database, trials=100)
    running = sweep.start()
    assert sweep.statuses() == ["running", "queued"]
    other = jobs.submit(database, parse_spec({"dataset": BASE["dataset"]}))
    sweep.end(running)
    sweep.start()
    advance_parents(database)
    assert first_waiting(database, 1).id == other.id


def test_a_trial_below_the_median_is_pruned(database):
    sweep = Driven(database, trials=5)
    for _ in range(3):
        sweep.end(sweep.start(), 0.9, curve={"1": 0.7})
    for value in (0.1, 0.8):
        with sweep.start().locked() as (_, trial):
            trial.child = trial.child | {"curve": {"1": value}}
    assert sweep.statuses()[3:] == ["cancelling", "running"]


def test_a_space_with_nothing_left_ends_the_sweep(database):
    sweep = Driven(database, space={"train.batch_size": {"choices": [4, 8]}})
    for _ in range(3):
        sweep.end(sweep.start())
    assert (sweep.statuses(), sweep.job().awaits_children) == (["succeeded"] * 3, False)


@pytest.mark.parametrize(
    ("search", "minutes"),
    [({"max_minutes": 480}, [40, 40]), ({"max_minutes": 12, "trials": 7}, [6, 1])],
)
def test_the_candidates_get_their_time_and_the_others_share_the_rest(database, search, minutes):
    sweep = Driven(database, **search)
    sweep.start()
    advance_parents(database)
    with database.read() as session:
        assert [t.spec["train"]["max_minutes"] for t in children.of(session, sweep.id)] == minutes


def test_a_stop_ends_the_running_trials_and_starts_no_other(database):
    sweep = Driven(database)
    running = sweep.start()
    sweep.job()
    sweep.control(jobs.stop)
    (trial,) = sweep.trials()
    assert trial.stop_requested
    sweep.end(running)
    assert not sweep.job().awaits_children


def test_a_spent_budget_does_the_same(database):
    sweep = Driven(database, max_minutes=10)
    sweep.start()
    assert sweep.statuses() == ["running", "queued"]
    with database.write() as session:
        job = jobs.get(session, sweep.id, lock=True)
        job.sweep = job.sweep | {"seconds": 590}
    assert [trial.stop_requested for trial in sweep.trials()] == [True]


@pytest.mark.parametrize(("latency_ms", "count"), [(10, 2), (200, 1)])
def test_it_leaves_the_time_to_test_a_slow_leader(database, latency_ms, count):
    sweep = Driven(database, max_minutes=10)
    with (held := sweep.start()).locked() as (session, trial):
        trial.splits = {"train": 9, "val": 200, "test": 1000}
        trial.candidates = [{"latency_ms": latency_ms, "chosen": True}]
        job = jobs.get(session, sweep.id, lock=True)
        job.sweep = job.sweep | {"seconds": 300}
    sweep.end(held)
    assert len(sweep.trials()) == count


def test_it_is_cancelled_resumed_and_deleted_as_a_whole(database):
    sweep = Driven(database)
    sweep.end(sweep.start())
    running = sweep.start()
    sweep.job()
    sweep.control(jobs.cancel)
    assert sweep.job().status == "cancelling"
    running.finish("cancelled")
    assert (sweep.job().status, sweep.statuses()) == (
        "cancelled",
        ["succeeded"] + ["cancelled"] * 2,
    )
    with pytest.raises(Conflict, match="Do this to that job"), database.write() as session:
        jobs.resume(session, running.job_id)
    sweep.control(jobs.resume)
    assert sweep.statuses() == ["succeeded", "queued", "queued"]
    sweep.control(jobs.cancel)
    sweep.control(jobs.remove)
    assert sweep.trials() == []


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ({"train.learning_rate": {"choices": [1]}}, "learning_rate"),
        ({"train.lr": {"low": -1, "high": 1}}, "train.lr at -1"),
        ({"train.lr": {"low": 0, "high": 1, "log": True}}, "above 0"),
        ({"train.lr": {"low": 2, "high": 1}}, "below a high"),
        ({"dataset.path": {"choices": ["/"]}}, "train or network"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(space, words):
    with pytest.raises(InvalidInput, match=words):
        parse_spec(BASE | {"search": {"space": space}})
