from dataclasses import replace

import numpy as np
import pytest

from app.arrays import offsets_of
from app.data.clock import Clock, learn_clock
from app.data.visits import Visits
from app.times import DAY, HOUR, MINUTE
from benchmarks.simulated import BUSY_SHARE, simulate

GAP = 30 * MINUTE


def one_user(starts, ends, posted):
    n, none = len(starts), np.zeros(0, int)
    return Visits(
        user_keys=np.array([1]),
        offsets=np.array([0, n]),
        starts=np.array(starts),
        ends=np.array(ends),
        posted=np.array(posted),
        item_offsets=offsets_of(np.zeros(n, int)),
        items=none,
        item_times=none,
        types=none,
        weights=np.zeros(0),
    )


def test_a_users_clock_stops_during_visits():
    visits = one_user(
        [0, 3 * HOUR, 4 * HOUR, 9 * HOUR],
        [HOUR, 5 * HOUR, 4 * HOUR, 9 * HOUR],
        [False, True, True, False],
    )
    days, horizons = Clock(visit_gap=GAP).user_times(visits, 10 * HOUR)
    # It runs from 1:30 to 3:00, from 5:00 to 9:00, and from 9:30 on.
    assert days * 24 == pytest.approx([0, 1.5, 1.5, 5.5])
    assert horizons * 24 == pytest.approx([6])


@pytest.mark.parametrize("users", [1, 5, 300])
def test_a_log_with_no_rhythm_has_a_flat_clock(users):
    clock = learn_clock(simulate("null", users, 150, seed=1)[1], GAP)
    assert (clock.speeds == 1).all()
    assert len(clock.outages) == 0


def test_the_clock_runs_fast_in_busy_hours_and_averages_one():
    speeds = learn_clock(simulate("one topic at the busy hour", 300, 100, seed=1)[1], GAP).speeds
    assert speeds.mean() == pytest.approx(1)
    by_hour = speeds.reshape(7, 24).mean(axis=0)
    assert by_hour[20:22] == pytest.approx(BUSY_SHARE * 12, rel=0.05)
    assert by_hour[:20] == pytest.approx((1 - BUSY_SHARE) * 24 / 22, rel=0.15)


def test_the_clock_stops_in_an_outage():
    visits = simulate("a month's outage", 100, 100, seed=1)[1]
    clock, span = learn_clock(visits, GAP), np.array([0, visits.newest])
    assert len(clock.outages) == 1
    assert np.diff(clock.read(span))[0] == pytest.approx(visits.newest / DAY - 30, abs=0.2)


def test_a_visit_years_later_ends_an_outage():
    clock = replace(Clock(), newest=DAY, longest_silence=1.0)
    later = clock.extended(np.array([0, DAY + HOUR, 900 * DAY]))
    assert later.read(np.array([900 * DAY])) == pytest.approx(1 + 2 / 24)
