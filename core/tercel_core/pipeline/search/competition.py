"""Asks a task for one candidate after another, fits each, and keeps the best."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from tercel_core.context import RunContext
from tercel_core.data.manifest import Manifest
from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.engine.ranking import Standing
from tercel_core.errors import Abandoned, InvalidInput, NotFound, RunFailed
from tercel_core.files import write_atomically
from tercel_core.hardware import return_freed_memory
from tercel_core.pipeline.budget import closing_seconds
from tercel_core.pipeline.fit import fit, prepare
from tercel_core.pipeline.records import Fitted, Plan
from tercel_core.pipeline.resolve import resolve
from tercel_core.pipeline.resume import data_revision, plan_run, settings_of
from tercel_core.pipeline.search.listing import described, none_fits, time_candidate
from tercel_core.pipeline.search.record import Result, Running, SearchRecord, load_record
from tercel_core.spec.events import Compared, Event, Improved, Progressed, Resolved, Resumed
from tercel_core.spec.job import JobSpec
from tercel_core.spec.results import Candidate, scalars
from tercel_core.tasks.analyser import Analyser
from tercel_core.tasks.base import AnyTask
from tercel_core.tasks.search import Proposal, Search

# Without a budget, each candidate is shown to take this share of the progress that is left.
PROGRESS_SHARE = 0.3
# Closing is planned for a network of this size until one is built.
USUAL_WEIGHTS = 40_000_000
# The phases in which a candidate has no state but what the cache keeps.
PREPARING = ("caching", "fitting_head")

log = logging.getLogger(__name__)


class Competition:
    def __init__(
        self,
        asked: JobSpec,
        task: AnyTask,
        manifest: Manifest[Any],
        device: torch.device,
        context: RunContext,
    ) -> None:
        self._asked, self._task, self._manifest = asked, task, manifest
        self._device, self._context = device, context
        self._resolve = partial(
            resolve, task=task, manifest=manifest, device=device, context=context
        )
        self._budget = 60 * (asked.train.max_minutes or math.inf)
        self._analyser: Analyser | None = None
        fresh = SearchRecord(data=data_revision(manifest), request=settings_of(asked))
        stored = load_record(fresh, context)
        self._record, self._is_resumed = stored or fresh, bool(stored)

    def begin(self) -> JobSpec | None:
        """The spec of the leader or of the first candidate. None if the task offers none."""
        if not self._is_resumed and Checkpoints(self._context.output).newest_first():
            return None  # A single network has begun here.
        if self._record.leader:
            return self._leading_spec()
        running = self._record.running = self._record.running or self._next()
        return self._resolve(self._spec_of(running.proposal)) if running else None

    @property
    def is_fitted(self) -> bool:
        return self._record.is_finished or (self._is_resumed and self._context.stop.is_set())

    def candidates(self) -> list[Candidate]:
        record = self._record
        running = record.running and record.running.candidate
        leader = running.name if running and running.chosen else record.leader
        listed = [*record.tried, *([running] if running else [])]
        return [each.model_copy(update={"chosen": each.name == leader}) for each in listed]

    def run(self) -> tuple[Plan, Fitted]:
        record, context = self._record, self._context
        plan = self._plan(record.running) if record.running else None
        if self._is_resumed:
            self._announce_resume(has_checkpoint=bool(plan and plan.checkpoint))
        stopped = None
        while record.running and not stopped:
            plan = plan or self._plan(record.running)
            if context.stop.is_set() and record.leader and not plan.checkpoint:
                break
            stopped, plan = self._try(record.running, plan), None
        if stopped and stopped[1].leads_job:
            return stopped
        if not record.leader:
            raise none_fits(record.tried, self._asked.max_latency_ms)
        spec, fitted = self._leading_spec(), record.results[record.leader].as_fitted()
        context.report("verifying", eta_seconds=None, **({} if record.running else {"fraction": 1}))
        plan = Plan(spec, self._manifest, None, {}, None, is_fitted=True)
        return plan, replace(fitted, analyser=self._analyser, is_stopped=bool(record.running))

    def _try(self, running: Running, plan: Plan) -> tuple[Plan, Fitted] | None:
        """Fit it, and record the next one. One that is stopped on its way is returned instead."""
        record, context, name = self._record, self._context, running.proposal.name
        fitted, candidate = None, running.candidate or described(name, plan.spec)
        candidate.first_step, running.candidate = running.standing.first_step, candidate
        try:
            with self._watching(plan, candidate):
                fitted = self._fit(running, candidate, plan)
        except Abandoned:
            if context.stop.is_set():
                return None
        except (InvalidInput, NotFound, RunFailed) as error:
            if not record.leader:
                raise
            log.exception("The candidate '%s' failed.", name)
            context.warn("candidate_failed", f"The candidate '{name}' is left out. {error}")
            context.emit(Resumed(step=record.next_step - 1))
            candidate.val, candidate.chosen = None, False
            self._announce_leader()
        candidate.seconds = round(context.elapsed() - running.began, 1)
        if fitted:
            candidate.val = scalars(fitted.best.scores)
            if fitted.is_stopped:
                self._announce_candidates()
                return plan, fitted
            self._note(name, plan.spec, fitted)
        record.tried.append(candidate)
        record.proposals[name], record.running = running.proposal, None
        return_freed_memory()
        record.running = self._next()
        record.is_finished = record.running is None
        self._save()
        return None

    def _fit(self, running: Running, candidate: Candidate, plan: Plan) -> Fitted | None:
        """Where no limit depends on it, timing waits, so that the model is published sooner."""
        self._save()
        setup = prepare(plan, self._device, self._context)
        if self._asked.max_latency_ms and candidate.latency_ms is None:
            time_candidate(candidate, plan, setup.model, self._context)
            running.standing.is_too_slow = candidate.is_too_slow
            self._save()
        if candidate.is_too_slow and not running.proposal.may_teach:
            return None
        fitted = fit(plan, self._device, self._context, setup=setup)
        if candidate.latency_ms is None:
            time_candidate(candidate, plan, setup.model, self._context)
        return fitted

    def _note(self, name: str, spec: JobSpec, fitted: Fitted) -> None:
        record = self._record
        found = {field: getattr(fitted, field, None) for field in Result.model_fields}
        record.results[name] = Result.model_validate(found | {"settings": settings_of(spec)})
        record.next_step, record.epochs = fitted.last_step + 1, fitted.last_epoch
        record.leader = name if fitted.leads_job else record.leader
        analysers = [each for each in (fitted.analyser, self._analyser) if each]
        self._analyser = max(
            analysers,
            key=lambda a: (a.strength, (a is fitted.analyser) == fitted.leads_job),
            default=None,
        )

    def _next(self) -> Running | None:
        record, now = self._record, self._context.elapsed()
        asked = self._asked.replace(task=self._task.name)
        parts = (asked, self._manifest, self._device, self._context)
        known = (self.candidates(), self._budget - now, record.proposals, self._closing_seconds)
        if not (proposal := self._task.propose(Search(*parts, *known))):
            return None
        rival = record.results.get(record.leader or "")
        deadline = None if proposal.seconds is None else now + proposal.seconds
        low = self._context.progress.fraction
        high = low + PROGRESS_SHARE * (1 - low)
        if self._asked.train.max_minutes:
            high = max(low, min(1, (deadline or self._budget) / self._budget))
        standing = Standing(
            first_step=record.next_step,
            first_epoch=record.epochs,
            fractions=(low, high),
            deadline=deadline,
            rival=rival.best.scores if rival else None,
            rival_closing_seconds=rival.closing_seconds if rival else 0,
        )
        return Running(proposal=proposal, standing=standing, began=now)

    def _closing_seconds(self, seconds_per_sample: float) -> float:
        sizes = (self._manifest, self._asked.train.max_minutes, self._context.exports)
        return closing_seconds(seconds_per_sample, USUAL_WEIGHTS, *sizes)

    def _spec_of(self, proposal: Proposal) -> JobSpec:
        given = self._asked.train.model_dump(exclude_defaults=True)
        return self._asked.replace(network=proposal.network, train=proposal.train | given)

    def _leading_spec(self) -> JobSpec:
        settings = self._record.results[str(self._record.leader)].settings
        return self._resolve(self._spec_of(Proposal("", settings["network"], settings["train"])))

    def _plan(self, running: Running) -> Plan:
        record, context = self._record, self._context
        spec, number = self._spec_of(running.proposal), len(record.tried)
        plan = plan_run(spec, self._resolve, self._manifest, None, context, number)
        teacher = record.results.get(running.proposal.teacher or "")
        bundle = context.output / teacher.best.bundle if teacher else None
        return replace(plan, standing=running.standing, teacher=bundle)

    def _save(self) -> None:
        record, context = self._record, self._context
        record.seconds = max(record.seconds, context.elapsed())
        record.unrecorded = context.unrecorded()
        write_atomically(Checkpoints(context.output).search, record.model_dump_json().encode())
        self._announce_candidates()

    def _announce_resume(self, has_checkpoint: bool) -> None:
        """A checkpoint brings its own clock and history, which are later than the record's."""
        record, context = self._record, self._context
        if not has_checkpoint:
            context.started -= record.seconds
            context.emit(Resumed(step=record.next_step - 1))
            for row in record.unrecorded:
                context.emit(row)
        if record.leader:
            context.emit(record.results[record.leader].best)
        self._announce_candidates()

    def _announce_leader(self) -> None:
        self._announce_spec(self._leading_spec())
        self._context.emit(self._record.results[str(self._record.leader)].best)

    def _announce_spec(self, spec: JobSpec) -> None:
        classes, splits = self._manifest.classes, self._manifest.counts()
        self._context.emit(Resolved(spec=spec.as_json(), classes=classes, splits=splits))

    def _announce_candidates(self) -> None:
        self._context.emit(Compared(candidates=self.candidates()))

    def _must_abandon(self) -> bool:
        record, context = self._record, self._context
        if not record.leader:
            return False
        closing = record.results[record.leader].closing_seconds
        return context.stop.is_set() or context.elapsed() + closing / 2 > self._budget

    @contextmanager
    def _watching(self, plan: Plan, candidate: Candidate) -> Iterator[None]:
        """The job's spec is that of its best checkpoint, so it changes with the lead."""
        listener = self._context.listener

        def listen(event: Event) -> None:
            listener(event)
            if isinstance(event, Progressed) and event.progress.phase in PREPARING:
                if not (candidate.chosen or plan.checkpoint) and self._must_abandon():
                    raise Abandoned
            elif isinstance(event, Improved):
                if not candidate.chosen:
                    self._announce_spec(plan.spec)
                candidate.val, candidate.chosen = scalars(event.scores), True
                self._announce_candidates()

        self._context.listener, candidate.chosen = listen, False
        try:
            yield
        finally:
            self._context.listener = listener
