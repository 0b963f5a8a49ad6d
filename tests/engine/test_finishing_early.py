"""When a held-out loss counts as flat, and what becomes of the schedule then."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_metal_trainer.engine.training import schedule
from napari_metal_trainer.engine.training.plateau import Plateau


def first_flat(last_best, every, first_step=0):
    plateau = Plateau(first_step)
    steps = range(first_step + every, 200_000, every)
    return next((step for step in steps if plateau.reached(step, best=step <= last_best)), None)


def test_flat_takes_as_long_again_and_enough_steps_and_enough_checks():
    assert first_flat(10_000, every=100) == 20_000
    assert first_flat(200, every=100) == 3200
    assert first_flat(1000, every=1000) == 13_000
    assert first_flat(math.inf, every=100) is None


def test_a_resumed_run_gets_a_new_chance():
    assert first_flat(200, every=100, first_step=8000) == 16_000


@given(now=st.floats(1, 999), first_fraction=st.floats(0, 0.9))
def test_a_shortened_schedule_goes_on_from_where_it_was_to_its_end(now, first_fraction):
    with pytest.MonkeyPatch.context() as patch:
        clock = [0.0]
        patch.setattr(schedule, "awake_seconds", lambda: clock[0])
        budget = schedule.TimeSchedule(1000, 10, first_fraction)
        budget.begin(1)
        clock[0] = now
        before = budget.fraction(2)
        assert budget.cut_short(2) == (now < 800)
        assert budget.fraction(2) == pytest.approx(before)
        assert budget.seconds_left(2, 0.1) == pytest.approx(min(now / 4, 1000 - now))
        clock[0] = min(1.25 * now, 1000)
        assert budget.fraction(3) == pytest.approx(1)
