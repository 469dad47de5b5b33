"""Tiny backbones with random weights."""

import timm
import torch
from safetensors.torch import save_file

TINY = ("test_resnet", "test_vit", "test_convnext")


def save_tiny_weights(folder):
    for name in TINY:
        torch.manual_seed(0)
        options = {"zero_init_last": False} if name == "test_resnet" else {}
        save_file(timm.create_model(name, **options).state_dict(), folder / f"{name}.safetensors")
    return folder


def count_passes(monkeypatch):
    """A list that gains the size of each batch that a transformer is given."""
    from tercel_core.backbones.families.transformer import Transformer

    sizes, outputs = [], Transformer._outputs

    def counting(self, images):
        if images.device.type == "cpu" and images.any():  # Building one runs it on zeros.
            sizes.append(len(images))
        return outputs(self, images)

    monkeypatch.setattr(Transformer, "_outputs", counting)
    return sizes
