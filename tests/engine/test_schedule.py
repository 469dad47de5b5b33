import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercel_core.engine.batches import BatchPlan
from tercel_core.engine.schedule import SchedulePosition, affords_validation, rate_factor


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cosine", [0.01, 0.5, 1, 0.5, 0]),
        ("one_cycle", [0.04, 0.52, 1, 0.5, 0]),
        ("polynomial", [0.01, 0.5, 1, 0.5**0.9, 0]),
        ("constant", [0.01, 0.5, 1, 1, 1]),
    ],
)
def test_each_schedule_warms_up_and_decays(name, expected):
    rates = [rate_factor(name, fraction, 0.2, 0) for fraction in (0, 0.1, 0.2, 0.6, 1)]
    assert rates == pytest.approx(expected)


def test_without_a_budget_the_pace_follows_the_steps():
    pace = SchedulePosition(7)
    for step in range(1, 8):
        assert not pace.finished
        pace.advance(1.0, None)
        assert pace.fraction == pytest.approx(step / 7)
    assert pace.finished


@given(st.lists(st.floats(0.1, 2), min_size=1, max_size=5), st.floats(50, 300))
def test_under_a_budget_the_schedule_runs_to_its_end_as_time_does(durations, budget):
    pace, clock = SchedulePosition(10**6), 0.0
    while not pace.finished:
        reached, taken = pace.fraction, durations[pace.step % len(durations)]
        clock += taken
        pace.advance(taken, budget - clock)
    assert abs(clock - budget) <= 2
    assert reached > 0.9


@given(st.integers(1, 50), st.integers(1, 20))
def test_an_epoch_shows_every_item_in_full_batches(items, size):
    plan = BatchPlan(np.ones(items), size, None, seed=0)
    batches = [plan.items(step) for step in range(plan.steps_per_epoch)]
    assert {len(batch) for batch in batches} == {size}
    assert sorted(np.concatenate(batches)[:items]) == list(range(items))


def test_items_are_drawn_as_often_as_they_are_due_and_epochs_can_be_capped():
    plan = BatchPlan(np.array([3.0, 0.0, 1.0, 4.0]), 8, None, seed=0)
    assert np.bincount(plan.items(0)).tolist() == [3, 0, 1, 4]
    assert not np.array_equal(plan.items(0), plan.items(1))
    assert BatchPlan(np.ones(100), 10, 3, seed=0).steps_per_epoch == 3


@pytest.mark.parametrize(
    ("minutes", "took", "since", "expected"),
    [(None, 500, 1, True), (10, 5, 1, True), (10, 20, 150, False), (10, 20, 400, True)],
)
def test_only_a_costly_validation_under_a_budget_waits(minutes, took, since, expected):
    assert affords_validation(minutes, took, since) == expected
