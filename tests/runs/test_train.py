import time

import pytest

from tercel_core.errors import Conflict, Interrupted, InvalidInput, RunFailed
from tercel_core.inference.model_cache import ModelCache
from tercel_core.inference.predictor import Predictor
from tercel_core.pipeline.validation import SplitValidator
from tests.support.data import paint_classes, quick_spec
from tests.support.runs import Run, same_weights

CUDA = pytest.mark.cuda


@pytest.fixture(scope="module")
def run(colours, tmp_path_factory):
    fields = {"epochs": 9, "eval_interval": 2, "checkpoint_interval": 4, "ema_decay": 0.5}
    return Run(tmp_path_factory.mktemp("run")).train(quick_spec(colours, train=fields))


def interrupt_at(step):
    def on_event(run, event):
        if event.type == "metrics" and event.step >= step:
            run.context.interrupt.set()

    return on_event


def test_it_learns_and_finds_the_mislabelled_image(run):
    (case,) = run.result.bad_cases
    assert (case.sample, case.truth, case.prediction) == ("val/blue/really red.png", "blue", "red")
    assert (run.output / case.image_url).is_file()
    assert run.result.test["accuracy"] == 1


def test_validation_comes_at_each_interval_and_at_the_end(run):
    assert [event.epoch for event in run.of("metrics", split="val")] == [2, 4, 6, 8, 9]
    assert run.of("metrics", split="train")[0].values.keys() == {
        "loss",
        "cross_entropy",
        "accuracy",
        "lr",
    }


def test_the_best_has_the_top_accuracy_and_among_those_the_least_loss(run):
    validations = run.of("metrics", split="val")
    winner = max(validations, key=lambda e: (e.values["accuracy"], -e.values["loss"]))
    assert run.result.best.step == winner.step


def test_best_last_and_periodic_checkpoints_are_kept(run):
    names = {path.name for path in (run.output / "checkpoints").iterdir()}
    assert names == {"best.pt", "last.pt", "epoch-4.pt", "epoch-8.pt"}


def test_the_resolved_spec_repeats_the_run(run, tmp_path):
    again = Run(tmp_path).train(run.result.spec.as_json())
    assert again.result.spec == run.result.spec
    assert same_weights(again.served_weights(), run.served_weights())


def test_an_interrupt_in_validation_loses_no_step_and_no_unrecorded_row(run, tmp_path):
    first = Run(tmp_path, interrupt_at(16))
    first.context.unrecorded = lambda: first.of("metrics")[-1:]
    with pytest.raises(Interrupted):
        first.train(run.result.spec)
    resumed = Run(tmp_path).train(run.result.spec)
    assert resumed.of("resumed")[0].step == 16
    assert first.of("metrics")[:-1] + resumed.of("metrics") == run.of("metrics")
    assert same_weights(resumed.served_weights(), run.served_weights())


def test_a_checkpoint_whose_best_model_is_gone_is_passed_over(run, tmp_path):
    with pytest.raises(Interrupted):
        Run(tmp_path, interrupt_at(10)).train(run.result.spec)
    next(tmp_path.glob("bundles/*")).unlink()
    resumed = Run(tmp_path).train(run.result.spec)
    assert "damaged_checkpoint" in resumed.warnings()
    assert same_weights(resumed.served_weights(), run.served_weights())


@pytest.mark.parametrize("damaged", [False, True])
def test_an_interrupted_run_resumes_to_the_same_weights(run, tmp_path, damaged):
    spec = run.result.spec
    with pytest.raises(Interrupted):
        Run(tmp_path, interrupt_at(10)).train(spec)
    if damaged:
        (tmp_path / "checkpoints/last.pt").write_bytes(b"cut short")
    resumed = Run(tmp_path).train(spec)
    assert resumed.of("resumed")[0].step == (8 if damaged else 10)
    assert same_weights(resumed.last_state()["network"], run.last_state()["network"])
    assert resumed.result.best == run.result.best


def test_another_specs_folder_is_not_overwritten(run, colours):
    with pytest.raises(Conflict):
        Run(run.output).train(quick_spec(colours))


