"""What each kind of job does, from its claim to its success."""

from functools import partial
from pathlib import Path

from tercel_core.context import RunContext
from tercel_core.engine.checkpoints import Checkpoints
from tercel_core.runs.evaluate import evaluate
from tercel_core.runs.train import train
from tercel_core.spec.events import Resumed
from tercel_core.spec.job import JobSpec, parse_spec
from tercel_core.state import registry
from tercel_core.state.claims import Claim
from tercel_core.state.model_files import fetch_model
from tercel_core.state.service import Service
from tercel_worker.patience import PatientSplits, despite_outages
from tercel_worker.recorder import Recorder
from tercel_worker.registration import register


def run_job(service: Service, held: Claim, context: RunContext, recorder: Recorder) -> None:
    spec = parse_spec(despite_outages(lambda: held.renew(service.settings.lease_seconds)).spec)
    (_evaluate if spec.kind == "evaluate" else _train)(spec, service, held, context, recorder)


def _train(
    spec: JobSpec, service: Service, held: Claim, context: RunContext, recorder: Recorder
) -> None:
    earlier = context.output / "init_from.safetensors" if spec.init_from else None
    if spec.init_from and earlier and not earlier.exists():  # Else an earlier attempt left it.
        despite_outages(partial(_pin_model, service, spec.init_from, earlier))
    if held.attempt > 1 and not Checkpoints(context.output).folder.exists():
        context.emit(Resumed(step=-1))
    trained = train(spec, context, PatientSplits(service.database), earlier)
    register(service, held, trained, context, recorder)


def _evaluate(
    spec: JobSpec, service: Service, held: Claim, context: RunContext, recorder: Recorder
) -> None:
    bundle = context.output / ".model.safetensors"
    source = despite_outages(partial(_pin_model, service, str(spec.model), bundle))

    def note_model() -> None:
        with held.locked() as (_, job):
            job.model = {"name": source.name, "version": source.version, "job_id": source.job_id}

    despite_outages(note_model)
    evaluate(spec, bundle, context, PatientSplits(service.database))
    bundle.unlink()
    recorder.flush()
    despite_outages(lambda: held.finish("succeeded"))


def _pin_model(service: Service, reference: str, target: Path) -> registry.ModelSource:
    """Take a copy, as a running job's best checkpoint is soon replaced."""
    return fetch_model(service, reference, lambda key: service.store.copy_out(key, target))[0]
