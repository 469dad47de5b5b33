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


def test_a_promised_rate_holds_on_new_data_and_is_not_far_too_careful():
    rng, kept = np.random.default_rng(0), []
    later = drawn(rng, 20_000)[0]
    future = calibration.top_probabilities(later, 1)
    for _ in range(100):
        leading, is_right = drawn(rng, 600, overconfidence=2)
        temperature = calibration.fit_temperature(leading, is_right)
        scores = calibration.top_probabilities(leading, temperature)
        threshold, is_promised = calibration.abstention_threshold(scores, is_right, 0.1)
        assert is_promised
        scores = calibration.top_probabilities(2 * later, temperature)
        kept.append(1 - future[scores >= threshold].mean())
    assert np.mean(np.array(kept) > 0.1) <= 0.05
    assert np.median(kept) > 0.05


@pytest.mark.parametrize(("count", "rate"), [(100, 0.1), (300, 0.05), (2000, 0.05), (600, 0.02)])
def test_a_promise_is_wrong_no_more_often_than_it_states(count, rate):
    """The hardest case: at every threshold the true error is just above the rate."""
    rng = np.random.default_rng(0)
    promises = [
        calibration.abstention_threshold(rng.random(count), rng.random(count) > 1.01 * rate, rate)[
            1
        ]
        for _ in range(1000)
    ]
    assert np.mean(promises) <= 1 - calibration.CONFIDENCE


def test_a_rate_is_promised_only_with_enough_samples():
    assert calibration.fewest_to_promise(0.05) == 59
    for count in (58, 59):
        probabilities = np.linspace(0.9, 1, count)
        threshold, is_promised = calibration.abstention_threshold(
            probabilities, probabilities > 0, 0.05
        )
        assert (is_promised, threshold <= 0.9) == (count == 59, True)
    assert calibration.abstention_threshold(probabilities, probabilities < 0, 0.05)[0] > 1


def activations(rng, pattern, count):
    """Positive, with a strength that varies from image to image, as pooled features are."""
    return (
        pattern * rng.lognormal(0, 0.6, (count, 1)) * rng.lognormal(0, 0.5, (count, len(pattern)))
    )


@pytest.mark.parametrize(("count", "most_false_alarms"), [(30, 0.1), (500, 0.03)])
def test_weak_foreign_features_are_unfamiliar_and_few_others_are(count, most_false_alarms):
    rng = np.random.default_rng(0)
    own, foreign = rng.lognormal(0, 1, (2, 64))
    validation = activations(rng, own, count)
    validation[0] = 20 * own[::-1] ** 0.2  # One odd image must not hide the foreign ones.
    known = familiarity.fit(activations(rng, own, 300), validation)
    assert (
        np.mean(familiarity.are_unfamiliar(known, activations(rng, own, 500))) < most_false_alarms
    )
    assert np.mean(familiarity.are_unfamiliar(known, activations(rng, 0.2 * foreign, 500))) > 0.9


def test_a_runtime_that_rounds_has_a_limit_of_its_own():
    rng = np.random.default_rng(0)
    training, validation, alike = rng.normal(9, 1, (3, 500, 32))
    known = familiarity.fit(training, validation)
    rounded, rounded_alike = np.add([validation, alike], rng.normal(0, 0.7, (2, 500, 32)))
    known["limit-int8"] = familiarity.limit_for(known, rounded)
    flagged = [
        np.mean(familiarity.are_unfamiliar(known, rounded_alike, n)) for n in ("int8", "fp32")
    ]
    assert flagged[0] < 0.03 < 0.1 < flagged[1]
