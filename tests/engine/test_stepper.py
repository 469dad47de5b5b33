import copy

import pytest
import torch

from tercel_core.engine.meter import Meter
from tercel_core.engine.precision import guard_narrow_convolutions, place, resolve_precision
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.stepper import Stepper
from tercel_core.errors import InvalidInput, RunFailed
from tercel_core.spec.training import TrainSpec

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
PLAIN = {
    **{"epochs": 1, "batch_size": 6, "loader_workers": 0, "precision": "fp32", "monitor": "loss"},
    **{"optimizer": "sgd", "lr": 0.1, "weight_decay": 0, "schedule": "constant", "warmup": 0},
    **{"backbone_lr": 1, "clip_norm": 0, "ema_decay": 0, "eval_interval": 1},
}


class Line:
    """A linear fit, with a stepper."""

    def __init__(self, device="cpu", **fields):
        torch.manual_seed(0)
        self.backbone = torch.nn.Conv2d(8, 8, 1, bias=False)
        layers = (self.backbone, torch.nn.Flatten(), torch.nn.Linear(8, 1))
        self.network = torch.nn.Sequential(*layers).to(device)
        self.x = torch.randn(6, 8, 1, 1).to(device) / 10
        self.settings = LoopSettings.of(TrainSpec(**PLAIN | fields))
        self.stepper = Stepper(self, self.settings, torch.device(device))
        self.steps = 0

    def losses(self, batch):
        output = self.network(batch["x"])
        self.dtype = output.dtype
        return {"loss": (output.float() - batch["y"]).square().mean()}

    def step(self, target=0.0):
        """How far the weights moved."""
        before = self.weights()
        self.stepper.step(
            {"x": self.x, "y": torch.full_like(self.x[:, 0, 0], target)}, 0.1, self.steps
        )
        self.steps += 1
        return self.weights() - before

    def weights(self):
        return torch.cat([p.detach().flatten() for p in self.network.parameters()])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
def test_the_scaler_skips_an_overflow_lowers_its_scale_and_goes_on(device, optimizer):
    line = Line(device, precision="fp16", optimizer=optimizer)
    assert not line.step(target=1e4).any()
    assert (line.stepper.scaler.get_scale(), line.dtype) == (2**15, torch.float16)
    undisturbed = Line(device, precision="fp16", optimizer=optimizer)
    undisturbed.stepper.scaler = torch.amp.GradScaler(device, init_scale=2**15)
    moved = line.step()
    assert moved.equal(undisturbed.step())
    expected = Line(device, optimizer=optimizer).step()
    assert torch.cosine_similarity(moved, expected, 0) > 0.99
    if optimizer != "muon":  # It magnifies the rounding in a gradient's weakest directions.
        assert torch.allclose(moved, expected, atol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
def test_without_a_scaler_a_non_finite_step_is_skipped_too(device, precision, optimizer):
    line = Line(device, precision=precision, optimizer=optimizer)
    assert not line.step(target=float("nan")).any()
    assert line.step().equal(Line(device, precision=precision, optimizer=optimizer).step())


def test_a_step_that_is_skipped_for_its_gradient_alone_counts_as_bad():
    line = Line()
    line.backbone.weight.register_hook(lambda gradient: gradient * torch.nan)
    assert line.stepper.step({"x": line.x, "y": line.x[:, 0, 0]}, 0.1, 0)["loss"].isnan()


@pytest.mark.parametrize("kind", [torch.nn.Conv2d, torch.nn.Conv3d])
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(("kernel", "groups"), [(3, 1), (7, 1), (3, 8)])
def test_a_strided_convolution_learns_from_one_pixel(kind, precision, kernel, groups):
    def moved(precision):
        line = Line(precision=precision)
        line.network[0] = line.backbone = kind(8, 8, kernel, 2, kernel // 2, groups=groups)
        place(line.network, torch.device("cpu"))
        line.stepper = Stepper(line, line.settings, torch.device("cpu"))
        line.stepper.scaler = torch.amp.GradScaler("cpu", enabled=False)
        before, x = line.weights(), line.x[..., None] if kind is torch.nn.Conv3d else line.x
        line.stepper.step({"x": x, "y": torch.ones(6, 1)}, 0.1, 0)
        return line.weights() - before

    assert torch.allclose(moved(precision), moved("fp32"), atol=3e-3)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(2, 4, 4), (4, 1, 8), (5, 8, 1), (3, 3, 3)])
