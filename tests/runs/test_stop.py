from tests.support.data import quick_spec
from tests.support.runs import Run, same_weights


def stop_at_first_validation(run, event):
    if event.type == "metrics" and event.split == "val":
        run.context.stop.set()


def test_a_stopped_run_goes_on_as_if_undisturbed_unless_the_stop_still_holds(colours, tmp_path):
    spec = quick_spec(colours, train={"epochs": 3})
    stopped = Run(tmp_path / "a", stop_at_first_validation).train(spec).last_state()["step"]
    held = Run(tmp_path / "a")
    held.context.stop.set()
    assert held.train(spec).last_state()["step"] == stopped < 12
    resumed, whole = (Run(tmp_path / name).train(spec).last_state() for name in "ab")
    assert resumed["step"] == whole["step"] == 12
    assert same_weights(resumed["network"], whole["network"])
