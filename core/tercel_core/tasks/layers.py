"""The convolution, norm and activation that the networks are built of."""

from typing import Any

from torch import nn


def convolution(dimensions: int) -> type[nn.Conv2d] | type[nn.Conv3d]:
    return nn.Conv2d if dimensions == 2 else nn.Conv3d


def layer(
    dimensions: int, inputs: int, outputs: int, stride: Any = 1, kernel: int = 3, dilation: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        convolution(dimensions)(
            inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, bias=False
        ),
        nn.BatchNorm2d(outputs) if dimensions == 2 else nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
    )
