"""What every installed task must do."""

import csv
from pathlib import Path

import pytest

from tercel_core.analysis.comparison import compare
from tercel_core.errors import Interrupted
from tercel_core.inference.predictor import Predictor
from tercel_core.pipeline import export, promotion
from tercel_core.runs.batch import predict_all
from tercel_core.runs.evaluate import evaluate
from tercel_core.spec.results import scalars
from tercel_core.spec.tasks import schema_of, task_packages
from testkit.tiny_jobs import tiny_spec
from tests.support.runs import Run, same_weights

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module", params=task_packages())
def spec(request, tmp_path_factory):
    return tiny_spec(request.param, tmp_path_factory.mktemp("data"), 40)


@pytest.fixture(scope="module")
def run(spec, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(export, "WORTH_APPROXIMATING", 0)
        return Run(tmp_path_factory.mktemp("run"), exports=True).train(spec)


def test_it_passes_the_closing_checks_and_is_reviewed(run):
    assert [check.passed for check in run.result.verification.checks] == [True] * 4
    assert not {"review_failed", "export_failed"} & run.warnings().keys()
    assert run.of("review")[0].review.samples == run.result.manifest.counts()["val"]


def test_it_exports_and_quantises(run):
    checks = {check.name: check.passed for check in run.result.release.runtimes}
    # An approximation is tried only where validation has the main metric to judge it by.
    can_judge = run.result.val[schema_of(run.result.spec.task).main_metric] is not None
    assert checks.keys() >= {"onnxruntime-fp32-cpu", "openvino-fp32-cpu"}
    assert ("openvino-int8-cpu" in checks) == can_judge
    # Whether so short a run keeps its score in int8 differs between CPUs, but it must get one.
    for check in run.result.release.runtimes:
        assert check.passed if check.mode == "exact" else "validation samples its" in check.detail


def test_stored_results_give_the_metric_again(run):
    results = run.result.results
    same = compare(results, results)
    assert same.a == pytest.approx(run.result.val[results.metric], abs=1e-6)
    assert (same.difference, same.interval, same.fixed) == (0, (0, 0), [])


def test_an_interrupted_run_resumes_to_the_same_weights(spec, run, tmp_path):
    def interrupt(running, event):
        is_filling = event.type == "progress" and event.progress.phase == "fitting_head"
        if is_filling or (event.type == "metrics" and event.step >= 10):
            running.context.interrupt.set()

    with pytest.raises(Interrupted):
        Run(tmp_path, interrupt).train(spec)
    resumed = Run(tmp_path).train(spec)
    assert same_weights(resumed.served_weights(), run.served_weights())
    assert resumed.result.val == run.result.val


def test_an_evaluation_repeats_its_scores(spec, run, tmp_path):
    asked = {"dataset": spec["dataset"], "split": "val"}
    evaluated = evaluate(asked, run.result.bundle, Run(tmp_path).context)
    expected = scalars(run.result.val)
    assert {name: evaluated.scores[name] for name in expected} == pytest.approx(expected)
    assert all((tmp_path / case.image_url).is_file() for case in evaluated.bad_cases)


def test_it_is_as_good_as_itself(run, tmp_path, monkeypatch):
    monkeypatch.setattr(promotion, "FEWEST_SAMPLES", 2)
    decision = promotion.compare_with_champion(run.result, run.result.bundle, Run(tmp_path).context)
    assert decision.promotion.promoted, decision.promotion.detail


def test_a_batch_has_every_image_that_it_is_given(run, tmp_path):
    folder = run.result.manifest.of("val")[0].path.parent
    asked = {"kind": "predict", "model": "m", "dataset": {"path": str(folder)}}
    output = predict_all(asked, run.result.bundle, Run(tmp_path).context)
    names = {path.name for path in folder.iterdir() if path.suffix in (".png", ".jpg")}
    assert (output.predicted, output.failed) == (len(names), 0)
    assert all((tmp_path / name).stat().st_size for name in output.files)
    for table in (name for name in output.files if name.endswith(".csv")):
        rows = csv.DictReader((tmp_path / table).read_text("utf-8-sig").splitlines())
        assert {row["filename"] for row in rows} == names


def test_its_answer_has_its_schemas_shape(run):
    sample = run.result.manifest.of("val")[0]
    (answer,) = Predictor(run.result.bundle).predict([("a", sample.path)])
    assert type(answer) is schema_of(run.result.spec.task).answer
    assert (answer.height, answer.width) == sample.shape[-2:]


@pytest.mark.parametrize("task", task_packages())
def test_it_has_a_page_in_the_manual(task):
    page = f"docs/{task.replace('_', '-')}.md"
    assert (ROOT / page).is_file()
    assert f"({page})" in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("task", ["anomaly", "instance_segmentation", "multi_label", "regression"])
def test_only_readers_name_it_outside_its_folder(task):
    files = (f for name in ("api", "client", "core", "worker") for f in (ROOT / name).rglob("*"))
    sources = (file for file in files if file.suffix in (".py", ".js"))
    naming = [f for f in sources if any(f"{q}{task}{q}" in f.read_text() for q in "\"'")]
    assert naming
    assert [file for file in naming if not {task, "readers"} & set(file.parts)] == []