def test_the_model_cache_keeps_to_its_bound(run, tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for path in paths:
        path.write_bytes(run.result.bundle.read_bytes())
    cache = ModelCache("cpu", 2 * Predictor(paths[0]).size_in_bytes)
    first, second = cache.get(paths[0]), cache.get(paths[1])
    assert cache.get(paths[0]) is first
    cache.get(paths[2])
    assert cache.get(paths[0]) is first
    assert cache.get(paths[1]) is not second


def test_a_budget_ends_the_run_with_its_rate_decayed(colours, tmp_path):
    fields = {"epochs": 10**6, "max_minutes": 0.15, "eval_interval": 20}
    run = Run(tmp_path).train(quick_spec(colours, train=fields))
    rates = [event.values["lr"] for event in run.of("metrics", split="train")]
    assert rates[-1] < 0.1 * max(rates)


def test_slow_validations_do_not_use_up_a_budget(colours, tmp_path, monkeypatch):
    validate = SplitValidator.validate
    monkeypatch.setattr(SplitValidator, "validate", lambda self: time.sleep(0.5) or validate(self))
    fields = {"epochs": 5, "max_minutes": 0.4, "eval_interval": 1, "max_steps_per_epoch": 2}
    run = Run(tmp_path).train(quick_spec(colours, train=fields))
    assert [event.step for event in run.of("metrics", split="val")] == [2, 10]


def test_patience_and_the_step_cap_shorten_a_run(colours, tmp_path):
    fields = {"epochs": 500, "patience": 2, "eval_interval": 1, "max_steps_per_epoch": 3}
    run = Run(tmp_path).train(quick_spec(colours, train=fields))
    assert run.last_state()["step"] == run.result.best.step + 2 * 3


@pytest.mark.parametrize(
    ("monitor", "score", "is_met"),
    [("accuracy", 0.5, True), ("accuracy", 1, False), ("loss", 5, True), ("loss", 0, False)],
)
def test_a_good_enough_run_ends_when_it_stops_gaining(colours, tmp_path, monitor, score, is_met):
    fields = {"epochs": 500, "patience": 3, "eval_interval": 1, "max_steps_per_epoch": 3}
    fields |= {"schedule": "constant", "warmup": 0, "monitor": monitor, "good_enough": score}
    run = Run(tmp_path).train(quick_spec(colours, train=fields))
    assert run.last_state()["step"] == run.result.best.step + (1 if is_met else 3) * 3


def test_a_diverging_run_fails_with_step_and_remedy(colours, tmp_path):
    with pytest.raises(RunFailed, match=r"NaN since step 2\. Lower train\.lr"):
        Run(tmp_path).train(quick_spec(colours, train={"lr": 1e30, "eval_interval": 99}))


@pytest.mark.parametrize("batch_size", [1, 3, 64, None])
def test_tiny_data_and_odd_batches_train(tmp_path, batch_size):
    folder = paint_classes(tmp_path / "data", 3, classes=["red", "blue"])
    paint_classes(folder, 1, classes=["green"])
    run = Run(tmp_path / "out").train(
        quick_spec(folder, train={"batch_size": batch_size, "epochs": 1})
    )
    assert run.result.manifest.counts() == {"train": 3, "val": 2, "test": 2}
    assert "green" in run.warnings()["rare_classes"]
    assert "With 2 validation images" in run.warnings()["unfamiliar_unreliable"]


def test_one_image_for_each_class_is_too_few(tmp_path):
    with pytest.raises(InvalidInput, match="0 in val"):
        Run(tmp_path / "out").train(quick_spec(paint_classes(tmp_path / "data", 1)))


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        *(("cpu", precision) for precision in ("fp32", "bf16", "fp16")),
        *(pytest.param("cuda", precision, marks=CUDA) for precision in ("auto", "fp32", "fp16")),
    ],
)
def test_each_precision_learns_and_a_cpu_serves_the_same_model(
    colours, tmp_path, device, precision
):
    fields = {"precision": precision, "accumulation": 2, "start_image_size": 16, "epochs": 10}
    result = Run(tmp_path, device=device).train(quick_spec(colours, train=fields)).result
    assert result.test["accuracy"] == 1
    (case,) = result.bad_cases
    (answer,) = Predictor(result.bundle).predict([("a", colours / case.sample)])
    assert answer.score == pytest.approx(case.confidence, abs=1e-4)


def test_a_long_budget_has_a_first_model_long_before_its_first_interval(colours, tmp_path):
    def let_time_pass(run, event):
        if event.type == "metrics" and (event.split, event.step) == ("train", 24):
            run.context.started -= 40

    fields = {"epochs": 20, "max_minutes": 60, "eval_interval": 20}
    run = Run(tmp_path, let_time_pass).train(quick_spec(colours, train=fields))
    assert [row.step for row in run.of("metrics", split="val")] == [24, 80]


def test_a_budget_trains_and_scores_midway_however_long_closing_seems(
    colours, tmp_path, monkeypatch
):
    monkeypatch.setattr(SplitValidator, "closing_seconds", lambda self: 1e6)
    fields = {"epochs": 10**6, "max_minutes": 0.15, "eval_interval": 10**5}
    middle, last = Run(tmp_path).train(quick_spec(colours, train=fields)).of("metrics", split="val")
    assert 1 < middle.step < last.step
