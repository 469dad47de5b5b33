import torch

from tercel_core.engine import precision
from tercel_core.pipeline.resume import MACHINE_FIELDS
from tercel_core.state.tables import Job
from tercel_worker.training import _spec_to_run
from tests.support.data import quick_spec


def test_a_resumed_job_keeps_bf16_only_if_it_asked_for_it_or_the_machine_has_it(monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_native_bf16", lambda: False)
    resolved = quick_spec("/data/leaves", train={"precision": "bf16"})
    for request, expected in ((quick_spec("/data/leaves"), "fp32"), (resolved, "bf16")):
        spec = _spec_to_run(Job(request=request, spec=resolved))
        assert precision.resolve_precision(spec.train.precision, torch.device("cpu")) == expected
    assert "precision" in MACHINE_FIELDS, "or the checkpoint's own would come back"
