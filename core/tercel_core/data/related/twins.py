"""Finds copies of a picture that were resized, saved again, relit, flipped or turned by quarters.

Pictures of one kind, such as X-rays, share their outlines. So thumbnails are compared by their
detail, with faint detail counting nearly as much as strong, and a pair must be far closer than
either is to the rest of the data set.
"""

import numpy as np

from tercel_core.data.related.neighbours import close_pairs
from tercel_core.data.related.thumbnails import SIDE

# A distance is one minus a cosine.
FARTHEST, SHARE_OF_USUAL = 0.06, 0.1
CANDIDATE_COSINE = 0.85
# In grey levels. Detail well below it is rounding, and all detail above it counts alike.
KNEE = 4.0
LEAST_DETAILED_CELLS = 8
# Also in grey levels, but for the share of flat cells. A residue is what no gain explains.
FLAT, MOST_FLAT, LARGEST_RESIDUE = 0.3, 0.25, 1.0
REFERENCES, AT_ONCE = 32, 4096

_CELLS = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
TURNS = np.stack([np.rot90(side, n).ravel() for side in (_CELLS, _CELLS.T) for n in range(4)])
# Summing the cells that flips and turns exchange gives a vector that none of them changes.
_ORBITS = (TURNS.min(0)[:, None] == np.unique(TURNS.min(0))).astype(np.float32)
_ORBITS /= np.sqrt(_ORBITS.sum(0))
_NEAR = (abs(np.subtract.outer(np.arange(SIDE), np.arange(SIDE))) <= 1).astype(np.float32)
_NEAR /= _NEAR.sum(0)


def twin_pairs(thumbnails: list[bytes]) -> np.ndarray:
    """Rows of two positions."""
    firsts: dict[bytes, int] = {}
    first_of = np.array([firsts.setdefault(t, n) for n, t in enumerate(thumbnails)])
    distinct, places = np.unique(first_of, return_inverse=True)
    grey = np.frombuffer(b"".join(firsts), np.uint8).reshape(-1, SIDE, SIDE)
    details = np.concatenate([_detail(part) for part in _parts(grey)])
    detailed = np.flatnonzero(details.any(1))
    repeats = np.stack([first_of, np.arange(len(first_of))], 1)
    repeats = repeats[(first_of != repeats[:, 1]) & np.isin(places, detailed)]
    pairs = _close(details, detailed)
    pairs = pairs[np.concatenate([_are_lit_alike(grey[part]) for part in _parts(pairs)])]
    return np.concatenate([repeats, distinct[pairs]])


def _close(details: np.ndarray, detailed: np.ndarray) -> np.ndarray:
    sums = details @ _ORBITS
    pairs = detailed[close_pairs(_unit(sums - sums.mean(0))[detailed], CANDIDATE_COSINE)]
    distances = np.concatenate([_distances(*details[part.T]) for part in _parts(pairs)])
    pairs, distances = pairs[distances < FARTHEST], distances[distances < FARTHEST]
    usual = _usual_distances(details, pairs).min(1)
    return np.asarray(pairs[distances < SHARE_OF_USUAL * usual])


def _detail(grey: np.ndarray) -> np.ndarray:
    """A unit vector for each thumbnail, or zeros where it is too plain to be recognised."""
    values = grey.astype(np.float32)
    detail = np.tanh((values - _NEAR.T @ values @ _NEAR) / KNEE).reshape(len(grey), -1)
    detail[np.einsum("ij,ij->i", detail, detail) < LEAST_DETAILED_CELLS] = 0
    return _unit(detail)


def _are_lit_alike(pairs: np.ndarray) -> np.ndarray:
    """Plain shapes on a flat ground match by chance, so their grey levels must match as well."""
    values = pairs.astype(np.float32)
    is_flat = (abs(values - _NEAR.T @ values @ _NEAR) < FLAT).mean((1, 2, 3)) > MOST_FLAT
    first, second = (values[:, n].reshape(-1, SIDE * SIDE) for n in (0, 1))
    residues = np.sqrt((first**2).mean(1) * 2 * _distances(_unit(first), _unit(second)).clip(0))
    return np.asarray(~is_flat | (residues < LARGEST_RESIDUE))


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    cosines = [np.einsum("ij,ij->i", first, second.take(turn, 1)) for turn in TURNS]
    return np.asarray(1 - np.max(cosines, 0))


def _usual_distances(details: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """From each member of a pair to a spread of the data set's pictures."""
    references = details[:: -(-len(details) // REFERENCES)]
    turned = references[:, TURNS].reshape(-1, SIDE * SIDE).T
    members, places = np.unique(pairs, return_inverse=True)
    usual = [
        1 - np.median((details[part] @ turned).reshape(-1, len(references), len(TURNS)).max(2), 1)
        for part in _parts(members)
    ]
    return np.concatenate(usual)[places].reshape(pairs.shape)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6))


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) // AT_ONCE)
