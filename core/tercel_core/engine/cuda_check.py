"""Whether torch can compute on the visible GPUs. `tercel doctor` runs it as a program."""

import torch


def cuda_problem() -> str | None:
    """A card may be listed and still fail at its first kernel, if the build is not made for it."""
    try:
        for index in range(max(1, torch.cuda.device_count())):
            torch.ones(1, device=f"cuda:{index}").add(1).item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        return (
            f"torch {torch.__version__} cannot use the GPU ({' '.join(str(error).split())[:200]}). "
            "Update the NVIDIA driver, or install a build of torch for this card and driver."
        )
    return None


if __name__ == "__main__":
    print(cuda_problem() or "")
