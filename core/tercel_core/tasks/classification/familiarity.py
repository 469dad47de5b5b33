"""Tells an image that is unlike the training data, by how far its features lie from the nearest."""

import math

import numpy as np
from scipy import stats

Arrays = dict[str, np.ndarray]
MOST_REFERENCES = 512
NEIGHBOURS = 3
# The share of images like validation's that is flagged, on average. With a few hundred validation
# images, a single model's share can be three times this.
FALSE_ALARMS = 0.01
# With fewer images that quantile is the farthest one or two, and one odd image would hide every
# foreign one. The limit then comes from the mean and the spread of the distances.
FEWEST_FOR_A_QUANTILE, FALSE_ALARMS_WITH_FEW = 200, 0.025
FEWEST_TO_BE_RELIABLE = 10


def fit(training: np.ndarray, validation: np.ndarray) -> Arrays:
    spread = (directions := _directions(training)).std(0)
    # A feature that hardly varies in training must not outweigh all the others.
    scale = (1 / (spread + 0.1 * np.median(spread) + 1e-6)).astype(np.float32)
    known = {"scale": scale, "features": (directions * scale).astype(np.float32)}
    known |= {"squares": np.square(known["features"]).sum(1), "by_direction": np.ones(1, bool)}
    return known | {"limit": limit_for(known, validation)}


def limit_for(known: Arrays, validation: np.ndarray) -> np.ndarray:
    far, count = np.sort(distances(known, validation)), len(validation)
    if count >= FEWEST_FOR_A_QUANTILE:
        limit = far[math.ceil((count + 1) * (1 - FALSE_ALARMS)) - 1]
    elif count > 1:  # The upper end of a prediction interval.
        width = stats.t.isf(FALSE_ALARMS_WITH_FEW, count - 1) * math.sqrt(1 + 1 / count)
        limit = far.mean() + width * far.std(ddof=1)
    else:
        limit = 2 * far[0]
    return np.array([limit], np.float32)


def comparable(known: Arrays, features: np.ndarray) -> np.ndarray:
    """In the form of the known ones. A bundle of the first release has those only scaled."""
    values = _directions(features) if "by_direction" in known else features
    return np.asarray(values * known["scale"])


def _directions(features: np.ndarray) -> np.ndarray:
    """A foreign image excites a network weakly, and by plain distance would lie amid all others.

    The square root keeps a few strong features from deciding the direction.
    """
    roots = np.sign(features) * np.sqrt(np.abs(features))
    return np.asarray(roots / (np.linalg.norm(roots, axis=1, keepdims=True) + 1e-12))


def distances(known: Arrays, features: np.ndarray) -> np.ndarray:
    scaled = comparable(known, features)
    # Not a matrix product: BLAS would wake threads that then spin on the network's cores.
    products = np.einsum("if,kf->ik", scaled, known["features"])
    squares = np.square(scaled).sum(1)[:, None] + known["squares"] - 2 * products
    return np.asarray(np.sqrt(np.sort(squares, 1)[:, :NEIGHBOURS].clip(min=0)).mean(1))


def are_unfamiliar(known: Arrays, features: np.ndarray, runtime: str = "") -> list[bool | None]:
    if "limit" not in known:
        return [None] * len(features)
    limit = known.get(f"limit-{runtime}", known["limit"])
    return list((distances(known, features) > limit).tolist())
