import hashlib
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tercel_core.data.folds import in_fold
from tercel_core.data.manifest import Manifest, Sample
from tercel_core.errors import InvalidInput
from tercel_core.spec.dataset import SplitSpec


def patients(count):
    """Each has three images, and one in five is ill."""

    def sample(number):
        label, name = "ill" if number // 3 % 5 == 0 else "well", f"{number}.png"
        digest = hashlib.sha256(name.encode()).hexdigest()
        return Sample(name, Path(name), label, "train", str(number // 3), label, digest)

    return Manifest("folders", ["ill", "well"], list(map(sample, range(3 * count))))


def test_folds_keep_groups_whole_and_spread_each_class():
    folds = [in_fold(patients(50), number, 5, SplitSpec()) for number in range(5)]
    assert len({sample.name for fold in folds for sample in fold.of("test")}) == 150
    for fold in folds:
        assert Counter(sample.target for sample in fold.of("test")) == {"ill": 6, "well": 24}
        assert fold.of("val")
        sides = defaultdict(set)
        for sample in fold.samples:
            sides[sample.group].add(sample.split)
        assert {len(each) for each in sides.values()} == {1}


def test_more_folds_than_groups_are_refused():
    with pytest.raises(InvalidInput, match="only 4 samples or groups"):
        in_fold(patients(4), 0, 5, SplitSpec())
