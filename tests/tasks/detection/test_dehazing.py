"""The dehazing head learns as it should, and the published scripts' mistakes are absent."""

import math

import numpy as np
import pytest
import torch
from PIL import Image

from tercel_core.context import RunContext
from tercel_core.engine.checkpoints import load_state
from tercel_core.engine.ema import WeightAverage
from tercel_core.engine.precision import autocast
from tercel_core.pipeline.resolve import resolve
from tercel_core.runs.train import read_for_training
from tercel_core.spec.job import parse_spec
from tercel_core.tasks.detection.fog import fogged
from testkit.drawn_boxes import draw_boxes
from testkit.drawn_masks import save_image
from tests.support.boxes import box_spec
from tests.support.runs import Run

HARDWARE = [
    *(("cpu", precision) for precision in ("fp32", "bf16", "fp16")),
    *(pytest.param("cuda", precision, marks=pytest.mark.cuda) for precision in ("bf16", "fp16")),
]


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paired")
    draw_boxes(folder, "voc", train=16)
    for path in (folder / "JPEGImages").iterdir():
        save_image(folder / "FOG" / path.name, fogged(np.asarray(Image.open(path)), 0.05))
    return folder


def preset(folder, **train):
    return box_spec(
        folder, train={"image_size": 96, "batch_size": 5, **train}, recipe="dehaze-detect"
    )


def workload_and_batch(spec, output, fraction, device="cpu"):
    context, device, rng = RunContext(output), torch.device(device), np.random.default_rng(0)
    spec, task, manifest = read_for_training(parse_spec(spec), context)
    workload = task.prepare(
        resolve(spec, task, manifest, device, context), manifest, device, context
    ).workload
    fetched = {k: v.to(device) for k, v in workload.fetch(np.arange(5), rng, fraction).items()}
    workload.network.train()
    return workload, workload.augment(fetched, rng, fraction)


def has_gradient(module):
    return any(p.grad is not None and p.grad.any() for p in module.parameters())


@pytest.mark.parametrize(("device", "precision"), HARDWARE)
def test_the_dehazing_loss_counts_and_reaches_the_backbone(paired, tmp_path, device, precision):
    workload, batch = workload_and_batch(preset(paired), tmp_path, 0.5, device)
    with autocast(precision, torch.device(device)):
        values = workload.losses(batch)
    assert torch.isclose(values["loss"], values["detection_loss"] + 0.1 * values["dehaze_loss"])
    assert torch.isclose(values["psnr"], -10 * values["dehaze_loss"].log10())
    (1000 * values["dehaze_loss"]).backward()
    assert has_gradient(workload.network["detector"].backbone)
    assert not has_gradient(workload.network["detector"].tower)


def test_hazy_and_clean_get_the_same_geometry_and_colours(paired, tmp_path):
    spec = preset(tmp_path / "data", augment={"fog": 1e-9, "mosaic": 0.5, "contrast": 0.9})
    draw_boxes(tmp_path / "data", train=8)
    _, batch = workload_and_batch(spec, tmp_path, 0)
    assert torch.allclose(batch["images"], batch["clean"], atol=1e-6)
    _, batch = workload_and_batch(preset(paired), tmp_path, 0)
    assert (batch["images"] - batch["clean"]).abs().mean() > 0.01


def test_mosaic_is_off_for_the_last_part(paired, tmp_path):
    spec = preset(paired, augment={"mosaic": 1, "zoom": 0})
    early, late = (workload_and_batch(spec, tmp_path, at)[1]["labels"] for at in (0.5, 0.9))
    assert (late[0] >= 0).sum() == 0 < (early[0] != -1).sum()


def test_the_head_keeps_learning_while_the_backbone_is_frozen(paired, tmp_path):
    spec = preset(
        paired, frozen_share=1, epochs=8, checkpoint_interval=1, optimizer="adamw", nesterov=False
    )
    run = Run(tmp_path).train(spec)
    first, last = (
        load_state(tmp_path / "checkpoints/epoch-1.pt")["network"],
        run.last_state()["network"],
    )
    moved = {".".join(key.split(".")[:2]) for key in first if not first[key].equal(last[key])}
    assert "detector.backbone" not in moved
    assert {"dehazer.output", "detector.output"} <= moved
    losses = [event.values["dehaze_loss"] for event in run.of("metrics", split="train")]
    assert losses[-1] < 0.7 * losses[0]


@pytest.mark.parametrize(("batch_size", "passes"), [(1, 1), (7, 3)])
def test_the_preset_runs_on_a_cpu_with_any_batch(paired, tmp_path, batch_size, passes):
    run = Run(tmp_path).train(
        preset(paired, epochs=3, batch_size=batch_size, accumulation=passes, preview_interval=5)
    )
    assert run.result.best.metric == "map"
    assert run.result.best.value == max(e.values["map"] for e in run.of("metrics", split="val"))
    assert all(
        state["momentum_buffer"].any()
        for state in list(run.last_state()["optimizer"]["state"].values())[:1]
    )
    assert not any("dehazer" in name for name in run.served_weights())
    assert (tmp_path / run.of("preview")[0].image_url).is_file()


def test_the_average_follows_the_published_decay_and_covers_buffers():
    average = WeightAverage(torch.nn.BatchNorm2d(1), 0.9999, warmup=2000)
    assert average.decay_at(500) == pytest.approx(0.9999 * (1 - math.exp(-0.25)))
    assert "running_mean" in average.weights