def test_a_thin_volume_gets_the_right_gradient_in_bf16(shape, stride):
    torch.manual_seed(0)
    guarded, volumes = torch.nn.Conv3d(16, 32, 3, stride, 1), torch.randn(2, 16, *shape)
    place(guarded, torch.device("cpu"))
    guard_narrow_convolutions(guarded)
    layer = copy.deepcopy(guarded)  # As the average is made: it must use its own weights.
    (exact,) = torch.autograd.grad(layer(volumes).square().sum(), layer.weight)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = layer(volumes)
    (mixed,) = torch.autograd.grad(outputs.float().square().sum(), layer.weight)
    assert outputs.dtype == torch.bfloat16
    assert (mixed - exact).abs().max() < 0.04 * exact.abs().max()


@pytest.mark.parametrize("device", DEVICES)
def test_gradients_are_clipped_after_unscaling(device):
    moved = Line(device, precision="fp16", clip_norm=0.01).step()
    assert float(moved.norm()) == pytest.approx(0.1 * 0.01, rel=1e-2)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
def test_only_the_backbone_learns_at_its_share_of_the_rate(optimizer):
    full, slowed = (Line(optimizer=optimizer, backbone_lr=share).step() for share in (1, 0.25))
    assert torch.allclose(slowed, torch.cat([full[:-9] / 4, full[-9:]]), atol=1e-6)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "muon"])
def test_a_loaded_state_takes_the_same_next_step(optimizer):
    saved, resumed = Line(optimizer=optimizer), Line(optimizer=optimizer)
    saved.step()
    resumed.stepper.load_state_dict(copy.deepcopy(saved.stepper.state_dict()))
    assert resumed.step(target=1).equal(saved.step(target=1))


@pytest.mark.parametrize("passes", [2, 4, 99])
def test_accumulation_gives_the_whole_batchs_step(passes):
    assert torch.allclose(Line(accumulation=passes).step(), Line().step(), atol=1e-7)


def test_the_average_trails_the_weights_and_is_applied_only_for_a_while():
    line = Line(ema_decay=0.05)
    start = line.weights()
    moved = line.step()
    with line.stepper.average.applied():
        assert torch.allclose(line.weights(), start + 0.95 * moved)
    assert torch.allclose(line.weights(), start + moved)


def test_a_state_saved_without_a_scaler_loads_into_a_run_with_one():
    saved, resumed = Line(), Line(precision="fp16")
    saved.step()
    resumed.stepper.load_state_dict(saved.stepper.state_dict())
    assert resumed.weights().equal(saved.weights())


def test_only_a_streak_of_bad_losses_fails_and_it_names_its_first_step():
    meter = Meter(Line().settings, torch.device("cpu"))
    for loss in [1.0, float("inf"), 3.0, *[float("nan")] * 9]:
        meter.add({"loss": torch.tensor(loss)})
    meter.require_finite(12, is_last=False)
    assert meter.read() == {"loss": 2.0}
    meter.add({"loss": torch.tensor(float("nan"))})
    with pytest.raises(RunFailed, match=r"since step 4\. Lower train\.lr"):
        meter.require_finite(13, is_last=False)


def test_a_reading_after_a_resume_covers_the_steps_before_it():
    saved, resumed = (Meter(Line().settings, torch.device("cpu")) for _ in range(2))
    saved.add({"loss": torch.tensor(1.0)})
    resumed.load_state_dict(saved.state_dict())
    resumed.add({"loss": torch.tensor(3.0)})
    assert resumed.read() == {"loss": 2.0}


@pytest.mark.parametrize(("native", "chosen"), [(True, "bf16"), (False, "fp32")])
def test_a_cpu_gets_bf16_only_where_it_is_native(monkeypatch, native, chosen):
    monkeypatch.setattr("tercel_core.engine.precision.cpu_has_native_bf16", lambda: native)
    assert resolve_precision("auto", torch.device("cpu")) == chosen
    assert resolve_precision("fp16", torch.device("cpu")) == "fp16"


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_a_skipped_step_leaves_no_trace_in_batch_norms_or_the_average(device, precision):
    line = Line(device, precision=precision, ema_decay=0.5)
    line.network.insert(1, norm := torch.nn.BatchNorm2d(8).to(device))
    line.stepper = Stepper(line, line.settings, torch.device(device))
    usual, line.x = line.x, line.x * torch.inf
    assert not line.step().any()
    assert norm.running_var.eq(1).all()
    assert not norm.running_mean.any()
    line.x, line.stepper.scaler = usual, torch.amp.GradScaler(device, init_scale=1)
    assert line.step().any()
    assert norm.running_mean.any()
    with line.stepper.average.applied():
        assert all(value.isfinite().all() for value in line.network.state_dict().values())


def test_a_gpu_that_only_emulates_bf16_gets_fp16(monkeypatch):
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation
    )
    assert resolve_precision("auto", torch.device("cuda")) == "fp16"
    with pytest.raises(InvalidInput, match="no bf16"):
        resolve_precision("bf16", torch.device("cuda"))
