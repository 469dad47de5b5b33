"""A checkpoint resumes as its run began, whatever a later Tercel would choose."""

import pytest

from tercel_core.errors import Conflict, Interrupted
from tests.support.data import quick_spec
from tests.support.later_release import change_defaults
from tests.support.runs import Run, same_weights


@pytest.fixture
def interrupted(colours, tmp_path):
    def interrupt(run, event):
        if event.type == "metrics":
            run.context.interrupt.set()

    spec = quick_spec(colours, train={"epochs": 3, "eval_interval": 9, "seed": 1})
    with pytest.raises(Interrupted):
        Run(tmp_path / "run", interrupt).train(spec)
    return spec


def test_a_run_ends_as_its_twin_after_defaults_have_changed(interrupted, tmp_path, monkeypatch):
    twin = Run(tmp_path / "twin").train(interrupted)
    change_defaults(monkeypatch)
    resumed, fresh = (Run(tmp_path / name).train(interrupted) for name in ("run", "fresh"))
    assert resumed.of("resumed")[0].step == 4
    assert resumed.result.spec == twin.result.spec != fresh.result.spec
    assert same_weights(resumed.served_weights(), twin.served_weights())
    assert not same_weights(fresh.served_weights(), twin.served_weights())


@pytest.mark.parametrize("change", [{"lr": 0.5}, {"patience": 2}, {"seed": 0}, {"lr": None}])
def test_a_request_that_differs_is_refused_by_field(interrupted, tmp_path, change):
    with pytest.raises(Conflict, match=f"train.{next(iter(change))}"):
        Run(tmp_path / "run").train(interrupted | {"train": interrupted["train"] | change})
