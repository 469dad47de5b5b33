import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from tercel_core.tasks.segmentation import tiling
from tercel_core.tasks.segmentation.preprocess import Voxels

SHAPES = st.tuples(*[st.integers(1, 14)] * 3)
TILES = st.tuples(*[st.integers(3, 9)] * 3)


@given(SHAPES, TILES, SHAPES, st.booleans(), st.sampled_from([1, 500, 2**23]))
def test_streamed_tiles_equal_resampling_the_whole(grid, tile, original, overlaps, piece):
    logits = np.random.default_rng(0).normal(size=(2, *grid)).astype("f4")

    def predict(corner):
        return torch.from_numpy(Voxels(logits).crop(corner, tile))

    streamed = torch.full((original[0], 2, *original[1:]), torch.nan)
    usual, tiling.VALUES_PER_PIECE = tiling.VALUES_PER_PIECE, piece
    try:
        slabs = tiling.blended_slabs(grid, tile, predict, overlaps)
        for part, values in tiling.at_original_size(slabs, grid, original):
            streamed[part] = values
    finally:
        tiling.VALUES_PER_PIECE = usual
    whole = functional.interpolate(torch.from_numpy(logits)[None], original, mode="trilinear")
    assert torch.allclose(streamed.transpose(0, 1), whole[0], atol=1e-4)


def test_neighbouring_tiles_overlap_by_a_quarter_or_more():
    assert tiling.tile_starts(100, 40, overlaps=True) == [0, 30, 60]
    assert tiling.tile_starts(30, 40, overlaps=True) == [-5]
