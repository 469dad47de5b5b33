"""Moves a sweep on: it queues the next trial, ends those that fall behind, and picks the winner.

The database is its only state, so any process can take a step, and none can be lost.
"""

import math
import statistics
from typing import TYPE_CHECKING, Any

from pydantic import Field
from sqlalchemy.orm import Session

from tercel_core.errors import InvalidInput
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.spec.metrics import merit
from tercel_core.spec.sweep import MOST_TRIALS, Dimension, SearchSpec, SweepSummary, value_of
from tercel_core.spec.tasks import schema_of
from tercel_core.state.jobs import children, history, workers
from tercel_core.state.jobs.children import fact
from tercel_core.state.tables import FINISHED, Job, Json, now

if TYPE_CHECKING:
    from tercel_core.analysis.tuning import Tuner

USUAL_TRIALS, SHORTEST_TRIAL_MINUTES = 12, 2.0
# All later trials vary the first one's best candidate, and a short competition has only weak ones.
COMPETITION_MINUTES = 10.0
MOST_FAILURES_IN_A_ROW = 5
# Closing the winner takes about this share of a trial's budget, and at least so many seconds.
CLOSING_SHARE, CLOSING_SECONDS = 0.25, 15
MOST_CLOSING_SHARE = 0.6
# A longer gap between two steps was an outage, which the budget does not pay for.
LONGEST_GAP_SECONDS = 5.0
# The defaults work these out anew for each trial's settings.
DERIVED = ("epochs", "eval_interval", "max_steps_per_epoch", "start_image_size", "patch_size")
# These follow the machine, or the request.
AS_REQUESTED = ("precision", "compile", "loader_workers", "accumulation", "max_minutes")
SHOWN_OF_LEADER = ("task", "classes", "splits", "best", "bundle", "bad_cases")


class SweepState(SweepSummary):
    # What every trial but the first has in place of the request's own, by dotted names.
    base: Json = Field({})
    first_minutes: float | None = None
    trial_minutes: float | None = None
    counted_at: float = 0.0
    finished: int = 0
    is_exhausted: bool = False


def begin(session: Session, job: Job, spec: JobSpec) -> None:
    """The first trial is the request as it stands, so the winner is no worse than the defaults."""
    search, places = spec.search or SearchSpec(), workers.places_for(job, workers.alive(session, 0))
    first_minutes = minutes = spec.train.max_minutes
    if search.max_minutes and not (minutes or spec.train.epochs):
        first_minutes, minutes = _shared_out(search, max(1, places), spec.leaves_network_open)
    space = search.space and {n: _typed(spec, n, each) for n, each in search.space.items()}
    state = SweepState(space=space, first_minutes=first_minutes, trial_minutes=minutes)
    job.sweep, first = state.model_dump(), spec.trial({"train.max_minutes": first_minutes})
    children.add(session, job, "trial", first, number=0, params={})


def _shared_out(search: SearchSpec, places: int, has_competition: bool) -> tuple[float, float]:
    """The minutes of the first trial, and of each other."""
    total, count = search.max_minutes or 0, search.trials or USUAL_TRIALS
    shortest = 0 if search.trials else min(total / 4, SHORTEST_TRIAL_MINUTES)
    longest = total / min(2, count)
    even = min(max(total * places / count, shortest), longest)
    if not has_competition or even >= (first := min(longest, COMPETITION_MINUTES)):
        return even, even
    return first, min(max((total - first) * places / (count - 1), shortest), even)


def winner_of(session: Session, job: Job) -> Job | None:
    number = (job.sweep or {}).get("leader")
    return None if number is None else children.of(session, job.id)[number]


def as_training(request: Json, winner: Job) -> Json:
    """A sweep's request, with the settings that won in place of its search."""
    kept = {name: value for name, value in request.items() if name not in ("kind", "search")}
    return kept | {name: winner.request[name] for name in ("network", "train")}


