"""Plain properties of an image, by which results are sliced."""

import numpy as np

Traits = dict[str, float]


def look_of(grey: np.ndarray) -> Traits:
    """Sharpness is fine detail over coarser detail, so that it does not follow the exposure."""
    values = grey.astype(np.float32)
    if min(values.shape) <= 8:
        return {"brightness": float(values.mean())}

    def detail(step: int) -> float:
        down, across = values[step:] - values[:-step], values[:, step:] - values[:, :-step]
        return float(np.square(down).mean() + np.square(across).mean())

    return {"brightness": float(values.mean()), "sharpness": detail(1) / (detail(4) + 1e-9)}
