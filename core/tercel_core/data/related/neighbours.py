"""Finds vectors that point nearly the same way, without comparing every pair."""

import numpy as np

# Up to this many vectors are all compared. More are sorted into blocks, several times over.
COMPARED_WHOLE = 2048
BLOCK, BLOCKS_AT_ONCE, ROUNDS, BITS = 128, 64, 12, 24
MOST_NEIGHBOURS = 12


def close_pairs(vectors: np.ndarray, least: float) -> np.ndarray:
    """Rows of two positions, the lower first, of unit vectors whose cosine is above `least`."""
    count = len(vectors)
    if count < 2:
        return np.zeros((0, 2), int)
    if count <= COMPARED_WHOLE:
        found = [_within(vectors, np.arange(count)[None], least)]
    else:
        rng = np.random.default_rng(0)
        rounds = (_blocks(vectors, rng) for _ in range(ROUNDS))
        found = [
            _within(vectors, blocks[start : start + BLOCKS_AT_ONCE], least)
            for blocks in rounds
            for start in range(0, len(blocks), BLOCKS_AT_ONCE)
        ]
    codes, cosines = map(np.concatenate, zip(*found, strict=True))
    codes, first = np.unique(codes, return_index=True)
    codes = codes[np.argsort(codes // count * 4 - cosines[first].astype(float))]
    own, other = np.divmod(codes, count)
    is_nearest = np.arange(len(own)) - np.searchsorted(own, own) < MOST_NEIGHBOURS
    codes = np.minimum(own, other) * count + np.maximum(own, other)
    return np.stack(np.divmod(np.unique(codes[is_nearest]), count), 1)


def _blocks(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Close vectors mostly lie on the same sides of random planes, and so sort together."""
    planes = rng.standard_normal((vectors.shape[1], BITS), np.float32)
    order = np.argsort((vectors @ planes > 0) @ 2 ** np.arange(BITS, dtype=np.float32), stable=True)
    return np.resize(order, (-(-len(order) // BLOCK), BLOCK))


def _within(vectors: np.ndarray, blocks: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Each close pair inside a block as one number, and its cosine."""
    members, size = vectors[blocks], blocks.shape[1]
    cosines = members @ members.transpose(0, 2, 1)
    cosines[:, np.arange(size), np.arange(size)] = -1
    rows = np.flatnonzero(cosines.max(2) > least)
    cosines = cosines.reshape(-1, size)[rows]
    rank = max(0, size - MOST_NEIGHBOURS)
    at, columns = np.nonzero(cosines >= np.partition(cosines, rank)[:, [rank]].clip(least))
    own, other = blocks.ravel()[rows[at]], blocks[rows[at] // size, columns]
    return own * len(vectors) + other, cosines[at, columns]
