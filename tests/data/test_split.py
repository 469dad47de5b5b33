from collections import Counter
from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tercel_core.data.manifest import Manifest, Sample
from tercel_core.data.split import assign_splits
from tercel_core.spec.dataset import SplitSpec
from tests.support.reading import Memory


def samples(stratum, count, **fields):
    names = (f"{stratum}{number}" for number in range(count))
    return [
        Sample(name, Path(name), stratum, stratum=stratum, digest=name, **fields) for name in names
    ]


def split(given_samples, memory=None, **spec):
    manifest = assign_splits(Manifest("", [], given_samples), SplitSpec(**spec), memory)
    return {sample.name: sample.split for sample in manifest.samples}


def test_each_class_is_split_by_the_ratios_and_rare_ones_train_first():
    drawn = split(samples("a", 100) + samples("b", 20) + samples("c", 2) + samples("d", 1))
    counts = Counter(f"{name[0]} {side}" for name, side in drawn.items())
    assert counts == {
        **{"a train": 70, "a val": 15, "a test": 15, "b train": 14, "b val": 3, "b test": 3},
        **{"c train": 1, "c val": 1, "d train": 1},
    }


def test_the_seed_and_the_content_decide_but_not_the_order():
    many = samples("a", 50)
    assert split(many) == split(many[::-1]) != split(many, seed=1)


def test_a_missing_validation_split_is_cut_from_train_only():
    drawn = split(samples("a", 20, split="train") + samples("t", 5, split="test"))
    assert Counter(drawn.values()) == {"train": 17, "val": 3, "test": 5}
    assert all(drawn[f"t{number}"] == "test" for number in range(5))


@given(st.integers(3, 60), st.integers(1, 60), st.integers(0, 99))
def test_no_old_sample_moves_when_the_data_grows(before, added, seed):
    memory = Memory()
    old = split(samples("a", before), memory, seed=seed)
    new = split(samples("a", before + added), memory, seed=seed)
    assert old.items() <= new.items()


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1, max_size=40))
def test_copies_and_groups_stay_together(keys):
    members = [
        replace(sample, digest=str(digest), group=str(group))
        for sample, (digest, group) in zip(samples("a", len(keys)), keys, strict=True)
    ]
    drawn = split(members)
    for trait in ("digest", "group"):
        sides = {(getattr(sample, trait), drawn[sample.name]) for sample in members}
        assert len(sides) == len({getattr(sample, trait) for sample in members})
