"""Which images a labelling queue chooses."""

from itertools import islice

import numpy as np
import pytest

from tercel_core.analysis.selection import LEAST_WEIGHT, Normaliser, select
from tercel_core.analysis.vector_file import VectorFile


def clusters(sizes, seed):
    rng, kinds = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    raw = (rng.normal(size=(len(sizes), 64))[kinds] + rng.normal(0, 0.3, (len(kinds), 64))).astype(
        "f4"
    )
    return Normaliser(raw)(raw), kinds


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_kind_comes_early_and_every_image_comes_once(seed):
    vectors, kinds = clusters([200, 180, 15], seed)
    order = [position for position, _ in select(vectors, vectors[:0], None)]
    assert set(kinds[order[:6]]) == {0, 1, 2}
    assert sorted(order) == list(range(len(kinds)))


@pytest.mark.parametrize("seed", range(4))
def test_each_choice_is_the_one_that_covers_most_doubt(seed):
    vectors = clusters([20, 20, 10], seed)[0]
    candidates, labelled = vectors[3:], vectors[:3]
    doubts, known = np.random.default_rng(seed).random(len(candidates)), labelled

    def covered(by):
        return (doubts + LEAST_WEIGHT) @ (candidates @ by.T).max(1).clip(0)

    for position, _ in islice(select(candidates, labelled, doubts), 10):
        assert position == np.argmax([covered(np.r_[known, [each]]) for each in candidates])
        known = np.r_[known, [candidates[position]]]


def test_a_file_of_vectors_gains_new_ones_and_drops_those_of_lost_images(tmp_path):
    a, b, c = ("a" * 32, "0" * 32, "5" * 32)
    VectorFile(None).write_with({a: [1, 1], b: [2, 2]}, "made.by", 2, [], tmp_path / "first")
    VectorFile(tmp_path / "first").write_with(
        {c: [3, 3]}, "made.by", 2, [a, c], tmp_path / "second"
    )
    file = VectorFile(tmp_path / "second")
    assert (file.maker, file.has([a, b, c]).tolist()) == ("made.by", [True, False, True])
    assert file.vectors([a, c]).tolist() == [[1, 1], [3, 3]]
