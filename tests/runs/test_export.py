"""Export, its checks, and comparing results."""

import shutil

import pytest
from PIL import Image

from tercel_core.analysis.comparison import compare
from tercel_core.inference import onnx_export, quantising
from tercel_core.inference.bundle_file import BundleFile
from tercel_core.inference.predictor import Predictor
from tercel_core.pipeline import export
from tercel_core.pipeline.promotion import compare_with_champion
from tercel_core.runs.train import train
from tercel_core.spec.serving import ClassTally, Results, SampleResult
from tercel_core.tasks.whole_image.model import PooledGraph
from testkit.drawn_masks import draw_volumes
from testkit.onnx_example import by_example
from testkit.reference_dice import mask_of
from tests.support.data import paint_classes, quick_spec
from tests.support.masks import mask_spec
from tests.support.runs import Run


def passed(run):
    return {check.name: check.passed for check in run.result.release.runtimes}


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_example_tiles_and_resamples_volumes_as_tercel_does(tmp_path, dimensions):
    train = {"epochs": 3, "patch_size": [16, 8, 8][-dimensions:], "spacing": [1.3] * dimensions}
    spec = mask_spec(draw_volumes(tmp_path / "data", 6), {"dimensions": dimensions}, train)
    bundle = Run(tmp_path / "run", exports=True).train(spec).result.bundle
    (tmp_path / "model.onnx").write_bytes(BundleFile(bundle).graph("fp32"))
    scan = tmp_path / "data/images/case_0.nii.gz"
    ours = mask_of(Predictor(bundle).predict([("a", scan)])[0].model_dump())
    assert 0 < ours.mean() < 1
    assert (by_example(tmp_path / "model.onnx", [scan])[0]["array"] == ours).mean() > 0.999


@pytest.mark.parametrize("fault", ["fails", "disagrees", "bakes the batch in"])
def test_pytorch_serves_where_the_export_is_no_good(colours, tmp_path, monkeypatch, fault):
    forward = PooledGraph.forward

    def traced_wrongly(graph, pixels):
        if not onnx_export.torch.onnx.is_in_onnx_export():
            return forward(graph, pixels)
        assert fault != "fails"
        return forward(graph, pixels.flip(3) if fault == "disagrees" else pixels[:1])

    monkeypatch.setattr(PooledGraph, "forward", traced_wrongly)
    run = Run(tmp_path, exports=True).train(quick_spec(colours))
    assert "onnx_unavailable" in run.warnings()
    assert not any(passed(run).values())
    predictor = Predictor(run.result.bundle)
    assert predictor.runtime("fast").name == "torch-fp32-cpu"
    assert predictor.predict([("a", colours / "test/red/0.png")], mode="fast")[0].label == "red"


def test_an_approximation_that_loses_half_a_point_is_never_used(colours, tmp_path, monkeypatch):
    def badly(graph, examples, class_layer):
        return quantising.quantise(graph, [examples[0] * 0 + 128], class_layer)

    monkeypatch.setattr(export, "WORTH_APPROXIMATING", 0)
    monkeypatch.setattr(export, "quantise", badly)
    run = Run(tmp_path, exports=True).train(quick_spec(colours))
    assert passed(run)["openvino-int8-cpu"] is False
    assert BundleFile(run.result.bundle).attached_names("onnx") == ["onnx/fp32"]
    assert "int8" not in Predictor(run.result.bundle).runtime("fast").name


def test_a_model_abstains_flags_and_says_what_it_cannot_promise(colours, tmp_path):
    run = Run(tmp_path).train(quick_spec(colours, train={"epochs": 10}, max_error_rate=0.01))
    assert "takes 299 samples, not 18" in run.warnings()["validation_too_small"]
    assert run.result.val["answered_error"] in (0, None)
    Image.effect_mandelbrot((40, 32), (-2, -1, 1, 1), 50).save(tmp_path / "other.png")
    files = [sample.path for sample in run.result.manifest.of("val")] + [tmp_path / "other.png"]
    *own, other = Predictor(run.result.bundle).predict([("a", path) for path in files])
    assert 1 > run.result.val["coverage"] == sum(not a.abstain for a in own) / len(own)
    assert (sum(answer.unfamiliar for answer in own) <= 1, other.unfamiliar) == (True, True)


def test_a_champion_is_met_only_on_samples_that_neither_has_seen(colours, tmp_path):
    def verdict(folder, earlier=None):
        run = Run(tmp_path / f"{folder.name} {bool(earlier)}")
        trained = train(quick_spec(folder, train={"epochs": 1}), run.context, None, earlier)
        return compare_with_champion(trained, champion, run.context).promotion, trained

    champion = Run(tmp_path / "champion").train(quick_spec(colours)).result.bundle
    for seen in ("train", "test"):
        folder = tmp_path / f"validated on its {seen}"
        shutil.copytree(colours / "val", folder / "train")
        shutil.copytree(colours / seen, folder / "val")
        promotion, trained = verdict(folder)
        assert (promotion.promoted, promotion.detail[:6]) == (False, "Only 0")
    assert "Only 0" in verdict(colours, earlier=trained.bundle)[0].detail
    others = paint_classes(tmp_path / "others", 30, ["red", "grey"])
    assert "same classes: blue, green, grey" in verdict(others)[0].detail


def test_a_comparison_counts_what_was_fixed_and_broken_with_a_fair_interval():
    def results(are_right):
        rows = [
            SampleResult(
                sample=str(n), digest=str(n), labelled="ab"[n % 2], quality=right,
                tallies={"ab"[n % 2]: ClassTally(value=right)},
            )
            for n, right in enumerate(are_right)
        ]  # fmt: skip
        return Results(metric="accuracy", averaged_over="samples", notable_change=1, samples=rows)

    found = compare(results([0] * 40 + [1] * 360), results([1] * 399 + [0, 1]))
    assert (found.samples, found.a, found.b) == (400, pytest.approx(0.9), pytest.approx(0.9975))
    assert (found.fixed_count, [case.sample for case in found.broken]) == (40, ["399"])
    assert found.per_class["a"].difference == pytest.approx(0.1)
    # The normal approximation gives 0.0975 ± 0.030.
    assert found.interval == pytest.approx((0.0675, 0.1275), abs=0.005)
