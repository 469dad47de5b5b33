"""How a task that answers for a whole image sets a run up."""

from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch

from tercel_core.backbones.backbone import MAIN_STAGES
from tercel_core.backbones.weights import find_weights, starting_weights
from tercel_core.context import Workspace
from tercel_core.data.manifest import Manifest, Target
from tercel_core.engine.precision import place
from tercel_core.tasks.analyser import Analyser
from tercel_core.tasks.base import Setup, Task
from tercel_core.tasks.whole_image import defaults
from tercel_core.tasks.whole_image.analyser import (
    Check,
    Explainer,
    FeatureAnalyser,
    PretrainedAnalyser,
)
from tercel_core.tasks.whole_image.defaults import Spec
from tercel_core.tasks.whole_image.frozen_workload import FrozenWorkload
from tercel_core.tasks.whole_image.head import Head
from tercel_core.tasks.whole_image.model import AnyPooledModel
from tercel_core.tasks.whole_image.probe import ProbeNetwork
from tercel_core.tasks.whole_image.workload import SquareWorkload


class PooledTask(Task[Target, Spec]):
    head: ClassVar[type[Head]]
    check_labels: Check

    def analyser(self, training: Any) -> Analyser:
        return Explainer()

    def build(
        self,
        spec: Spec,
        manifest: Manifest[Target],
        device: torch.device,
        context: Workspace,
        **of_the_data: Any,
    ) -> Any:
        names = defaults.more_backbones(spec.network) if starting_weights(spec, context) else []
        more = [find_weights(name, context.weights) for name in names]
        return super().build(spec, manifest, device, context, more_weights=more, **of_the_data)

    def prepare(
        self, spec: Spec, manifest: Manifest[Target], device: torch.device, context: Workspace
    ) -> Setup:
        head = self.head(model := self.build(spec, manifest, device, context), manifest, spec.train)
        if not (model.network.stays_frozen and (spec.network.frozen_stages or 0) >= MAIN_STAGES):
            return self.by_steps(head, SquareWorkload(head, context), spec, context)
        frozen, size = FrozenWorkload(head, context, not spec.init_from), model.config.image_size
        model.network.normalize.adopt(spec, frozen.examples())
        analyser = PretrainedAnalyser(lambda: frozen.features, size, manifest, self.check_labels)
        return Setup(model, frozen, frozen.validation_inputs, analyser)

    def by_steps(
        self, head: Head, workload: SquareWorkload, spec: Spec, context: Workspace
    ) -> Setup:
        model, manifest, check = head.model, head.manifest, self.check_labels
        model.network.normalize.adopt(spec, workload.examples())
        analyser = FeatureAnalyser(workload.features_of, manifest, check)
        if weights := starting_weights(spec, context):
            has_own = isinstance(model.network, ProbeNetwork) or spec.network.head == "multi_stage"
            rebuild = partial(_pretrained, model, weights, has_own)
            rows = workload.features_of(model if has_own else rebuild(), lambda: rebuild().network)
            analyser = PretrainedAnalyser(lambda: rows, model.config.image_size, manifest, check)
        return Setup(model, workload, workload.validation_inputs, analyser)


def _pretrained(trained: AnyPooledModel, weights: Path, is_alike: bool) -> AnyPooledModel:
    changes = {} if is_alike else {"architecture": "linear", "head": "multi_stage"}
    with torch.random.fork_rng(devices=[]):
        model = type(trained)(trained.classes, trained.config.model_copy(update=changes), weights)
    model.network.normalize.load_state_dict(trained.network.normalize.state_dict())
    place(model.network, trained.device)
    return model
