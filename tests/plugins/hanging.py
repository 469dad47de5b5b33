"""A classifier that never gets through one of the stages after publishing."""

import threading

import torch

from tercel_core.tasks.classification.architectures.linear import LinearClassifier


class Hanging(LinearClassifier):
    class Settings(LinearClassifier.Settings):
        stage: str

    def pool(self, levels):
        is_in = {
            "export": torch.onnx.is_in_onnx_export(),
            # Only a heat map asks for the gradients of the feature maps.
            "review": levels[-1].requires_grad and levels[-1].is_leaf,
        }
        if is_in[self.settings.stage]:
            threading.Event().wait()
        return super().pool(levels)


ARCHITECTURE = Hanging
