import numpy as np
import pytest
from scipy.stats import binom

from tercel_core.analysis.resampling import intervals_of
from tercel_core.spec.serving import ClassTally, Results, SampleResult


def results(rights):
    rows = [
        SampleResult(
            sample="", digest=str(n), labelled="", quality=r, tallies={"a": ClassTally(value=r)}
        )
        for n, r in enumerate(map(float, rights))
    ]
    return Results(metric="accuracy", averaged_over="samples", notable_change=1, samples=rows)


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    found = intervals_of(results(np.arange(200) < 160), {str(n): str(n) for n in range(200)})
    expected = np.array(binom.interval(0.95, 200, 0.8)) / 200
    assert found["accuracy"] == pytest.approx(expected, abs=0.011)


def test_ten_photos_of_one_thing_count_as_one():
    photos = results(np.repeat(np.arange(20) < 16, 10))
    grouped = intervals_of(photos, {str(n): str(n // 10) for n in range(200)})
    expected = np.array(binom.interval(0.95, 20, 0.8)) / 20
    assert grouped["accuracy"] == pytest.approx(expected, abs=0.051)
    assert intervals_of(photos, dict.fromkeys(map(str, range(200)), "one")) == {}
