"""The optimiser that a spec names, with each weight's decay and share of the rate."""

from typing import Any, Protocol, runtime_checkable

import torch
from torch import nn

from tercel_core.engine.muon import Muon, hidden_convolutions
from tercel_core.engine.settings import LoopSettings
from tercel_core.engine.workload import Workload


@runtime_checkable
class Layered(Protocol):
    """A backbone that knows how deep its weights lie, and which are not to be decayed."""

    def depths_below_top(self) -> dict[nn.Parameter, int]: ...

    def undecayed(self) -> set[nn.Parameter]: ...


def build_optimizer(
    trained: list[nn.Parameter], workload: Workload, settings: LoopSettings
) -> torch.optim.Optimizer:
    groups, betas = _groups(trained, workload, settings), (settings.momentum, 0.999)
    if settings.optimizer == "muon":
        return Muon(groups, settings.lr, betas)
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, settings.lr, betas, fused=True)
    sgd = torch.optim.SGD(
        groups, settings.lr, settings.momentum, nesterov=settings.nesterov, fused=True
    )
    if settings.momentum:
        # If its very first step is skipped, fused SGD goes on with uninitialised momentum.
        for parameter in trained:
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return sgd


def _groups(
    trained: list[nn.Parameter], workload: Workload, settings: LoopSettings
) -> list[dict[str, Any]]:
    in_backbone, hidden = set(workload.backbone.parameters()), hidden_convolutions(workload.network)
    depths: dict[nn.Parameter, int] = {}
    undecayed: set[nn.Parameter] = set()
    for module in workload.network.modules():
        if isinstance(module, Layered):
            depths, undecayed = depths | module.depths_below_top(), undecayed | module.undecayed()
    alike: dict[tuple[float, float, bool], list[nn.Parameter]] = {}
    for parameter in trained:
        share = settings.backbone_lr if parameter in in_backbone else 1.0
        share *= (settings.layer_decay or 1) ** depths.get(parameter, 0)
        decay = settings.weight_decay if parameter.ndim > 1 and parameter not in undecayed else 0.0
        alike.setdefault((share, decay, parameter in hidden), []).append(parameter)
    return [
        {"params": members, "share": share, "weight_decay": decay, "is_hidden": is_hidden}
        for (share, decay, is_hidden), members in alike.items()
    ]
