"""How a time budget is shared out after training."""

from types import SimpleNamespace

import pytest

from tercel_core.inference import predictor
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.pipeline import budget, export
from tercel_core.tasks.classification.model import ClassModel
from tests.support.data import quick_spec
from tests.support.runs import Run


def sized(val, test):
    return SimpleNamespace(counts=lambda: {"val": val, "test": test})


@pytest.mark.parametrize("minutes", [2, 5, 10, 30, 600])
@pytest.mark.parametrize("seconds", [0.001, 0.05, 0.4])
def test_only_required_work_takes_closing_beyond_a_fifth(minutes, seconds):
    plan = budget.plan_closing(seconds, 30e6, sized(200, 100), minutes, True, 0, 5000)
    scoring = 300 * seconds
    required = scoring + budget.SAVING.of(seconds, 30e6) + budget.EXPORT.of(seconds, 30e6)
    assert plan.review_seconds > 0
    assert required + plan.review_seconds <= plan.seconds + 0.5 * plan.review_seconds
    assert plan.seconds <= max(12 * minutes, required + 0.15 * scoring + 2.4 * minutes) + 1e-6


def test_a_gpus_job_budgets_its_exported_graphs_at_the_cpus_speed():
    quick, slow = 0.001, 0.4
    on_gpu = (quick, 30e6, sized(200, 100), 5, True, 0, 5000)
    assert budget.plan_closing(*on_gpu, seconds_on_cpu=slow).seconds < 300 * slow
    without_limit = (quick, 30e6, sized(200, 100), None, True, 0, 5000)
    gained = [budget.plan_closing(*without_limit, cpu).seconds for cpu in (0, slow)]
    assert gained[1] - gained[0] > 100 * slow


def test_a_spent_budget_leaves_out_all_runtimes_but_the_first(colours, tmp_path, monkeypatch):
    def spend_it(run, event):
        if event.type == "metrics" and event.split == "train":
            reads.clear()
        if event.type == "scores" and event.split == "test":
            run.context.started -= 300

    reads, read = [], ClassModel.read
    monkeypatch.setattr(
        ClassModel, "read", lambda self, path: reads.append(path) or read(self, path)
    )
    monkeypatch.setattr(export, "WORTH_APPROXIMATING", 0)
    run = Run(tmp_path, spend_it, exports=True)
    result = run.train(quick_spec(colours, train={"epochs": 2, "max_minutes": 5})).result
    first, *others = result.release.runtimes
    assert (first.name, first.passed) == ("onnxruntime-fp32-cpu", True)
    assert {"openvino-fp32-cpu", "openvino-int8-cpu"} <= {check.name for check in others}
    assert all(not check.passed and "raise train.max_minutes" in check.detail for check in others)
    assert BundleFile(result.bundle).attached_names("onnx") == ["onnx/fp32"]
    assert run.of("review")
    # Once for the scores and the references together.
    assert min(reads.count(sample.path) for sample in result.manifest.of("val")) == 1

    monkeypatch.setattr(predictor, "quickest", None)  # A host like the worker times nothing.
    (timed,) = result.release.quickest_on.values()
    assert predictor.Predictor(result.bundle).runtime().name == timed
    assert result.release.latency_ms > 0


def test_export_and_review_get_under_a_fifth_of_a_budget_however_much_is_left():
    def deadline(minutes, elapsed):
        return budget.deadline_after_publishing(minutes, SimpleNamespace(elapsed=lambda: elapsed))

    assert 100 < deadline(10, 60) - 60 < 120
    assert (deadline(10, 550), deadline(None, 550)) == (600, float("inf"))


def test_a_runtime_that_was_planned_for_is_tried_though_scoring_ran_a_little_late():
    seconds, weights, val, test = 0.32, 22e6, 87, 72
    plan = budget.plan_closing(seconds, weights, sized(val, test), 10, True, 0, 20)
    stages = (budget.SAVING, budget.EXPORT, budget.SECOND_RUNTIME)
    before = sum(stage.of(seconds, weights) for stage in stages) + 1.1 * seconds * (val + test)
    ends = 600 - plan.seconds + before + budget.fast_trial_seconds(seconds, weights, val)
    until = budget.deadline_to_export(600, plan.review_seconds)
    assert 600 - plan.review_seconds < ends <= until < 600
