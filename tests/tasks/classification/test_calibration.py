import numpy as np
import pytest
from scipy import special

from tercel_core.tasks.classification import calibration, familiarity


def drawn(rng, count, overconfidence=1.0):
    """Logits that are right as often as they say, once divided by the overconfidence."""
    logits = np.sort(rng.normal(0, 3, (count, 4)))[:, ::-1]
    return logits * overconfidence, rng.random(count) < special.softmax(logits, 1)[:, 0]


@pytest.mark.parametrize("overconfidence", [0.5, 3])
def test_the_temperature_undoes_over_and_underconfidence(overconfidence):
    leading, is_right = drawn(np.random.default_rng(0), 20_000, overconfidence)
    temperature = calibration.fit_temperature(leading, is_right)
    before, after = (
        calibration.calibration_error(calibration.top_probabilities(leading, t), is_right)
        for t in (1, temperature)
    )
    assert temperature == pytest.approx(overconfidence, rel=0.06)
    assert after < 0.015 < 0.08 < before


def test_twenty_right_answers_do_not_make_a_certainty():
    leading = np.tile([0.0, -9.0], (20, 1))
    temperature = calibration.fit_temperature(leading, np.ones(20, bool))
    assert calibration.top_probabilities(leading, temperature)[0] == pytest.approx(
        21 / 22, abs=1e-3
    )


def test_a_promised_rate_holds_on_new_data_nearly_always():
    rng, kept = np.random.default_rng(0), []
    future = calibration.top_probabilities(drawn(rng, 20_000)[0], 1)
    for _ in range(200):
        leading, is_right = drawn(rng, 600)
        probabilities = calibration.top_probabilities(leading, 1)
        threshold, is_promised = calibration.abstention_threshold(probabilities, is_right, 0.1)
        assert is_promised
        kept.append(1 - future[future >= threshold].mean())
    assert np.mean(np.array(kept) <= 0.1) > 0.9
    assert np.median(kept) > 0.06


def test_a_rate_is_promised_only_with_enough_samples():
    assert calibration.fewest_to_promise(0.05) == 59
    for count in (58, 59):
        probabilities = np.linspace(0.9, 1, count)
        threshold, is_promised = calibration.abstention_threshold(
            probabilities, probabilities > 0, 0.05
        )
        assert (is_promised, threshold <= 0.9) == (count == 59, True)
    assert calibration.abstention_threshold(probabilities, probabilities < 0, 0.05)[0] > 1


def test_few_images_like_the_training_data_are_unfamiliar_and_most_others_are():
    training, validation, alike = np.random.default_rng(0).normal(0, [1] * 31 + [100], (3, 500, 32))
    known = familiarity.fit(training, validation)
    assert 0 < np.mean(familiarity.are_unfamiliar(known, alike)) < 0.03
    assert np.mean(familiarity.are_unfamiliar(known, alike + 1.5)) > 0.95


def test_a_runtime_that_rounds_has_a_limit_of_its_own():
    rng = np.random.default_rng(0)
    training, validation, alike = rng.normal(size=(3, 500, 32))
    known = familiarity.fit(training, validation)
    rounded, rounded_alike = np.add([validation, alike], rng.normal(0, 0.7, (2, 500, 32)))
    known["limit-int8"] = familiarity.limit_for(known, rounded)
    flagged = [
        np.mean(familiarity.are_unfamiliar(known, rounded_alike, n)) for n in ("int8", "fp32")
    ]
    assert flagged[0] < 0.03 < 0.1 < flagged[1]
