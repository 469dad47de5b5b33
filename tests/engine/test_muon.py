import pytest
import torch

from tercel_core.engine.muon import Muon, hidden_convolutions, orthogonalised


@pytest.mark.parametrize("shape", [(16, 72), (72, 16), (16, 16)])
def test_unequal_directions_come_out_about_equal_and_unturned(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = left.T @ orthogonalised(left * torch.logspace(3, 1.5, 16) @ right) @ right.T
    assert result.diag().min() > 0.6
    assert result.diag().max() < 1.25
    assert torch.allclose(result, result.diag().diag(), atol=1e-3)


def moves(build, shape, gradient, is_hidden=True):
    weight = torch.nn.Parameter(torch.ones(shape))
    weight.grad = gradient.clone()
    build(
        [{"params": [weight], "weight_decay": 0.5, "is_hidden": is_hidden}], 0.1, (0.9, 0.999)
    ).step()
    return weight.detach() - 1


def test_inputs_outputs_and_wide_layers_are_not_hidden():
    sizes = [(3, 16), (16, 16), (16, 512)]
    layers = [torch.nn.Conv2d(*size, 3, bias=False) for size in sizes]
    network = torch.nn.Sequential(*layers, torch.nn.Conv2d(512, 16, 1))
    assert hidden_convolutions(network) == {layers[1].weight}


def test_other_weights_get_adamw():
    shape = (16, 8, 3, 3)
    gradient = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    ours, theirs = (moves(build, shape, gradient, False) for build in (Muon, torch.optim.AdamW))
    assert torch.allclose(ours, theirs, atol=1e-6)


def test_a_hidden_convolution_moves_downhill_by_a_set_amount_and_decays():
    shape = (16, 8, 3, 3)
    gradient = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    decay = moves(Muon, shape, torch.zeros(shape))
    assert torch.allclose(decay, torch.tensor(-0.05))
    update = moves(Muon, shape, gradient * 1e3) - decay
    assert float(update.square().mean().sqrt()) == pytest.approx(0.1 * 0.2, rel=0.3)
    assert torch.cosine_similarity(update.flatten(), gradient.flatten(), 0) < -0.9
