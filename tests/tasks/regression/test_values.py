from pathlib import Path

import numpy as np
import pytest
import torch

from tercel_core.data.manifest import Sample
from tercel_core.errors import InvalidInput
from tercel_core.tasks.regression.head import suspects_among
from tercel_core.tasks.regression.scorer import ValueScorer
from tercel_core.tasks.regression.settings import ValueSettings, statistics_of
from tests.support.layouts import SCENES, each, table, write
from tests.support.reading import found, read, refusal
from tests.support.runs import Run


def numbered(folder, header, cells):
    rows = [(scene.name, *cells(n)) for n, scene in enumerate(SCENES)]
    return write(folder, each("images/{stem}.jpg") | {"a.csv": table(f"file,{header}", rows)})


def values(manifest):
    return {int(sample.path.stem[1:]): sample.target for sample in manifest.samples}


def test_the_column_is_the_only_one_or_has_a_usual_name_or_is_asked_for(tmp_path):
    folder = numbered(tmp_path / "a", "plant_id,kind,severity", lambda n: (n, n % 3, n / 2))
    manifest = read(folder, task="regression")
    assert (manifest.classes, found(manifest)["other_number_columns"]) == (["severity"], ["kind"])
    assert values(manifest) == {n: n / 2 for n in range(12)}
    assert values(read(folder, task="regression", label_column="kind"))[5] == 2
    only = numbered(tmp_path / "b", "site,brix", lambda n: ("north", -n))
    assert values(read(only, task="regression"))[5] == -5
    two = numbered(tmp_path / "c", "brix,acidity", lambda n: (n, 2 * n))
    assert (
        "brix, acidity. Name it in dataset.label_column" in refusal(two, task="regression").detail
    )


def test_what_is_no_plain_number_is_named_and_never_guessed(tmp_path):
    cells = ["1,5", "2e3", "0,125", "NA", "", "4 kg", "1,250", "inf", "1", "2", "3", "4"]
    folder = numbered(tmp_path, "weight", lambda n: [cells[n]])
    manifest = read(folder, task="regression", label_column="weight")
    assert values(manifest) == {0: 1.5, 1: 2000, 2: 0.125, 8: 1, 9: 2, 10: 3, 11: 4}
    left_out = found(manifest)["values_not_numbers"] + found(manifest)["unlabelled_files"]
    assert sorted(left_out) == [f"images/p{n}.jpg" for n in range(3, 8)]


def test_one_value_for_all_is_refused(tmp_path):
    folder = numbered(tmp_path / "data", "age", lambda n: [7])
    with pytest.raises(InvalidInput, match="the same age"):
        Run(tmp_path).train({"task": "regression", "dataset": {"path": str(folder)}})


@pytest.mark.parametrize(
    ("noise", "is_graded", "rounding"), [(0.2, True, 0.9), (0.2, False, 0), (9, True, None)]
)
def test_answers_go_to_the_nearest_grade_only_where_that_helps(noise, is_graded, rounding):
    rng = np.random.default_rng(0)
    truth = (rng.integers(0, 5, 300) if is_graded else rng.uniform(0, 4, 300)).astype(float)
    network = {"backbone": "none", "intensity": None, "image_size": 32}
    settings = ValueSettings(**network, **statistics_of(truth.tolist()))
    scorer = ValueScorer("grade", settings)
    for value in truth:
        output = (rng.normal(value, noise) - settings.mean) / settings.spread
        scorer.add(Sample("a", Path(), value), None, output)
    before = scorer.scores()["mae"]
    scorer.calibrate()
    assert scorer.scores()["mae"] <= before
    assert noise > 1 or settings.rounding == rounding
    assert [w.code for w in scorer.warnings(True)] == ["no_better_than_constant"] * (noise > 1)


def test_slips_of_the_pen_are_listed_with_a_better_value():
    rng = np.random.default_rng(0)
    truth = rng.uniform(20, 80, 300)
    features = np.outer(truth, rng.normal(size=30)) + rng.normal(0, 10, (300, 30))
    given = truth * np.where(np.arange(300) < 4, 10, 1)
    samples = [Sample(str(n), Path(), value) for n, value in enumerate(given.tolist())]
    issues = suspects_among(["age"], samples, torch.from_numpy(features).float())
    assert {int(i.sample): i.value for i in issues} == pytest.approx(
        dict(enumerate(truth[:4])), abs=8
    )


def test_typeset_minus_signs_and_wide_digits_are_numbers(tmp_path):
    cells = ["\N{MINUS SIGN}2.5", "\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH DIGIT THREE}"]
    folder = numbered(tmp_path, "weight", lambda n: [cells[n % 2]])
    assert set(values(read(folder, task="regression")).values()) == {-2.5, -3}