class Sweep:
    def __init__(self, session: Session, job: Job) -> None:
        """The caller holds the job's row locked."""
        self._session, self._job, self._spec = session, job, parse_spec(job.spec)
        self._search, self._state = self._spec.search or SearchSpec(), SweepState(**job.sweep or {})
        self._trials = children.of(session, job.id)
        self._most = self._search.trials or (
            MOST_TRIALS if self._search.max_minutes else USUAL_TRIALS
        )

    def advance(self) -> None:
        session, job, first = self._session, self._job, self._trials[0]
        self._count_time()
        if self._state.space is None and first.status == "succeeded":
            self._vary_the_defaults(first)
        self._take_results()
        self._prune()
        wants_more = self._wants_more()
        if not wants_more:
            self._wind_down()
        elif self._state.space and first.splits and not self._with_status("queued"):
            self._queue_another()  # One at a time, so that a later job waits for one at most.
        job.sweep = self._state.model_dump()
        children.show_progress(session, job, self._trials, "searching", self._share_done())
        if all(trial.status in FINISHED for trial in self._trials):
            self._conclude()

    def _with_status(self, *statuses: str) -> list[Job]:
        return [trial for trial in self._trials if trial.status in statuses]

    def _count_time(self) -> None:
        state, at = self._state, now().timestamp()
        if self._with_status("running"):
            state.seconds += min(max(0, at - state.counted_at), LONGEST_GAP_SECONDS)
        state.counted_at = at

    def _seconds_left(self) -> float:
        """For trials."""
        total = 60 * (self._search.max_minutes or math.inf)
        return total - self._closing_seconds() - self._state.seconds

    def _closing_seconds(self) -> float:
        """The first trial has left as much of its budget as its own closing would have taken."""
        total, first = 60 * (self._search.max_minutes or math.inf), self._trials[0]
        budget = 60 * (self._state.first_minutes or 0)
        left = budget - _seconds(first) if first.status == "succeeded" else 0
        planned = max(CLOSING_SHARE * budget, min(left, MOST_CLOSING_SHARE * budget))
        usual = min(max(planned, CLOSING_SECONDS), total / 3)
        return max(usual, min(self._seconds_to_score_leader(), MOST_CLOSING_SHARE * total))

    def _seconds_to_score_leader(self) -> float:
        """It may be far slower than the first trial's network. Its checks validate twice."""
        if self._state.leader is None:
            return 0
        leader = self._trials[self._state.leader]
        latencies = [each["latency_ms"] or 0 for each in leader.candidates or () if each["chosen"]]
        splits = leader.splits or {}
        return float(sum(latencies)) / 1000 * int(2 * splits.get("val", 0) + splits.get("test", 0))

    def _share_done(self) -> float:
        by_time = self._state.seconds / (60 * (self._search.max_minutes or math.inf))
        return max(by_time, len(self._with_status(*FINISHED)) / self._most)

    def _vary_the_defaults(self, first: Job) -> None:
        """Around the first trial's best candidate. What the request gives is not varied."""
        space = schema_of(str(first.task)).space(first.spec).items()
        self._state.space = {n: d for n, d in space if value_of(self._job.request, n) is None}
        if self._spec.leaves_network_open:
            train = {
                k: v for k, v in first.spec["train"].items() if k not in DERIVED + AS_REQUESTED
            }
            self._state.base = {f"train.{name}": value for name, value in train.items()}
            self._state.base["network"] = first.spec["network"]

    def _take_results(self) -> None:
        state, job, finished = self._state, self._job, len(self._with_status(*FINISHED))
        if finished == state.finished or not (scored := self._scored()):
            return
        state.finished, best = finished, max(map(_value, scored))
        leader = min((t for t in scored if _value(t) == best), key=_loss)
        state.leader, state.metric = fact(leader, "number"), (leader.best or {})["metric"]
        for name in SHOWN_OF_LEADER:
            setattr(job, name, getattr(leader, name))
        job.metrics = {"val": leader.metrics["val"]}
        for trial in (t for t in scored if t is not leader and not fact(t, "is_spent")):
            children.note(self._session, trial, is_spent=True)
        state.importance = self._tuner().importance() if state.space else {}

    def _scored(self) -> list[Job]:
        return self._with_status("succeeded")

    def _prune(self) -> None:
        """The defaults run to their end."""
        for trial in self._with_status("running") if self._search.prune else ():
            curve = _curve(trial)
            if fact(trial, "number") and len(curve) > fact(trial, "marks_passed", 0):
                is_behind = self._tuner().is_behind(curve)
                if children.locked(self._session, trial).status != "running":
                    continue
                facts = {"was_pruned": is_behind, "is_spent": is_behind}
                children.note(self._session, trial, marks_passed=len(curve), **facts)
                if is_behind:
                    children.cancel(self._session, trial)

    def _wants_more(self) -> bool:
        """Whether a trial that has not begun should still do so."""
        latest = self._with_status(*FINISHED)[-MOST_FAILURES_IN_A_ROW:]
        is_hopeless = sum(t.status == "failed" for t in latest) == MOST_FAILURES_IN_A_ROW
        took = [_seconds(trial) for trial in self._scored() if fact(trial, "number")]
        planned = (1 - CLOSING_SHARE) * 60 * (self._state.trial_minutes or 0)
        usual = statistics.median(took or [planned])
        has_time = self._seconds_left() > 0.75 * usual
        return has_time and not (self._job.stop_requested or is_hopeless)

    def _queue_another(self) -> None:
        state, number = self._state, len(self._trials)
        if number >= self._most or state.is_exhausted:
            return
        params = self._tuner().suggest(self._search.sampler == "random", self._spec.train.seed)
        if params is None:
            state.is_exhausted = True
            return
        # The first trial has pinned a remote source, so that all read the same files.
        pinned = self._trials[0].spec["dataset"]
        source = {f"dataset.{name}": pinned[name] for name in ("hub", "clearml") if name in pinned}
        fields, refusal = source | state.base | {"train.max_minutes": state.trial_minutes}, None
        try:
            spec = self._spec.trial(fields | params)
        except InvalidInput as error:  # Each value was checked alone, but not with the others.
            spec, refusal = self._spec.trial(fields), {"code": error.code, "detail": error.detail}
        trial = children.add(self._session, self._job, "trial", spec, number=number, params=params)
        self._trials.append(trial)
        if refusal:
            history.set_status(self._session, trial, "failed", refusal)

    def _wind_down(self) -> None:
        session, left = self._session, self._seconds_left()
        for trial in self._with_status("queued", "running"):
            is_first = trial is self._trials[0]
            if children.locked(session, trial).status == "queued" and not (
                trial.attempt or is_first
            ):
                if trial is self._trials[-1]:
                    history.erase(session, self._trials.pop())
            elif left < -self._closing_seconds() / 2 and self._scored() and not is_first:
                children.cancel(session, trial)  # It has not heeded the stop in time.
            elif left <= 0 or self._job.stop_requested:
                trial.stop_requested = True

    def _conclude(self) -> None:
        session, job = self._session, self._job
        if not (winner := winner_of(session, job)):
            children.fail(session, job, self._trials[0])
            return
        for event in history.events_after(session, winner.id, 0, 10**9, "metrics"):
            history.append(session, job, event.data, event.step)
        children.hand_back(session, job)

    def _tuner(self) -> "Tuner":
        from tercel_core.analysis.tuning import Tried, Tuner  # Optuna is slow to import.

        space, scored = self._state.space or {}, self._scored()

        def tried(trial: Job) -> Tried:
            params = fact(trial, "params") or {name: value_of(trial.spec, name) for name in space}
            value = _value(trial) if trial in scored and math.isfinite(_value(trial)) else None
            return Tried(params, value, _curve(trial), trial.status not in FINISHED)

        return Tuner(space, list(map(tried, self._trials)))


def _typed(spec: JobSpec, name: str, dimension: Dimension) -> Dimension:
    """A range from 0 to 1 is of whole numbers only if the field is."""
    if dimension.choices:
        return dimension
    low, high = (value_of(spec.trial({name: end}).as_json(), name) for end in dimension.extremes)
    return dimension.replace(low=low, high=high)


def _seconds(trial: Job) -> float:
    return ((trial.finished_at or now()) - (trial.started_at or now())).total_seconds()


def _value(trial: Job) -> float:
    return merit(trial.best["metric"], trial.best["value"]) if trial.best else -math.inf


def _loss(trial: Job) -> Any:
    return trial.metrics["val"].get("loss") or 0


def _curve(trial: Job) -> dict[int, float]:
    return {int(mark): value for mark, value in fact(trial, "curve", {}).items()}
