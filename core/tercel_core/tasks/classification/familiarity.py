"""Tells an image that is unlike the training data, by how far its features lie from the nearest."""

import math

import numpy as np

Arrays = dict[str, np.ndarray]
MOST_REFERENCES = 512
NEIGHBOURS = 3
# The share of images like validation's that is flagged, on average. With a few hundred validation
# images, a single model's share can be three times this.
FALSE_ALARMS = 0.01
# On the farthest one, where validation is too small for that share.
MARGIN = 1.1


def fit(training: np.ndarray, validation: np.ndarray) -> Arrays:
    spread = training.std(0)
    # A feature that hardly varies in training must not outweigh all the others.
    scale = 1 / (spread + 0.1 * np.median(spread) + 1e-6)
    known = {"scale": scale.astype(np.float32), "features": (training * scale).astype(np.float32)}
    known["squares"] = np.square(known["features"]).sum(1)
    return known | {"limit": limit_for(known, validation)}


def limit_for(known: Arrays, validation: np.ndarray) -> np.ndarray:
    far = np.sort(distances(known, validation))
    rank = math.ceil((len(far) + 1) * (1 - FALSE_ALARMS))
    limit = far[rank - 1] if rank <= len(far) else far[-1] * MARGIN
    return np.array([limit], np.float32)


def distances(known: Arrays, features: np.ndarray) -> np.ndarray:
    scaled = features * known["scale"]
    # Not a matrix product: BLAS would wake threads that then spin on the network's cores.
    products = np.einsum("if,kf->ik", scaled, known["features"])
    squares = np.square(scaled).sum(1)[:, None] + known["squares"] - 2 * products
    return np.asarray(np.sqrt(np.sort(squares, 1)[:, :NEIGHBOURS].clip(min=0)).mean(1))


def are_unfamiliar(known: Arrays, features: np.ndarray, runtime: str = "") -> list[bool | None]:
    if "limit" not in known:
        return [None] * len(features)
    limit = known.get(f"limit-{runtime}", known["limit"])
    return list((distances(known, features) > limit).tolist())
