"""The kinds of job that train, from their claim to their success."""

from contextlib import suppress

from sqlalchemy import or_

from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.errors import Unavailable
from tercel_core.pipeline.unlabelled import pin_unlabelled
from tercel_core.runs.partial import GivenModels, run_fold, run_node, run_trial
from tercel_core.runs.train import train
from tercel_core.spec.events import Resumed
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.state.jobs import jobs, sweeps
from tercel_core.state.jobs.children import fact
from tercel_core.state.pruning import prune_due
from tercel_core.state.tables import Job
from tercel_worker.attempt import Attempt
from tercel_worker.given_models import kept_model
from tercel_worker.nodes import await_invitation
from tercel_worker.registration import VersionPublisher
from tercel_worker.retries import retry_outages


def train_and_publish(job: Job, attempt: Attempt) -> None:
    _publish(_spec_to_run(job).replace(folds=None), attempt)


def close_sweep(job: Job, attempt: Attempt) -> None:
    """Its folder is a copy of the winner's, so training resumes at its end."""

    def read_winner() -> Job:
        with attempt.service.database.read() as session:
            winner = sweeps.winner_of(session, job)
            assert winner, "a sweep is handed back only with one"
            return jobs.get(session, winner.id)

    if (winner := retry_outages(read_winner)).stop_requested:
        attempt.context.stop.set()
    _publish(_spec_to_run(winner), attempt)


def train_trial(job: Job, attempt: Attempt) -> None:
    spec, given = _begin(_spec_to_run(job), attempt)
    run_trial(spec, attempt.context, attempt.splits, given)
    attempt.note(is_done=True)


def train_fold(job: Job, attempt: Attempt) -> None:
    spec, given = _begin(_spec_to_run(job), attempt)
    run_fold(
        spec, attempt.context, attempt.splits, given, (fact(job, "number"), fact(job, "count"))
    )
    attempt.note(is_done=True)


def help_node_0(attempt: Attempt) -> None:
    job, rendezvous = await_invitation(attempt)
    spec = parse_spec(job.spec)
    fold = (fact(job, "number"), fact(job, "count")) if job.kind == "fold" else None
    run_node(spec, attempt.context, attempt.splits, _given_models(spec, attempt), fold, rendezvous)


def _publish(spec: JobSpec, attempt: Attempt) -> None:
    spec, (earlier, teacher) = _begin(spec, attempt)
    publisher = VersionPublisher(attempt.service, attempt.held, attempt.context, attempt.recorder)
    train(spec, attempt.context, attempt.splits, earlier, publisher, teacher)
    attempt.note(is_done=True)
    with suppress(Unavailable):  # The worker's cleanup then does it.
        prune_due(
            attempt.service,
            or_(Job.id == attempt.held.job_id, Job.parent_id == attempt.held.job_id),
        )


def _begin(spec: JobSpec, attempt: Attempt) -> tuple[JobSpec, GivenModels]:
    context, given = attempt.context, _given_models(spec, attempt)
    if spec.unlabelled and not spec.unlabelled.is_pinned:  # So that a resume reads the same files.
        spec = spec.replace(unlabelled=pin_unlabelled(spec.unlabelled, context))
        attempt.note(spec=attempt.job().spec | {"unlabelled": spec.as_json()["unlabelled"]})
    if attempt.held.attempt > 1 and not Checkpoints(context.output).folder.exists():
        context.emit(Resumed(step=-1))
    return spec, given


def _given_models(spec: JobSpec, attempt: Attempt) -> GivenModels:
    return kept_model(spec, "init_from", attempt), kept_model(spec, "teacher", attempt)


def _spec_to_run(job: Job) -> JobSpec:
    """The precision is chosen anew, as this machine may lack the last one's."""
    spec, asked = parse_spec(job.spec), parse_spec(job.request)
    if not asked.leaves_network_open:
        return spec.replace(train=spec.train.replace(precision=asked.train.precision))
    # Where candidates compete, the job's spec holds only the leader's network and training.
    train = asked.train.replace(accumulation=spec.train.accumulation)
    return spec.replace(network=asked.network, train=train)
