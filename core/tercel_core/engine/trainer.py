"""The one training loop."""

import math
import time
from contextlib import closing
from typing import Literal

import torch

from tercel_core.context import RunContext
from tercel_core.engine.batches import AUGMENT, DROPOUT, BatchPlan, load_batches, rng_for
from tercel_core.engine.checkpoints import Checkpoints, State, random_state, set_random_state
from tercel_core.engine.memory import is_out_of_memory
from tercel_core.engine.meter import Meter
from tercel_core.engine.process_group import SINGLE_PROCESS, ProcessGroup
from tercel_core.engine.ranking import Ranking, Standing
from tercel_core.engine.schedule import SchedulePosition, affords_validation, rate_factor
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.stepper import Stepper
from tercel_core.engine.workload import Batch, Validator, Workload
from tercel_core.errors import Conflict, Interrupted
from tercel_core.spec.events import Improved, Measured, Previewed, Resumed, Warned
from tercel_core.spec.passes import passes_notice
from tercel_core.spec.results import Best, Scores

STEPS_BETWEEN_READINGS = 10
# The most of a budget that is reserved for closing: a late model beats an untrained one.
MOST_FOR_CLOSING = 0.6
# A job's first model is validated by then, unless closing takes a larger share of the budget.
FIRST_MODEL_SECONDS, FIRST_MODEL_STEPS, CHEAP_CLOSING = 35, 20, 0.15
# Compiling takes a minute or two.
STEPS_TO_COMPILE, MINUTES_TO_COMPILE = 20_000, 20


def without_stop(state: State) -> State:
    """The state from which a run that was stopped trains on. Any other is left as it is."""
    is_stopped = state["is_last"] and state["fraction"] < 1
    return state | {"ended": False, "is_last": False} if is_stopped else state


