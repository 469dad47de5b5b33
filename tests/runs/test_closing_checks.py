import pytest

from tercel_core.errors import RunFailed
from tercel_core.inference.bundle import load_bundle, save_bundle
from tests.support.data import quick_spec
from tests.support.runs import Run


def failed_checks(output, spec, tamper=None):
    def on_event(run, event):
        if tamper and event.type == "progress" and event.progress.phase == "verifying":
            tamper(run)

    run = Run(output, on_event)
    with pytest.raises(RunFailed) as failure:
        run.train(spec)
    failed = [check for check in run.of("verification")[0].verification.checks if not check.passed]
    assert all(check.detail in failure.value.detail for check in failed)
    assert not run.of("scores", split="test")
    return [check.name for check in failed]


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 2000] = b"\x55" * 2000
    path.write_bytes(content)


def best_bundle(run):
    return run.output / run.of("best")[-1].bundle


def test_frozen_weights(colours, tmp_path):
    assert failed_checks(tmp_path, quick_spec(colours, train={"lr": 1e-30})) == ["weights_moved"]


def test_a_damaged_best_checkpoint(colours, tmp_path):
    failed = failed_checks(
        tmp_path, quick_spec(colours), lambda run: flip_a_weight(best_bundle(run))
    )
    assert failed == ["best_reloads"]


def test_a_best_checkpoint_that_loads_but_scores_otherwise(colours, tmp_path):
    def swap_classes(run):
        bundle = load_bundle(best_bundle(run))
        bundle.model.network.linear.weight.data.neg_()
        save_bundle(bundle, best_bundle(run))

    assert failed_checks(tmp_path, quick_spec(colours), swap_classes) == ["best_reloads"]


def test_a_damaged_resume_state(colours, tmp_path):
    last = tmp_path / "checkpoints/last.pt"
    assert failed_checks(tmp_path, quick_spec(colours), lambda _: flip_a_weight(last)) == [
        "resume_loads"
    ]


def test_a_stale_resume_state(colours, tmp_path):
    def put_back(run):
        folder = run.output / "checkpoints"
        (folder / "last.pt").write_bytes((folder / "previous.pt").read_bytes())

    assert failed_checks(tmp_path, quick_spec(colours), put_back) == ["resume_loads"]


@pytest.mark.parametrize("require", [{"accuracy": 0.99}, {"loss": 0.001, "accuracy": 0.1}])
def test_a_floor_or_ceiling_out_of_reach(colours, tmp_path, require):
    assert failed_checks(tmp_path, quick_spec(colours, require=require)) == ["meets_require"]
