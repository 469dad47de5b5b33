"""Which device and number format a run uses."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tercel_core.errors import InvalidInput
from tercel_core.spec.training import PrecisionName

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
NATIVE_BF16_FLAGS = {"avx512_bf16", "amx_bf16"}


def choose_device(name: str | None) -> torch.device:
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


@cache
def cpu_has_native_bf16() -> bool:
    """Emulated bf16 works everywhere, but is many times slower than fp32."""
    try:
        return bool(NATIVE_BF16_FLAGS & set(Path("/proc/cpuinfo").read_text().split()))
    except OSError:
        return False


def resolve_precision(name: PrecisionName, device: torch.device) -> PrecisionName:
    if device.type != "cuda":
        return name if name != "auto" else "bf16" if cpu_has_native_bf16() else "fp32"
    has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    if name == "bf16" and not has_bf16:
        raise InvalidInput(
            "unsupported_precision", "train.precision: this GPU has no bf16; use auto."
        )
    return name if name != "auto" else "bf16" if has_bf16 else "fp16"


def autocast(precision: PrecisionName, device: torch.device) -> AbstractContextManager[None]:
    if precision == "fp32":
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, DTYPES[precision])


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """True fp32. By default a GPU rounds convolutions to TF32, and then disagrees with a CPU."""
    with _cuda_arithmetic(is_quick=False), torch.no_grad(), autocast("fp32", device):
        yield


def quick_arithmetic() -> AbstractContextManager[None]:
    """TF32, and convolutions that are chosen by timing, as training's shapes repeat."""
    return _cuda_arithmetic(is_quick=True)


@contextmanager
def _cuda_arithmetic(is_quick: bool) -> Iterator[None]:
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    earlier = cudnn.allow_tf32, cudnn.benchmark, matmul.allow_tf32
    cudnn.allow_tf32 = cudnn.benchmark = matmul.allow_tf32 = is_quick
    try:
        yield
    finally:
        cudnn.allow_tf32, cudnn.benchmark, matmul.allow_tf32 = earlier


def guard_narrow_convolutions(network: nn.Module) -> None:
    """On a CPU with AVX-512, oneDNN crashes or gives a wrong bf16 gradient for the weights of a 3D
    or a strided convolution whose input is narrower than its kernel, as a last stage's may be."""
    for layer in network.modules():
        is_strided = isinstance(layer, nn.Conv2d) and max(layer.stride) > 1
        if is_strided or isinstance(layer, nn.Conv3d):
            layer.forward = partial(_exact_if_narrow, layer)


def _exact_if_narrow(layer: Any, values: Tensor) -> Tensor:
    forward: Callable[[nn.Module, Tensor], Tensor] = type(layer).forward
    sizes = zip(values.shape[2:], layer.kernel_size, strict=True)
    if not (torch.is_autocast_enabled("cpu") and any(size < kernel for size, kernel in sizes)):
        return forward(layer, values)
    with torch.autocast("cpu", enabled=False):
        return forward(layer, values.float()).to(torch.get_autocast_dtype("cpu"))


def place(network: nn.Module, device: torch.device) -> None:
    """Move a network to its device, with 2D and 3D convolutions in channels-last order."""
    network.to(device)
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    for parameter in network.parameters():
        if parameter.ndim in layouts:
            parameter.data = parameter.data.contiguous(memory_format=layouts[parameter.ndim])