class Trainer:
    def __init__(
        self,
        workload: Workload,
        validator: Validator,
        settings: LoopSettings,
        context: RunContext,
        identity: State,
        group: ProcessGroup = SINGLE_PROCESS,
        standing: Standing | None = None,
    ) -> None:
        """`identity` is stored in each checkpoint, to tell which run it belongs to."""
        self._workload, self._validator, self._settings = workload, validator, settings
        self._context, self._identity, self._group = context, identity, group
        self._standing = standing or Standing()
        self._device = next(workload.network.parameters()).device
        self._plan = BatchPlan(
            workload.draws, settings.batch_size, settings.max_steps_per_epoch, settings.seed
        )
        self._stepper = Stepper(workload, settings, self._device, group)
        self._meter = Meter(settings, self._device)
        self._ranking = Ranking(monitor=settings.monitor)
        self._ended = self._is_last = self._owes_validation = False
        self._saved_at = self._stepped_at = self._validated_at = time.monotonic()
        self._waited = self._stepping = self._validation_took = 0.0
        self.position = SchedulePosition(settings.epochs * self._plan.steps_per_epoch)
        self.checkpoints = Checkpoints(context.output)

    def run(self, resume_from: State | None = None) -> Improved:
        """Train to the end, and return the best checkpoint's record."""
        if resume_from:
            self._resume(resume_from)
        elif self._fit_first():
            if values := self._group.broadcast(self._workload.final_values):
                self._context.emit(self._measured("train", values))
                self.position.fraction, self._ended, self._is_last = 1.0, True, True
            self._save(["best"] if self._validate() else [])
        if not self._ended:
            self._take_steps()
        assert self._ranking.leader, "the last step is always validated"
        return self._ranking.leader

    def state_dict(self) -> State:
        return {
            **self._stepper.state_dict(),
            "identity": self._identity,
            "step": self.position.step,
            "fraction": self.position.fraction,
            "ended": self._ended,
            "is_last": self._is_last,
            "owes_validation": self._owes_validation,
            "seconds": self._context.elapsed(),
            "ranking": self._ranking.model_dump_json(),
            "meter": self._meter.state_dict(),
            "unrecorded": [row.model_dump_json() for row in self._context.unrecorded()],
            "random": random_state(self._device),
        }

    def load_state_dict(self, state: State) -> None:
        self._stepper.load_state_dict(state)
        self.position.step, self.position.fraction = state["step"], state["fraction"]
        self._ended, self._is_last = state["ended"], state["is_last"]
        self._owes_validation = state["owes_validation"]
        self._ranking = Ranking.model_validate_json(state["ranking"])
        self._meter.load_state_dict(state["meter"])
        set_random_state(state["random"], self._device)

    @property
    def is_stopped(self) -> bool:
        """Whether a request to stop has ended the loop before its schedule did."""
        return self._is_last and not self.position.finished

    @property
    def leads_job(self) -> bool:
        return self._ranking.leads_job

    @property
    def job_step(self) -> int:
        """Steps and epochs are reported as the job counts them, through all its candidates."""
        return self._standing.first_step + self.position.step

    @property
    def job_epoch(self) -> int:
        return self._standing.first_epoch + self._epoch

    @property
    def _epoch(self) -> int:
        return math.ceil(self.position.step / self._plan.steps_per_epoch)

    def _measured(self, split: Literal["train", "val"], values: Scores) -> Measured:
        return Measured(split=split, epoch=self.job_epoch, step=self.job_step, values=values)

    def _fit_first(self) -> bool:
        """It may set statistics even if it gives no model, so every rank takes its weights."""
        gives_model = self._group.broadcast(self._group.is_main and self._workload.fit_first())
        self._group.broadcast_weights(self._workload.network)
        self._stepper.average.restart()
        return gives_model

    def _resume(self, state: State) -> None:
        try:
            self.load_state_dict(state)
        except (RuntimeError, ValueError, KeyError) as error:
            detail = f"The checkpoint is of another network ({error!s:.200}). Use a new folder."
            raise error if is_out_of_memory(error) else Conflict("output_in_use", detail) from None
        self._context.started -= state["seconds"]
        self._context.emit(Resumed(step=self.job_step))
        for row in state["unrecorded"]:
            self._context.emit(Measured.model_validate_json(row))
        if self._ranking.leader and self.leads_job:
            self._context.emit(self._ranking.leader)
        if self._owes_validation:
            self._close_step()

    def _take_steps(self) -> None:
        position, is_timed = self.position, self._settings.max_minutes is not None
        # Without a time budget, a batch must not depend on how far ahead it is fetched.
        steps = (
            (step, position.fraction if is_timed else step / position.most_steps)
            for step in range(position.step, position.most_steps)
        )
        threads = self._settings.loader_workers
        self._stepped_at = time.monotonic()
        self._began = (self._stepped_at, self.position.step, self.position.fraction)
        self._report_progress()
        if self._settings.compile or (self._settings.compile is None and self._repays_compiling()):
            self._stepper.compile()
        batches = load_batches(
            self._workload, self._plan, steps, threads, self._device, self._group
        )
        with closing(batches):
            while not self._ended:
                asked = time.monotonic()
                fetched = next(batches)
                self._waited += time.monotonic() - asked
                rate = self._step(fetched)
                self._stepping += time.monotonic() - asked
                self._after_step(rate)

    def _repays_compiling(self) -> bool:
        is_short = (self._settings.max_minutes or math.inf) < MINUTES_TO_COMPILE
        steps = self.position.most_steps - self.position.step
        return self._device.type == "cuda" and steps >= STEPS_TO_COMPILE and not is_short

    def _step(self, fetched: Batch) -> float:
        settings, position, group = self._settings, self.position, self._group
        factor = rate_factor(
            settings.schedule, position.fraction, settings.warmup, settings.final_lr
        )
        self._workload.network.train()
        if group.size > 1:  # A checkpoint holds only rank 0's random state.
            torch.manual_seed(
                rng_for(settings.seed, DROPOUT, position.step, group.rank).integers(2**63)
            )
        with torch.no_grad():
            rng = rng_for(settings.seed, AUGMENT, position.step, group.rank)
            batch = self._workload.augment(fetched, rng, position.fraction)
        passes = self._stepper.passes
        self._meter.add(self._stepper.step(batch, settings.lr * factor, position.step))
        if self._stepper.passes != passes:
            notice = passes_notice(self._stepper.passes, settings.batch_size, group.size)
            self._context.emit(Warned(warning=notice))
        if reason := self._stepper.objective.compile_error:
            self._stepper.objective.compile_error = None
            self._context.warn("compile_failed", f"Training goes on without compiling: {reason}")
        before, self._stepped_at = self._stepped_at, time.monotonic()
        position.advance(self._stepped_at - before, self._seconds_left())
        return settings.lr * factor

    def _after_step(self, rate: float) -> None:
        settings, step = self._settings, self.position.step
        # Each rank has its own clock and hears requests at its own time, so rank 0 decides.
        self.position.fraction, is_stopped = self._group.broadcast(
            (self.position.fraction, self._context.stop.is_set())
        )
        self._is_last = is_last = self.position.finished or is_stopped
        epoch_ended = step % self._plan.steps_per_epoch == 0
        if is_last or epoch_ended or step % STEPS_BETWEEN_READINGS == 0:
            self._context.emit(self._measured("train", {**self._meter.read(), "lr": rate}))
            self._meter.require_finite(step, is_last)
        if settings.preview_interval and step % settings.preview_interval == 0:
            self._preview(self.job_step)
        self._report_progress()
        self._close_step()

    def _close_step(self) -> None:
        """Validate and save, as far as either is due."""
        settings, is_last = self._settings, self._is_last
        epoch_ended = self.position.step % self._plan.steps_per_epoch == 0
        is_due = epoch_ended and self._epoch % settings.eval_interval == 0
        validates = is_last or self._is_overdue() or (is_due and self._affords_validation())
        self._owes_validation = validates
        try:
            names = ["best"] if validates and self._validate() else []
        except Interrupted:
            self._save([])
            raise
        self._owes_validation = False
        interval = settings.checkpoint_interval
        if epoch_ended and interval and self._epoch % interval == 0:
            names.append(f"epoch-{self._epoch}")
        self._ended = is_last or self._ranking.has_stalled(settings.patience, settings.good_enough)

        interrupted = self._context.interrupt.is_set()
        overdue = time.monotonic() - self._saved_at >= self._context.checkpoint_seconds
        if names or validates or overdue or interrupted:
            self._save(names)
        if interrupted:
            raise Interrupted

    def _is_overdue(self) -> bool:
        """Under a budget, the first interval may take far longer than a first model should."""
        minutes, standing = self._settings.max_minutes, self._standing
        if not minutes or self._ranking.leader:
            return False
        is_awaited = (
            standing.rival is None
            and standing.deadline is None
            and self.position.step >= FIRST_MODEL_STEPS
            and self._context.elapsed() >= FIRST_MODEL_SECONDS
            and self._validator.closing_seconds() <= CHEAP_CLOSING * 60 * minutes
        )
        return self.position.fraction >= 0.5 or self._group.broadcast(is_awaited)

    def _affords_validation(self) -> bool:
        since = time.monotonic() - self._validated_at
        affords = affords_validation(self._settings.max_minutes, self._validation_took, since)
        return self._group.broadcast(affords)

    def _preview(self, step: int) -> None:
        title = f"An augmented training sample at step {step}"
        if self._group.is_main and (picture := self._workload.preview(title)):
            path = self._context.keep_picture(picture, f"previews/step-{step}.jpg")
            self._context.emit(Previewed(step=step, image_url=path))

    def _validate(self) -> bool:
        """Score the weights, averaged if an average is kept. True if they are the job's best."""
        epoch, step, monitor = self.job_epoch, self.job_step, self._settings.monitor
        with self._stepper.average.applied():
            self._group.broadcast_weights(
                self._workload.network
            )  # Each rank has its own statistics.
            began, scores = time.monotonic(), self._validator.validate()
            self._validated_at = time.monotonic()
            self._validation_took = self._validated_at - began
            self._context.emit(self._measured("val", scores))
            if not self._ranking.is_gain(scores):
                self._ranking.validations_since_gain += 1
                return False
            best = Best(epoch=epoch, step=step, metric=monitor, value=scores[monitor])
            leader = self._group.broadcast(
                self._validator.publish(best) if self._group.is_main else None
            )
        assert leader
        has_led = bool(self._ranking.leader) and self.leads_job
        leads = has_led or self._standing.is_led_by(scores, monitor)
        self._ranking = Ranking(monitor=monitor, leader=leader, leads_job=leads)
        if leads:
            self._context.emit(leader)
        return leads

    def _save(self, also_as: list[str]) -> None:
        if self._group.is_main:
            self.checkpoints.save(self.state_dict(), also_as)
        self._saved_at = time.monotonic()

    def _seconds_left(self) -> float | None:
        standing, ends = self._standing, []
        if standing.deadline is not None:
            ends.append(standing.deadline - self._validation_took)
        if self._settings.max_minutes is not None:
            budget = 60 * self._settings.max_minutes
            closing = self._validator.closing_seconds()
            if standing.rival:
                closing = max(closing, standing.rival_closing_seconds + self._validation_took)
            ends.append(budget - min(closing, MOST_FOR_CLOSING * budget))
        return min(ends) - self._context.elapsed() if ends else None

    def _report_progress(self) -> None:
        began_at, first_step, first_fraction = self._began
        seconds, gained = time.monotonic() - began_at, self.position.fraction - first_fraction
        images = (self.position.step - first_step) * self._settings.batch_size
        steps = self.position.expected_steps()
        eta, (low, high) = None, self._standing.fractions
        if gained:
            eta = (
                seconds / gained * (1 - self.position.fraction) + self._validator.closing_seconds()
            )
        self._context.report(
            "training",
            epoch=self.job_epoch,
            epochs=self._standing.first_epoch + math.ceil(steps / self._plan.steps_per_epoch),
            step=self.job_step,
            steps=self._standing.first_step + steps,
            fraction=low + (high - low) * self.position.fraction,
            eta_seconds=eta and round(eta, 1),
            images_per_second=round(images / seconds, 1) if images else None,
            data_wait=round(self._waited / self._stepping, 4) if self._stepping else None,
        )
